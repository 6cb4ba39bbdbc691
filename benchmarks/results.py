"""Runs every score of docs/results.md and writes its tables: `python benchmarks/results.py RUNS [table]`."""

import sys
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from statistics import mean, stdev
from typing import Any, NamedTuple

import pandas as pd
import torch
from tables import fill, markdown, sweep

from ser.cli.config import compose
from ser.evaluation.calibration import fit_temperature

PAGE = "results.md"
CORPORA = {"berlin": "Berlin", "ravdess": "RAVDESS", "savee": "SAVEE", "emovo": "EMOVO", "urdu": "URDU"}
METHODS = ("stm", "stm_wide", "hybrid", "vq", "mfcc", "plca", "auditory")
SEEDS = "seed=0,1,2"
# Under a paper's protocol a seed also draws the folds and the subset.
DRAWS = "protocol.seed=0,1,2 'seed=${protocol.seed}' 'data.sample_seed=${protocol.seed}'"
MARGIN = 0.03  # a claim reproduces if our mean comes this close to it
RUNS = Path(sys.argv[1])


class Claim(NamedTuple):
    paper: str
    what: str
    accuracy: float | None
    experiment: str
    method: str
    head: str
    data: str = "berlin"


CLAIMS = [
    Claim("1", "gamma with ECOC, 150 Berlin clips", 0.9333, "stm_berlin", "stm", "gamma_ecoc"),
    *(
        Claim("2", f"SVM and tree, {CORPORA[data]}", claimed, "hybrid", "hybrid", "svm_tree", data)
        for data, claimed in {"ravdess": 0.7966, "savee": 0.8899, "emovo": 0.8768, "urdu": 0.9578}.items()
    ),
    *(
        Claim("3", f"{head.upper()}, {words}", claimed, "vq", method, head)
        for head, figures in {"rbfn": (0.8579, 0.9038, 0.9108), "mlp": (0.8404, 0.8805, 0.8993)}.items()
        for (method, words), claimed in zip(
            {"vq_baseline": "frame tracks", "vq_frames": "VQ", "vq": "modified VQ"}.items(),
            figures,
            strict=True,
        )
    ),
    Claim("4", "gender by threshold", 0.875, "gender", "pitch", "threshold"),
    Claim("4", "RBF network", 0.895, "mfcc", "mfcc", "rbf_vote"),
    Claim("4", "back-propagation network", 0.815, "mfcc", "mfcc", "bpn_vote"),
    Claim("4", "nearest reference", None, "mfcc", "mfcc_nearest", "nearest_vote"),
    Claim("5", "PLCA words", None, "plca", "plca", "svm"),
    Claim("5", "with their covariance", None, "plca", "plca_covariance", "svm"),
    Claim("5", "variant 1: LDA on clips", None, "plca", "plca_lda", "svm"),
    Claim("5", "variant 2: LDA on words", None, "plca", "plca_word_lda", "svm"),
    Claim("5", "variant 3: on MFCCs", None, "plca", "plca_mfcc", "svm"),
    Claim("5", "the MFCC baseline", None, "plca", "mfcc_statistics", "svm"),
]
OURS = ("auditory", "best")
PAPERS = {
    "1, 150 Berlin clips": ("experiment=paper/stm_berlin", "93.3"),
    **{
        f"2, {CORPORA[each.data]}": (
            f"experiment=paper/hybrid data={each.data}",
            f"{100 * each.accuracy:.1f}",
        )
        for each in CLAIMS
        if each.paper == "2"
    },
    "3, 240 Berlin clips": ("experiment=paper/vq", "91.1"),
    "4, 40 Berlin clips": ("experiment=paper/mfcc", "89.5"),
    "5, all of Berlin": ("experiment=paper/plca", ""),
}


@cache
def runs(overrides: str) -> list[tuple[Path, dict[str, Any]]]:
    return sweep(RUNS, overrides)


def by_speaker(method: str, data: str) -> str:
    """Three seeds on Berlin, and wherever a paper makes a claim."""
    if method == "hybrid":
        return f"data={','.join(CORPORA)} method=hybrid {SEEDS}"
    others = ",".join(name for name in CORPORA if name != "berlin")
    return f"data=berlin method={method} {SEEDS}" if data == "berlin" else f"data={others} method={method}"


def unseen(method: str, data: str) -> list[tuple[Path, dict[str, Any]]]:
    return [run for run in runs(by_speaker(method, data)) if run[1]["data"]["name"] == data]


def spread(fractions: Iterable[float]) -> str:
    percents = [100 * fraction for fraction in fractions]
    return f"{mean(percents):.1f}" + (f" ± {stdev(percents):.1f}" if len(set(percents)) > 1 else "")


