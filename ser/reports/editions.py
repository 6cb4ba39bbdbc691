"""Runs with the same settings, divided by the code that made them."""

from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

from ser.reports.variants import Results, grouped, head_settings


def editions(runs: Sequence[Results]) -> dict[str, list[Results]]:
    """The runs of each version of the code, under words that tell it from the others: none, for one."""
    found: list[list[Results]] = []
    alike = grouped(runs, _code)
    versions = Counter(parts for same in alike for parts in set(map(_parts, same)))
    # Those that are known to differ come first, so that the rest see every edition that they might join.
    for same in sorted(alike, key=lambda same: -max(versions[_parts(run)] for run in same)):
        possible = [each for each in found if not _differ(same, each)]
        shared = [len(_digests(same) & _digests(each)) for each in possible]
        if possible and shared.count(max(shared)) == 1:
            possible[shared.index(max(shared))].extend(same)
        else:
            found.append(same)
    if len(found) == 1:
        return {"": found[0]}
    releases = [max(map(_release, each)) for each in found]
    return {
        f" (ser {name})" if name and releases.count(name) == 1 else f" (code {_short(each[0])})": each
        for name, each in zip(releases, found, strict=True)
    }


def _differ(some: Sequence[Results], others: Sequence[Results]) -> bool:
    """`code` covers all of a run's parts, so between runs of other parts only the release tells."""
    same_parts = set(map(_parts, some)) & set(map(_parts, others))
    return bool(same_parts) or set(map(_release, some)).isdisjoint(map(_release, others))


def _parts(run: Results) -> tuple[str, ...]:
    """Those that one variant's runs need not share."""
    settings = run["settings"]
    heads = (pair for head in run["heads"] for pair in head_settings(run, head).items())
    classes = (value for key, value in heads if key.endswith("_target_"))
    tests = (name for name in ("test_distortion", "robustness") if settings.get(name))
    return tuple(sorted({*run["heads"], *classes, *tests, *settings.get("distortion", ())}))


def _code(run: Results) -> list[str]:
    return sorted(run.get("code") or [])


def _digests(runs: Sequence[Results]) -> set[str]:
    return {digest for run in runs for digest in _code(run)}


def _release(run: Results) -> str:
    return run.get("versions", {}).get("ser", "")


def _short(run: Results) -> str:
    return sha256("".join(_code(run)).encode()).hexdigest()[:6]
