"""Which fingerprints are those of one recording, without comparing all pairs.

The fingerprints are sorted by a few of their bytes, and only neighbours are compared. A copy shares most
bits with its original, so it lies beside it in some of the many orders (Charikar's search for SimHash).
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ser.audio.fingerprint import FINGERPRINT_BYTES

MOST_DIFFERENT = 0.25  # of the bits: a correlation of 0.71, and halfway to unrelated clips
GLANCE_WORDS, MOST_DIFFERENT_AT_A_GLANCE = 2, 0.36  # 128 bits rule out 99.9% of unrelated pairs
KEY_BYTES = 4
STRIDES = (1, 37)  # between a key's bytes; each gives an order for every first byte


def find_copies(prints: Sequence[np.ndarray]) -> np.ndarray:
    """(2, pairs) of positions: enough pairs to connect all copies of a recording, not every pair of them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    positions, rows = _stacked(prints)
    groups, pairs = np.arange(len(rows)), [np.empty((2, 0), int)]
    for keys in _keys(rows):
        order = np.argsort(keys)
        neighbours = np.stack([order[:-1], order[1:]])
        neighbours = neighbours.compress(np.diff(groups[order]) != 0, axis=1)
        found = neighbours[:, _matching(rows, neighbours[0], rows, neighbours[1])]
        if found.size:
            pairs.append(found)
            links = coo_array((np.ones(found.shape[1]), tuple(groups[found])), shape=(len(rows),) * 2)
            groups = connected_components(links, directed=False)[1][groups]
    return positions[np.sort(np.concatenate(pairs, axis=1), axis=0)]


def copies_among(prints: Sequence[np.ndarray], known: Sequence[np.ndarray]) -> np.ndarray:
    """(len(prints),) bool: whether each is a copy of one of `known`."""
    (positions, rows), (_, known_rows) = _stacked(prints), _stacked(known)
    is_copy = np.zeros(len(prints), bool)
    if len(rows) and len(known_rows):
        for keys, known_keys in zip(_keys(rows), _keys(known_rows), strict=True):
            order, left = np.argsort(known_keys), np.flatnonzero(~is_copy[positions])
            after = np.searchsorted(known_keys[order], keys[left])
            for place in (after - 1, after):
                found = _matching(rows, left, known_rows, order.take(place, mode="clip"))
                is_copy[positions[left[found]]] = True
    return is_copy


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The share of bits that differ, along the last axis."""
    return np.bitwise_count(first ^ second).mean(axis=-1) / (8 * first.itemsize)


def _stacked(prints: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the fingerprints that are not empty, and those as rows of 64-bit words."""
    positions = np.flatnonzero([len(each) for each in prints])
    rows = np.array([prints[position] for position in positions.tolist()], np.uint8)
    return positions, rows.reshape(len(positions), FINGERPRINT_BYTES).view(np.uint64)


def _keys(rows: np.ndarray) -> Iterator[np.ndarray]:
    """(rows,) for each order. A key ends in its row's number, so that every sorting routine agrees."""
    columns, numbers = np.ascontiguousarray(rows.view(np.uint8).T), np.arange(len(rows))
    for stride in STRIDES:
        for first in range(FINGERPRINT_BYTES):
            keys = numbers.copy()
            for place in range(KEY_BYTES):
                keys |= columns[(first + place * stride) % FINGERPRINT_BYTES].astype(int) << 55 - 8 * place
            yield keys


def _matching(rows: np.ndarray, these: np.ndarray, other_rows: np.ndarray, those: np.ndarray) -> np.ndarray:
    """The places at which `rows[these]` and `other_rows[those]` are copies."""
    bits = sum(np.bitwise_count(rows[these, word] ^ other_rows[those, word]) for word in range(GLANCE_WORDS))
    likely = np.flatnonzero(bits <= MOST_DIFFERENT_AT_A_GLANCE * 64 * GLANCE_WORDS)
    return likely[difference(rows[these[likely]], other_rows[those[likely]]) <= MOST_DIFFERENT]
