"""Results as text for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from ser.errors import a_few
from ser.reports.variants import method_title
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


def data_title(data: Mapping[str, Any]) -> str:
    """A manifest goes by its file and a folder by its name, unless `data.name` was given."""
    return data.get("source") or data["name"]


def describe_data(data: Mapping[str, Any]) -> str:
    return f"{data_title(data)}, {describe_size(data)}"


def run_summary(results: Mapping[str, Any]) -> str:
    title = f"{method_title(results)} on {describe_data(results['data'])}"
    rows = [
        (
            name + " *" * (name == results["primary"]),
            *(percent(headline(results, name, key)) for key in METRICS),
        )
        for name in results["heads"]
    ]
    heads = progress.table(("head", "UAR %", "accuracy %", "F1 %"), rows)
    protocol = describe_protocol(results["protocol"])
    notes = ["* primary: in the saved model", _majority(results), *_never_recalled(results)]
    return "\n".join([title, f"Protocol: {protocol}", "", heads, *notes])


def _tested(results: Mapping[str, Any], head: str) -> dict[str, Any]:
    return {label: each for label, each in results["heads"][head]["classes"].items() if each["clips"]}


def _majority(results: Mapping[str, Any]) -> str:
    clips = {label: each["clips"] for label, each in _tested(results, results["primary"]).items()}
    label = max(clips, key=clips.__getitem__)
    uar, accuracy = percent(1 / len(clips)), percent(clips[label] / sum(clips.values()))
    return f"Always guessing the majority label, {label}, scores {uar}% UAR and {accuracy}% accuracy."


def _never_recalled(results: Mapping[str, Any]) -> Iterator[str]:
    for head in results["heads"]:
        if missed := [label for label, each in _tested(results, head).items() if not each["recall"]]:
            yield f"{head} never recalled {a_few(missed)}."


def class_table(scores: Mapping[str, Any]) -> str:
    rows = [
        (name, figures["clips"], *(percent(figures[key]) for key in ("precision", "recall", "f1")))
        for name, figures in scores["classes"].items()
    ]
    return progress.table(("label", "clips", "precision %", "recall %", "F1 %"), rows)