def by_corpus(method: str, head: str | None = None) -> list[str]:
    return [
        spread(results["heads"][head or results["primary"]]["uar"] for _, results in unseen(method, data))
        for data in CORPORA
    ]


def methods_table() -> str:
    rows = [[f"`{m}`", f"`{unseen(m, 'berlin')[0][1]['primary']}`", *by_corpus(m)] for m in METHODS]
    chance = [f"{100 / len(unseen('stm', data)[0][1]['data']['labels']):.1f}" for data in CORPORA]
    return markdown(["method", "head", *CORPORA.values()], [*rows, ["chance", "", *chance]])


def heads_table() -> str:
    heads = unseen("stm_wide", "berlin")[0][1]["heads"]
    return markdown(
        ["head", *CORPORA.values()], [[f"`{head}`", *by_corpus("stm_wide", head)] for head in heads]
    )


def claims_table() -> str:
    def accuracies(claim: Claim, overrides: str) -> list[float]:
        matching = (
            r for _, r in runs(overrides) if (r["method"], r["data"]["name"]) == (claim.method, claim.data)
        )
        return [results["heads"][claim.head]["accuracy"] for results in matching]

    rows = []
    for claim in CLAIMS:
        paper = f"experiment=paper/{claim.experiment} {DRAWS}" + " method=hybrid" * (claim.paper == "2")
        held_out = f"{paper} protocol=speaker"
        if claim.paper == "2":  # all clips, so these runs exist
            held_out = by_speaker("hybrid", claim.data)
        elif claim.paper == "3":
            held_out = f"{paper} protocol.unseen_speakers=true"
        ours = accuracies(claim, paper)
        claimed, verdict = "", ""
        if claim.accuracy is not None:
            claimed = f"{100 * claim.accuracy:.1f}"
            verdict = "yes" if mean(ours) >= claim.accuracy - MARGIN else "**no**"
        rows.append(
            [claim.paper, claim.what, claimed, spread(ours), spread(accuracies(claim, held_out)), verdict]
        )
    return markdown(["paper", "what", "claimed", "its protocol", "unseen speakers", "reproduces"], rows)


def ours_table() -> str:
    """Our two methods on each paper's own clips and protocol."""
    rows = []
    for title, (settings, claimed) in PAPERS.items():
        # A sample varies far more than a whole corpus's folds.
        draws = DRAWS if compose(settings.split())["data"]["sample"] else ""
        found = runs(f"{settings} method={','.join(OURS)} {draws}")
        scores = ([r["heads"][r["primary"]]["accuracy"] for _, r in found if r["method"] == m] for m in OURS)
        rows.append([title, claimed, *map(spread, scores)])
    return markdown(["paper and clips", "its best claim", *(f"`{method}`" for method in OURS)], rows)


def calibration_table() -> str:
    """Each fold is calibrated on the other folds, as a saved model is for clips that it has not heard."""
    edges, rows = [0, 0.5, 0.7, 0.9, 1], []
    for method in ("stm_wide", "hybrid", "auditory"):
        judged = []
        for data in CORPORA:
            folder, results = next(run for run in unseen(method, data) if run[1]["seed"] == 0)
            table = pd.read_csv(folder / "predictions.csv")
            table = table[table["head"] == results["primary"]]
            scores = torch.tensor(table.filter(regex="^p_").to_numpy()).log()
            labels = torch.tensor(pd.factorize(table["label"], sort=True)[0])
            for fold in table["fold"].unique():
                own = torch.tensor((table["fold"] == fold).to_numpy())
                sure, answer = (
                    (scores[own] / fit_temperature(scores[~own], labels[~own])).softmax(dim=1).max(dim=1)
                )
                judged.append(pd.DataFrame({"sure": sure.numpy(), "right": (answer == labels[own]).numpy()}))
        clips = pd.concat(judged, ignore_index=True)
        bins = clips.groupby(pd.cut(clips["sure"], edges), observed=False)
        rows.append(
            [
                f"`{method}`",
                *(f"{b['sure'].mean():.0%} → {b['right'].mean():.0%} ({len(b)})" for _, b in bins),
            ]
        )
    return markdown(["method", "under 0.5", "0.5 to 0.7", "0.7 to 0.9", "over 0.9"], rows)


TABLES: dict[str, Callable[[], str]] = {
    "heads": heads_table,
    "claims": claims_table,
    "ours": ours_table,
    "methods": methods_table,
    "calibration": calibration_table,
}

if __name__ == "__main__":
    for name in sys.argv[2:] or TABLES:
        fill("methods.md" if name == "methods" else PAGE, name, TABLES[name]())
