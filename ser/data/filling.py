"""Filling the cache on all cores. Jobs that run at the same time divide the clips among them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial

import pandas as pd

from ser.data.cache import lock_name
from ser.data.extraction import CPU, Extractor, read_wave
from ser.parts.description import is_plain
from ser.support.processes import can_fork, in_forks
from ser.support.progress import track
from ser.support.threads import side_by_side

GPU_BATCH_SECONDS = 240  # with padding
CLIPS_A_CLAIM = 8  # at most, on a CPU: their waveforms are held until every feature has had them
FORK_SECONDS = 400  # of clips and copies: less is done before processes would pay


def fill(extractors: Sequence[Extractor], meanwhile: Callable[[], object] = lambda: None) -> None:
    """Compute what their caches lack. A clip is decoded once for all of them.

    `meanwhile` is called once it is safe to start threads.
    """
    for extractor in extractors:
        for each in extractor.caches.values():
            each.tidy()
    seconds, lacking = _longest_first(extractors), [extractor.missing() for extractor in extractors]
    missing = set[str]().union(*lacking)
    # Batches are made of all clips, so that jobs agree on them however full the cache is.
    divided = _by_lock if all(extractor.device == CPU for extractor in extractors) else _by_length
    batches = [each for each in divided(seconds) if missing.intersection(each)]
    clips = {content: clip for extractor in extractors for content, clip in extractor.clips.items()}

    def complete(batch: list[str], wait: bool = False) -> bool:
        clean = cache(lambda content: read_wave(clips[content], content))
        return all([extractor.complete(batch, clean, wait) for extractor in extractors])  # noqa: C419

    is_long = sum(seconds[list(contents)].sum() for contents in lacking) > FORK_SECONDS
    forks = is_long and can_fork() and all(map(_suits_forks, extractors))
    with (in_forks if forks else _on_threads)(complete, batches) as first_round:
        meanwhile()
        done = _finished(batches, first_round, partial(complete, wait=True))
        for _ in track(
            (each for batch in done for each in batch if each in missing), len(missing), "Features"
        ):
            pass


def _longest_first(extractors: Sequence[Extractor]) -> pd.Series:
    """Each clip's seconds, by its content."""
    table = pd.concat([extractor.distinct[["content", "seconds"]] for extractor in extractors])
    return table.drop_duplicates("content").set_index("content")["seconds"].sort_values(ascending=False)


def _finished(
    batches: list[list[str]], first_round: Iterator[bool], wait_for: Callable[[list[str]], bool]
) -> Iterator[list[str]]:
    """Each batch once it is done. Those that another job had claimed come last."""
    claimed = []
    for is_done, batch in zip(first_round, batches, strict=True):
        if is_done:
            yield batch
        else:
            claimed.append(batch)
    for _, batch in zip(side_by_side(wait_for, claimed), claimed, strict=True):
        yield batch


def _suits_forks(extractor: Extractor) -> bool:
    """Our own features are many small operations, for which threads would wait on the interpreter's lock."""
    parts = filter(None, [*extractor.features.values(), extractor.distortion])
    return extractor.device == CPU and all(map(is_plain, parts))


def _on_threads(work: Callable[[list[str]], bool], batches: list[list[str]]) -> closing:
    return closing(side_by_side(work, batches))


def _by_lock(longest_first: pd.Series) -> list[list[str]]:
    """Clips that share a lock, which is slow to take. Neighbouring batches have different ones."""
    batches, counts = defaultdict(list), Counter[str]()
    for content in longest_first.index:
        lock = lock_name(content)
        batches[lock, counts[lock] // CLIPS_A_CLAIM].append(content)
        counts[lock] += 1
    return list(batches.values())


def _by_length(longest_first: pd.Series) -> Iterator[list[str]]:
    contents, seconds = list(longest_first.index), list(longest_first)
    start = 0
    while start < len(contents):
        size = max(1, int(GPU_BATCH_SECONDS / seconds[start]))
        yield contents[start : start + size]
        start += size
