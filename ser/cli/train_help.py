"""`ser train --help`: the choices and the main settings, on about one screen."""

import re
import textwrap
from pathlib import Path

from ser.cli.config import DEFAULT_METHOD, DEMO_METHOD, Catalogue

WIDTH = 100
INTRODUCTION = f"""\
Cross-validate a method on a set of clips, and save the model. Without settings, a synthetic demo.

  ser train experiment=berlin_stm             <data>_<method>, or a paper's own: paper/stm_berlin
  ser train data=folder data.root=clips/      clips/<label>/*.wav; or data=manifest data.path=a.csv
  ser train -m method=stm,hybrid seed=0,1,2   a sweep; side by side with launcher=local or slurm

method=   by default {DEFAULT_METHOD}, and {DEMO_METHOD} for data=demo"""
SETTINGS = """\
Others:   'heads=[svm,linear]'  'augment=[noise]'  'tune={head.svm.c:[1,10]}'  seed=1
          'data.ratings=[arousal]'  'data.votes={anger:A,neutral:N}'  'breakdown=[age]'
          robustness=true  output_dir=runs/mine  overwrite=true  --config-dir my/conf

`ser train --cfg job` shows every setting, for the data and method given with it."""


def train_help(catalogue: Catalogue) -> str:
    methods = dict(sorted(catalogue.files("method").items()))
    column = max(map(len, methods))
    lines = [f"  {name:<{column}}  {_summary(path)}".rstrip() for name, path in methods.items()]
    for group in ("data", "protocol", "trainer", "logger"):
        names = ", ".join(sorted(catalogue.files(group)))
        lines += textwrap.wrap(names, WIDTH, initial_indent=f"{group}=".ljust(10), subsequent_indent=" " * 10)
    return "\n".join([INTRODUCTION, *lines, SETTINGS])


def _summary(path: Path) -> str:
    """The first clause of the file's first comment line."""
    comment = re.search(r"^#(?!\s*@package)[ \t]*(\S.*)", path.read_text("utf-8-sig", "replace"), re.M)
    return re.split(r"[.:](?:\s|$)", comment[1])[0] if comment else ""
