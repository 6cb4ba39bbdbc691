"""Runs sorted into rankings. Only scores on the same clips under the same protocol share one."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import mean
from typing import TYPE_CHECKING, Any

from ser.reports import variants
from ser.reports.editions import by_edition
from ser.reports.measures import OF_CLASSES, OF_RATINGS
from ser.reports.summary import describe_size, headline, is_fold_mean
from ser.reports.variants import Results, Settings, grouped

if TYPE_CHECKING:
    import pandas as pd

    from ser.evaluation.statistics import Interval, PairedTest


@dataclass(eq=False)
class Row:
    """One variant of a method with one head, over its seeds."""

    method: str
    head: str  # with the settings that tell its variants apart
    head_name: str
    runs: list[Results]
    predictions: list["pd.DataFrame"] = field(default_factory=list)  # of the runs that still have them
    has_idle_seeds: bool = False  # which changed nothing, and whose runs are not among `runs`
    interval: "Interval | None" = None
    reference: "Row | None" = None
    tests: dict["Row", "PairedTest"] = field(default_factory=dict)  # with Holm's correction

    @property
    def name(self) -> str:
        return f"{self.method} {self.head}".strip()

    @property
    def is_primary(self) -> bool:
        return any(run["primary"] == self.head_name for run in self.runs)

    @property
    def test(self) -> "PairedTest | None":
        return self.tests.get(self.reference) if self.reference else None

    def scores(self, metric: str) -> list[float]:
        return [headline(run, self.head_name, metric) for run in self.runs]


@dataclass(eq=False)
class Ranking:
    name: str  # the corpus, with the settings that tell it from other rankings of it
    data: Results
    protocol: Results
    rows: list[Row]
    is_distorted: bool = False
    notes: list[str] = field(default_factory=list)
    metric: Any = "uar"  # by which it is sorted

    @property
    def metrics(self) -> dict[str, str]:
        return OF_RATINGS if self.data.get("ratings") else OF_CLASSES

    @property
    def targets(self) -> list[str]:
        return list(self.data.get("ratings") or self.data["labels"])

    @property
    def title(self) -> str:
        return f"{self.name}, {describe_size(self.data)} ({', '.join(self.targets)})"

    @property
    def fold_mean(self) -> bool:
        return is_fold_mean(self.protocol)

    def sort(self, metric: str | None = None) -> None:
        """By `metric`, if it suits this kind of target."""
        self.metric = metric if metric in self.metrics else next(iter(self.metrics))
        self.rows.sort(key=lambda row: (-mean(row.scores(self.metric)), row.name))


def rank(runs: Sequence[Results], predictions: "Mapping[str, pd.DataFrame] | None" = None) -> list[Ranking]:
    """`predictions` go by run id. Names are chosen over all runs, so that each holds on every corpus."""
    methods, corpora = _method_names(runs), _corpus_names(runs)
    heads = {
        (run_id, head): name
        for same in grouped(runs, lambda run: methods[run["id"]])
        for head in {head for run in same for head in run["heads"]}
        for run_id, name in _head_names(same, head).items()
    }

    rankings = []
    for peers in grouped(runs, lambda run: [corpora[run["id"]], _protocol_settings(run)]):
        first = peers[0]
        is_distorted = bool(first["settings"].get("test_distortion"))
        ranking = Ranking(corpora[first["id"]], first["data"], first["protocol"], [], is_distorted)
        repeats = defaultdict(list)
        for run in peers:
            for head in run["heads"]:
                repeats[methods[run["id"]], heads[run["id"], head], head].append(run)
        for (method, name, head), same in repeats.items():
            row = Row(method, name, head, [])
            _add_row(ranking, row, same)
            _count_once(row, predictions or {})
        ranking.sort()
        rankings.append(ranking)
    return sorted(rankings, key=lambda each: (each.protocol["shares_speakers"], each.name))


def _add_row(ranking: Ranking, row: Row, runs: Sequence[Results]) -> None:
    """One run for each seed: those that differ only in their other heads repeat this one's score."""
    for same in grouped(runs, variants.seeds_of):
        kept, *repeats = sorted(same, key=lambda run: (run["primary"] != row.head_name, run["id"]))
        row.runs.append(kept)
        ranking.notes += [
            f"{row.name}: run {run['id']} is left out. "
            f"It has the settings and seeds of {kept['id']}, but other scores."
            for run in repeats
            if run["heads"][row.head_name] != kept["heads"][row.head_name]
        ]
    ranking.rows.append(row)


