"""What the scripts that write the docs' tables share: runs, their results, and a page's marked places."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


def sweep(runs: Path, overrides: str) -> list[tuple[Path, dict[str, Any]]]:
    """Run `train.py -m <overrides>` in a folder of its own below `runs`. Finished jobs are not run again."""
    folder = runs / sha256(overrides.encode()).hexdigest()[:8]
    if not (folder / "complete").exists():
        command = [sys.executable, ROOT / "train.py", "-m", *shlex.split(overrides), "logger=none"]
        environment = os.environ | {"PYTHONPATH": str(ROOT / "benchmarks")}  # for its own distortions
        subprocess.run([*command, f"output_dir={folder}"], check=True, stdout=sys.stderr, env=environment)
        (folder / "complete").write_text(overrides)
    return [(path.parent, json.loads(path.read_bytes())) for path in sorted(folder.glob("*/results.json"))]


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def fill(page: str, name: str, text: str) -> None:
    """Put `text` between `<!-- name -->` and `<!-- /name -->` in a page of the docs."""
    path = ROOT / "docs" / page
    print(f"{page}, {name}:\n{text}", flush=True)
    place = re.compile(rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.S)
    filled, count = place.subn(lambda match: f"{match[1]}{text}\n{match[2]}", path.read_text("utf-8"))
    if count != 1:
        sys.exit(f"{path} needs one place marked {name}.")
    path.write_text(filled, "utf-8")
