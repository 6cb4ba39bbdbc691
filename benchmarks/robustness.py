"""Scores on unseen speakers under distortions unlike the training ones: `python benchmarks/robustness.py`."""

import argparse
from pathlib import Path
from statistics import mean

from conditions import CONDITIONS
from tables import fill, markdown, sweep

METHODS = {
    "`auditory`": "method=auditory",
    "`whisper` (base)": "method=whisper method.encoder=openai/whisper-base",
}
CORPORA = {"Berlin": "berlin", "RAVDESS": "ravdess"}
PLAIN = "augment=[] method.detect=false"


def overrides() -> str:
    definitions = [
        f"+distortion.test_{name}.{key}={value}"
        for name, (condition, settings) in CONDITIONS.items()
        for key, value in {"_target_": f"{condition.__module__}.{condition.__name__}", **settings}.items()
    ]
    return f"{' '.join(definitions)} robustness=[{','.join(f'test_{name}' for name in CONDITIONS)}]"


def row(runs: Path, run: str) -> list[str]:
    ((_, plain),), ((_, results),) = sweep(runs, f"{run} {PLAIN}"), sweep(runs, f"{run} {overrides()}")
    clean, *distorted = scores = list(results["robustness"].values())
    kept = [each["uar"] / clean["uar"] for each in distorted]
    gap = max((each["confidence"] - each["accuracy"] for each in scores), key=abs)
    uars = [plain["heads"][plain["primary"]]["uar"], *(each["uar"] for each in scores)]
    return [
        *(f"{100 * uar:.1f}" for uar in uars),
        f"{mean(kept):.1%}",
        f"{min(kept):.1%}",
        f"{100 * gap:+.1f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/robustness"))
    runs = parser.parse_args().runs
    columns = {
        f"{method}, {corpus}": row(runs, f"data={data} {settings}")
        for method, settings in METHODS.items()
        for corpus, data in CORPORA.items()
    }
    conditions = [name.replace("_", " ") for name in CONDITIONS]
    names = ["clean, without detection and copies", "clean", *conditions]
    names += ["mean share kept", "least share kept", "widest gap from accuracy to confidence"]
    fill(
        "robustness.md",
        "distortions",
        markdown(["test clips", *columns], zip(names, *columns.values(), strict=True)),
    )
