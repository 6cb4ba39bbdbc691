"""Results as text for a terminal."""

from collections.abc import Mapping
from typing import Any

from ser import progress


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def describe_data(data: Mapping[str, Any]) -> str:
    speakers = f" of {data['speakers']} speakers" if data["speakers"] else ""
    return f"{data['name']}, {data['clips']} {'synthetic ' * data['synthetic']}clips{speakers}"


def run_summary(results: Mapping[str, Any]) -> str:
    title = f"{results['method']} on {describe_data(results['data'])}"
    rows = [
        (
            name + " *" * (name == results["primary"]),
            *(percent(head[key]) for key in ("uar", "accuracy", "f1")),
        )
        for name, head in results["heads"].items()
    ]
    heads = progress.table(("head", "UAR %", "accuracy %", "F1 %"), rows)
    return (
        f"{title}\nProtocol: {results['protocol']['description']}\n\n{heads}\n* primary: in the saved model"
    )


def class_table(scores: Mapping[str, Any]) -> str:
    rows = [
        (name, figures["clips"], *(percent(figures[key]) for key in ("precision", "recall", "f1")))
        for name, figures in scores["classes"].items()
    ]
    return progress.table(("label", "clips", "precision %", "recall %", "F1 %"), rows)
