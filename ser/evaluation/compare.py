"""Many runs in one table for each set of clips and protocol, with the spread over seeds."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ser import progress
from ser.errors import UserError
from ser.evaluation.summary import describe_data, percent
from ser.outputs import RESULTS, read_results

Results = Mapping[str, Any]
SEEDS = ("seed", "protocol.seed", "data.sample_seed")


def find_runs(folders: Iterable[Path]) -> list[Results]:
    runs: dict[str, Results] = {}
    for folder in folders:
        paths = [folder] if folder.is_file() else sorted(folder.rglob(RESULTS))
        if not paths:
            raise UserError(f"There is no finished run in {folder}.")
        runs |= {results["id"]: results for results in map(read_results, paths)}
    return list(runs.values())


def mean_and_spread(fractions: Sequence[float]) -> str:
    spread = f" ± {percent(statistics.stdev(fractions))}" if len(fractions) > 1 else ""
    return percent(statistics.mean(fractions)) + spread


def comparison(runs: Sequence[Results]) -> str:
    """Scores are ranked only among runs on the same clips under the same protocol."""
    sections = []
    for peers in _grouped(
        runs, lambda run: [_settings(run, "data", "protocol"), run["data"]["id"], run["protocol"]]
    ):
        rows = []
        for same_method in _grouped(peers, lambda run: run["method"]):
            variants = _grouped(same_method, lambda run: [_settings(run, "method"), run["code"]])
            for name, repeats in zip(_variant_names(variants, "method"), variants, strict=True):
                rows += [(f"{repeats[0]['method']} {name}".strip(), *row) for row in _head_rows(repeats)]
        rows.sort(key=lambda row: -statistics.mean(head["uar"] for head in row[2]))
        cells = [
            (
                method,
                head,
                len(scores),
                *(mean_and_spread([s[key] for s in scores]) for key in ("uar", "accuracy", "f1")),
            )
            for method, head, scores in rows
        ]
        data = peers[0]["data"]
        title = f"{describe_data(data)} ({', '.join(data['labels'])})"
        table = progress.table(
            ("method", "head", "runs", "UAR %", "accuracy %", "F1 %"), cells, text_columns=2
        )
        sections.append(f"{title}\nProtocol: {peers[0]['protocol']['description']}\n\n{table}")
    return "\n\n".join(sections)


def _head_rows(repeats: Sequence[Results]) -> Iterable[tuple[str, list[Results]]]:
    for head in dict.fromkeys(name for run in repeats for name in run["heads"]):
        having = [run for run in repeats if head in run["heads"]]
        variants = _grouped(having, lambda run, head=head: _settings(run, f"head.{head}"))  # type: ignore[misc]
        for name, runs in zip(_variant_names(variants, f"head.{head}"), variants, strict=True):
            # Runs that differ only in their other heads repeat this one's score.
            by_seed = {json.dumps([_flat(run["settings"]).get(key) for key in SEEDS]): run for run in runs}
            yield f"{head} {name}".strip(), [run["heads"][head] for run in by_seed.values()]


def _grouped(runs: Iterable[Results], key: Callable[[Results], Any]) -> list[list[Results]]:
    groups = defaultdict(list)
    for run in runs:
        groups[json.dumps(key(run), sort_keys=True)].append(run)
    return [groups[name] for name in sorted(groups)]


def _flat(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _settings(run: Results, *sections: str) -> dict[str, Any]:
    starts = tuple(f"{section}." for section in sections)
    return {
        key: value
        for key, value in _flat(run["settings"]).items()
        if key.startswith(starts) and key not in SEEDS
    }


def _variant_names(variants: Sequence[Sequence[Results]], section: str) -> list[str]:
    """The fewest settings that tell the variants apart, such as "words=32"."""
    settings = [_settings(runs[0], section) for runs in variants]
    names = [""] * len(variants)
    for key in sorted({key for each in settings for key in each}, key=lambda key: (key.count("."), key)):
        short = key.removeprefix(f"{section}.")
        values = [
            json.dumps(each.get(key), ensure_ascii=False).replace('"', "").replace(" ", "")
            for each in settings
        ]
        longer = [f"{name} {short}={value}".strip() for name, value in zip(names, values, strict=True)]
        if len(set(longer)) > len(set(names)):
            names = longer
    return [
        f"{name} (run {runs[0]['id']})" if names.count(name) > 1 else name
        for name, runs in zip(names, variants, strict=True)
    ]
