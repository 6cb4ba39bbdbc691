"""Results as text for a terminal."""

from collections.abc import Mapping
from typing import Any

from ser.support import progress

METRICS = {"uar": "UAR", "accuracy": "accuracy", "f1": "F1"}


def is_fold_mean(protocol: Mapping[str, Any]) -> bool:
    """EmoBox's published scores are means over folds. All others pool the held-out clips."""
    return bool(protocol["name"] == "emobox")


def headline(results: Mapping[str, Any], head: str, metric: str) -> float:
    scores = results["heads"][head]
    if is_fold_mean(results["protocol"]):
        return sum(fold[metric] for fold in scores["folds"].values()) / len(scores["folds"])
    return scores[metric]


def describe_protocol(protocol: Mapping[str, Any]) -> str:
    return protocol["description"] + "; mean over folds" * (is_fold_mean(protocol) and protocol["folds"] > 1)


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def describe_size(data: Mapping[str, Any]) -> str:
    speakers = f" of {data['speakers']} speakers" if data["speakers"] else ""
    return f"{data['clips']} {'synthetic ' * data['synthetic']}clips{speakers}"


def describe_data(data: Mapping[str, Any]) -> str:
    return f"{data['name']}, {describe_size(data)}"


def run_summary(results: Mapping[str, Any]) -> str:
    title = f"{results['method']} on {describe_data(results['data'])}"
    rows = [
        (
            name + " *" * (name == results["primary"]),
            *(percent(headline(results, name, key)) for key in METRICS),
        )
        for name in results["heads"]
    ]
    heads = progress.table(("head", "UAR %", "accuracy %", "F1 %"), rows)
    protocol = describe_protocol(results["protocol"])
    return f"{title}\nProtocol: {protocol}\n\n{heads}\n* primary: in the saved model"


def class_table(scores: Mapping[str, Any]) -> str:
    rows = [
        (name, figures["clips"], *(percent(figures[key]) for key in ("precision", "recall", "f1")))
        for name, figures in scores["classes"].items()
    ]
    return progress.table(("label", "clips", "precision %", "recall %", "F1 %"), rows)
