"""Which clips belong together, so that no split may divide them."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ser.audio.copies import find_copies
from ser.data.table import SEGMENT_COLUMNS

# Of the shorter segment. Less is the slack of neighbouring turns; more is the same audio twice.
LEAST_OVERLAP = 0.2


def linked(table: pd.DataFrame, also: Sequence[str] = ()) -> np.ndarray:
    """(clips,) numbers from 0. Clips that a group, shared audio or a column in `also` links share one."""
    files = _cut_files(table)
    # A file's segments are one group, unless every one of them names its own.
    files = files.where(files.isin(files[table["group"] == ""]), "")
    rows = pd.Series(np.arange(len(table)), index=table.index)
    keys = [files, *(table[name] for name in ("group", "copy_of", *also))]
    pairs = [np.stack([rows, rows.groupby(key).transform("first").where(key != "", rows)]) for key in keys]
    return _connected(np.concatenate([*pairs, overlaps(table)], axis=1), len(table))


def with_copies_found(table: pd.DataFrame) -> pd.DataFrame:
    """With one `copy_of` for the clips of each recording, however they were encoded, scaled or padded."""
    distinct = table.drop_duplicates("content").sort_values("content").set_index("content", drop=False)
    sets = _connected(find_copies(list(distinct["fingerprint"])), len(distinct))
    return table.assign(copy_of=table["content"].map(distinct["content"].groupby(sets).transform("first")))


def _connected(pairs: np.ndarray, count: int) -> np.ndarray:
    """(2, pairs) of positions -> (count,) numbers from 0."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def overlaps(table: pd.DataFrame) -> np.ndarray:
    """(2, pairs): the positions of segments that share a good part of one file's audio."""
    files = _cut_files(table).to_numpy()
    starts, seconds, channels = (
        column.to_numpy() for column in (table["start"].fillna(0), table["seconds"], table["channel"])
    )
    pairs = [np.empty((2, 0), int)]
    order = np.array(sorted(np.flatnonzero(files != ""), key=lambda row: (files[row], starts[row])), int)
    # In this order a segment can overlap only those that follow it closely.
    for step in range(1, len(order)):
        one, other = order[:-step], order[step:]
        shared = np.minimum(starts[one] + seconds[one] - starts[other], seconds[other])
        touching = (files[one] == files[other]) & (shared > 0)
        if not touching.any():
            break
        apart = np.abs(channels[one] - channels[other]) > 0  # false for NaN, the mix of all channels
        same = touching & ~apart & (shared > LEAST_OVERLAP * np.minimum(seconds[one], seconds[other]))
        pairs.append(np.stack([one[same], other[same]]))
    return np.concatenate(pairs, axis=1)


def _cut_files(table: pd.DataFrame) -> pd.Series:
    """Each clip's file if any clip is a segment of it, else ""."""
    files = table["path"].map(os.path.abspath)
    return files.where(files.isin(files[table[list(SEGMENT_COLUMNS)].notna().any(axis=1)]), "")
