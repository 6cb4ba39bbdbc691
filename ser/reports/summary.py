"""Results as text for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ser.errors import a_few
from ser.reports.measures import OF_RATINGS, heading, main_metric, metrics_of, percent, shown
from ser.reports.variants import method_title
from ser.support import progress

ALERTS = (
    "Raise an alert where ser predict prints a p_<label> above the threshold. "
    "A false alarm is a held-out clip of another label that raises it."
)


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
    metrics, primary = metrics_of(results), results["heads"][results["primary"]]
    rows = [
        (
            name + " *" * (name == results["primary"]),
            *(shown(headline(results, name, key), key) for key in metrics),
        )
        for name in results["heads"]
    ]
    heads = progress.table(("head", *map(heading, metrics)), rows)
    lines = [
        title,
        f"Protocol: {describe_protocol(results['protocol'])}",
        "",
        heads,
        "* primary: in the saved model",
    ]
    lines += (
        ["", rating_table(primary)]
        if "ratings" in primary
        else [_majority(results), *_never_recalled(results)]
    )
    lines += ["", vote_table(primary["votes"])] if "votes" in primary else []
    for name, groups in results.get("breakdown", {}).items():
        lines += ["", _breakdown(name, groups, main_metric(results))]
    return "\n".join(lines)


def score_line(scores: Mapping[str, Any]) -> str:
    if "ratings" in scores:
        return f"{scores['ccc']:z.3f} concordance"
    return f"{scores['uar']:.1%} UAR, {scores['accuracy']:.1%} accuracy"


def details(scores: Mapping[str, Any]) -> str:
    """By rating, or by label."""
    if "ratings" in scores:
        return rating_table(scores)
    return "\n\n".join([class_table(scores), *([vote_table(scores["votes"])] if "votes" in scores else [])])


def with_interval(figures: Mapping[str, float], metric: str) -> str:
    value, low, high = (shown(figures[metric + end], metric) for end in ("", "_low", "_high"))
    return f"{value} ({low} to {high})"


def rating_table(scores: Mapping[str, Any], key: str = "ratings") -> str:
    rows = [(name, *(with_interval(own, each) for each in OF_RATINGS)) for name, own in scores[key].items()]
    table = progress.table((key.removesuffix("s"), *OF_RATINGS.values()), rows)
    return f"{table}\nIn brackets: the {scores['intervals']}."


def describe_votes(votes: Mapping[str, Any]) -> str:
    return (
        f"Against the listeners' majority: {shown(votes['majority_uar'], 'uar')}% UAR and "
        f"{percent(votes['majority_accuracy'])}% accuracy. Against their shares: a mean concordance of "
        f"{votes['ccc']:z.3f} and a cross-entropy of {votes['cross_entropy']:.3f}."
    )


def vote_table(votes: Mapping[str, Any]) -> str:
    return f"{describe_votes(votes)}\n\n{rating_table(votes, 'shares')}"


def _breakdown(name: str, groups: Sequence[Mapping[str, Any]], metric: str) -> str:
    rows = [
        (
            *(group[key] for key in ("value", "clips", "speakers")),
            shown(group[metric], metric),
            f"{shown(group['low'], metric)} to {shown(group['high'], metric)}",
            group["resampled"],
        )
        for group in groups
    ]
    return progress.table((name, "clips", "speakers", heading(metric), "95% interval", "over"), rows)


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


def alert_rows(alerts: Mapping[str, Sequence[Mapping[str, Any]]]) -> tuple[list[str], list[list[str]]]:
    """A header, and for each label the threshold and the recall at each rate of false alarms."""
    rates = [f"{each['false_alarms']:.0%}" for each in next(iter(alerts.values()))]
    header = ["label", *(title for rate in rates for title in (f"{rate} false alarms: above", "recall %"))]

    def cells(alert: Mapping[str, Any]) -> list[str]:
        is_known = alert["threshold"] is not None
        return [str(alert["threshold"]), percent(alert["recall"])] if is_known else ["too few clips", "–"]

    return header, [[label, *(cell for each in own for cell in cells(each))] for label, own in alerts.items()]


def alert_table(alerts: Mapping[str, Sequence[Mapping[str, Any]]]) -> str:
    return f"{progress.table(*alert_rows(alerts))}\n{ALERTS}"
