"""Berlin from files to a score with each speaker left out, beside nkululeko: whole commands, on all cores.

SER_DATA=/corpora python benchmarks/berlin.py [other methods to time with an empty cache]
"""

import json
import re
import sys
import tempfile
from pathlib import Path
from statistics import median

from commands import cold_run, measure, ser
from harness import OLDER_PYTHON, corpus_files, peer_python, processor
from tables import fill, markdown

ROUNDS = 3
PEER, PEER_NEEDS = "nkululeko", (["nkululeko==1.14.1"], OLDER_PYTHON)
EMPTY, FILLED = "empty cache", "features cached"
GOALS = {("auditory", EMPTY): 2, ("auditory", FILLED): 1.5, ("stm", EMPTY): 1.5}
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
    python = peer_python(PEER, *PEER_NEEDS)
    cost = measure([python, "-m", "nkululeko.nkululeko", "--config", config])
    (scores,) = folder.glob("run/results/run_0/*_conf.txt")
    return cost.seconds, float(re.findall(r"UAR: ([\d.]+)", scores.read_text())[0])


def ours(method: str, folder: Path) -> tuple[float, float]:
    job = [f"experiment=berlin_{method}", f"output_dir={folder / method}", "overwrite=true"]
    cost = ser("train", *job, SER_CACHE=folder / f"{method}_cache")
    results = json.loads((folder / method / "results.json").read_text())
    return cost.seconds, results["heads"][results["primary"]]["uar"]


def one_round() -> dict[tuple[str, str], tuple[float, float]]:
    with tempfile.TemporaryDirectory() as folder:
        return {
            (tool, cache): nkululeko(Path(folder)) if tool == PEER else ours(tool, Path(folder))
            for tool, cache in [*GOALS, (PEER, EMPTY), (PEER, FILLED)]
        }


def main() -> None:
    print(f"{processor()}; the median of {ROUNDS} runs")
    peer_python(PEER, *PEER_NEEDS)
    with tempfile.TemporaryDirectory() as folder:
        for method in ("auditory", "stm"):  # so that their kernels are compiled
            cold_run(Path(folder), f"method={method}", "protocol=holdout")
    rounds = [one_round() for _ in range(ROUNDS)]

    def summary(tool: str, cache: str) -> tuple[float, list[str]]:
        seconds, scores = zip(*(each[tool, cache] for each in rounds), strict=True)
        times = f"{median(seconds):.1f} s ({min(seconds):.0f} to {max(seconds):.0f})"
        return median(seconds), [times, f"{100 * median(scores):.1f}"]

    rows = []
    for (method, cache), goal in GOALS.items():
        (own, cells), (peers, more) = summary(method, cache), summary(PEER, cache)
        rows.append([f"`{method}`, {cache}", *cells, *more, f"{peers / own:.2f}", goal])
    fill("speed.md", "berlin", markdown(["job", "`ser`", "UAR", PEER, "its UAR", "ratio", "goal"], rows))
    for method in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            print(f"berlin_{method}, empty cache: {ours(method, Path(folder))[0]:.1f} s")


if __name__ == "__main__":
    main()