def _count_once(row: Row, predictions: "Mapping[str, pd.DataFrame]") -> None:
    """Drops the runs of a seed that changed nothing anywhere, and gives the row the others' predictions.

    Two seeds that agree among others that do not are a coincidence, and both count.
    """
    found = {run["id"]: predictions[run["id"]] for run in row.runs if run["id"] in predictions}
    tables = {
        run_id: own for run_id, table in found.items() if len(own := table[table["head"] == row.head_name])
    }
    has_all = len(tables) == len(row.runs)

    def outcome(run: Results) -> object:
        scores = run["heads"][row.head_name]
        folds = sorted(list(fold.values()) for fold in scores["folds"].values())  # a seed may renumber them
        answers = (
            sorted(tables[run["id"]].filter(regex="^(path$|predict)").to_numpy().tolist())
            if has_all
            else None
        )
        return [scores.get("classes"), folds, answers]

    for idle in [variants.SEEDS, *([seed] for seed in variants.SEEDS)]:
        repeats = grouped(row.runs, partial(variants.seeds_of, but=idle))
        if len(repeats) < len(row.runs) and all(len(grouped(same, outcome)) == 1 for same in repeats):
            row.runs, row.has_idle_seeds = [same[0] for same in repeats], True
    row.predictions = [tables[run["id"]] for run in row.runs if run["id"] in tables]


def _method_names(runs: Sequence[Results]) -> dict[str, str]:
    titles: dict[str, str] = {}
    for same in grouped(runs, lambda run: [run["method"], variants.method_settings(run)]):
        # An earlier release's run does not say which augmentation is the method's own.
        title = variants.method_title(max(same, key=lambda run: "default_augment" in run["settings"]))
        titles |= {run["id"]: title for run in same}
    return by_edition(_names(runs, lambda run: titles[run["id"]], variants.method_settings), runs)


def _corpus_names(runs: Sequence[Results]) -> dict[str, str]:
    """Manifests or folders that hold the same clips are one corpus, under all their names."""
    titles: dict[str, str] = {}
    for same in grouped(runs, lambda run: [run["data"]["name"], _corpus_settings(run)]):
        sources = " = ".join(sorted({run["data"].get("source") or "" for run in same} - {""}))
        titles |= {run["id"]: _corpus_title(run, sources or run["data"]["name"]) for run in same}
    return _names(runs, lambda run: titles[run["id"]], _corpus_settings)


def _names(
    runs: Sequence[Results], title: Callable[[Results], str], settings: Callable[[Results], Settings]
) -> dict[str, str]:
    """Each run's variant's name, by the run's id."""
    names: dict[str, str] = {}
    for namesakes in grouped(runs, title):
        kinds = grouped(namesakes, settings)
        ids = [min(run["id"] for run in kind) for kind in kinds]
        found = variants.distinct_names(title(namesakes[0]), [settings(kind[0]) for kind in kinds], ids)
        names |= {run["id"]: name for name, kind in zip(found, kinds, strict=True) for run in kind}
    return names


def _head_names(runs: Sequence[Results], head: str) -> dict[str, str]:
    having = [run for run in runs if head in run["heads"]]
    names = _names(having, lambda _: head, lambda run: variants.head_settings(run, head))
    return by_edition(names, having, head)


def _corpus_title(run: Results, title: str) -> str:
    settings = run["settings"]
    if run["protocol"]["name"] == "cross_corpus":
        title += f" from {'+'.join(sorted(map(str, settings['protocol']['train'])))}"
    return f"{title} with {distortion}" if (distortion := settings.get("test_distortion")) else title


def _corpus_settings(run: Results) -> Settings:
    data = run["data"]
    # A drawn sample has no id, so that its seeds are averaged.
    clips = data["id"] or [data["name"], data["labels"]]
    of_data = variants.settings_of(run, "data", "test_distortion")
    return (
        {key: value for key, value in of_data.items() if key != variants.SOFT_LABELS}
        | variants.distortion_settings(run, "test_distortion")
        | {"clips": clips}
    )


def _protocol_settings(run: Results) -> Settings:
    """With the split's facts, of which a false one equals one that an older release did not record."""
    return variants.settings_of(run, "protocol") | {
        key: fact for key, fact in run["protocol"].items() if fact
    }
