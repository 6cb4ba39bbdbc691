"""Runs with the same settings, divided by the code that made them."""

from collections.abc import Sequence
from hashlib import sha256

from ser.reports.variants import Results, grouped


def by_edition(names: dict[str, str], runs: Sequence[Results], head: str | None = None) -> dict[str, str]:
    """`names`, by run id, with words added where namesakes had other code for the trunk, or for `head`."""
    longer: dict[str, str] = {}
    for namesakes in grouped(runs, lambda run: names[run["id"]]):
        editions = grouped(namesakes, lambda run: _code(run, head))
        releases = [max(map(_release, each)) for each in editions]
        for release, edition in zip(releases, editions, strict=True):
            if release and releases.count(release) == 1:
                words = f" (ser {release})"
            else:
                words = f" (code {sha256(_code(edition[0], head).encode()).hexdigest()[:6]})"
            longer |= {run["id"]: names[run["id"]] + words * (len(editions) > 1) for run in edition}
    return longer


def _code(run: Results, head: str | None) -> str:
    if (digests := run.get("code_by_part")) is None:  # version 1, or another tool's predictions
        return "" if head else _release(run)
    return digests["heads"][head] if head else digests["trunk"]


def _release(run: Results) -> str:
    return run.get("versions", {}).get("ser", "")
