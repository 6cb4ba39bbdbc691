"""`auditory` with each corpus's speakers withheld: `python benchmarks/speakers.py RUNS_FOLDER`."""

import sys
from pathlib import Path

from tables import fill, markdown, sweep

from ser.data.corpora import CORPORA

NAMES = {"berlin": "Berlin", "ravdess": "RAVDESS", "savee": "SAVEE", "emovo": "EMOVO", "urdu": "URDU"}


def column(runs: Path, corpus: str) -> list[str]:
    runs.mkdir(parents=True, exist_ok=True)
    CORPORA[corpus]().clips().table[["path", "label"]].to_csv(manifest := runs / f"{corpus}.csv", index=False)
    unnamed = f"data=manifest data.path={manifest}"
    jobs = (f"data={corpus} method=auditory", unnamed, f"{unnamed} protocol=kfold")
    return [f"{100 * sweep(runs, job)[0][1]['heads']['discriminant']['uar']:.1f}" for job in jobs]


if __name__ == "__main__":
    columns = [column(Path(sys.argv[1]).resolve(), corpus) for corpus in NAMES]
    rows = zip(("by the true speakers", "by estimated speakers", "random"), *columns, strict=True)
    print(table := markdown(["folds", *NAMES.values()], rows))
    fill("robustness.md", "speakers", table)
