"""Berlin from files to a score with each speaker left out, beside nkululeko: whole commands, on all cores.

SER_DATA=/corpora python benchmarks/berlin.py [other methods to time with an empty cache]
"""

import json
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from commands import cold_run, measure, ser
from harness import OLDER_PYTHON, corpus_files, peer_python, processor

ROUNDS = 3
# Scaling and class weights are off by default there. They are on here, as in ser.
NKULULEKO = """
[EXP]
root = {folder}/
name = run
[DATA]
databases = ['berlin']
berlin = {folder}/berlin.csv
berlin.type = csv
berlin.split_strategy = speaker_split
target = emotion
labels = ['W', 'L', 'E', 'A', 'F', 'T', 'N']
[FEATS]
type = ['os']
set = eGeMAPSv02
scale = standard
[MODEL]
type = svm
kernel = rbf
C_val = 1
class_weight = True
logo = 10
"""


def nkululeko(folder: Path) -> tuple[float, float]:
    """Seconds and pooled UAR. It keeps its features in `folder`."""
    rows = (f"{path},speaker{path.name[:2]},{path.name[5]}\n" for path in corpus_files())
    (folder / "berlin.csv").write_text("file,speaker,emotion\n" + "".join(rows))
    (config := folder / "run.ini").write_text(NKULULEKO.format(folder=folder))
    python = peer_python("nkululeko", ["nkululeko==1.14.1"], OLDER_PYTHON)
    cost = measure([python, "-m", "nkululeko.nkululeko", "--config", config])
    (scores,) = folder.glob("run/results/run_0/*_conf.txt")
    return cost.seconds, float(re.findall(r"UAR: ([\d.]+)", scores.read_text())[0])


def berlin_stm(folder: Path) -> tuple[float, float]:
    job = ["experiment=berlin_stm", f"output_dir={folder / 'stm'}", "overwrite=true"]
    cost = ser("train", *job, SER_CACHE=folder / "cache")
    return cost.seconds, json.loads((folder / "stm/results.json").read_text())["heads"]["gamma_ecoc"]["uar"]


def main() -> None:
    print(f"{processor()}; the median of {ROUNDS} runs, after one that installs and compiles")
    runs = defaultdict(list)
    for _ in range(1 + ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            for cache in ("empty cache", "features cached"):
                for tool in (berlin_stm, nkululeko):
                    runs[cache, tool].append(tool(Path(folder)))
    for cache in ("empty cache", "features cached"):
        medians = []
        for tool in (berlin_stm, nkululeko):
            seconds, scores = zip(*runs[cache, tool][1:], strict=True)
            medians.append(median(seconds))
            spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
            print(f"{cache}, {tool.__name__}: {medians[-1]:.1f} s ({spread}), UAR {100 * median(scores):.1f}")
        print(f"{cache}: ser is {medians[1] / medians[0]:.2f} times as fast")
    for method in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            seconds = min(cold_run(Path(folder), f"experiment=berlin_{method}").seconds for _ in range(2))
        print(f"berlin_{method}, empty cache: {seconds:.1f} s, the faster of two runs")


if __name__ == "__main__":
    main()
