"""Exact counts of matching templates of two and three samples, in time N^1.5.

Once the samples are sorted, a template's neighbours fill a box of ranks. Each axis is cut into slabs of
ranks, and the box is the sum of
- its core, with every bound rounded down to a slab's edge, counted from a plane of prefix sums;
- two faces on each axis, between a bound and its rounded value, counted in bitsets one slab wide.
Axes before a face's own keep their rounded bounds and axes after it their exact ones, so nothing counts
twice. One sweep over the slabs does it all.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ser.kernels.alignment import aligned
from ser.kernels.compiling import inlined, kernel
from ser.kernels.vectors import WORDS, count_bits, load, prefetch, store, sum_lanes, zeros

BITS = 64 * WORDS  # a slab is a whole number of vectors wide
FIELD = 12  # bits for each of a face's five counts, which share a word; a slab is narrower than 2^FIELD
MARGIN = 2  # absent samples on each side of the clip, so that no neighbour needs a test
AHEAD = 12  # ranks between fetching a sample and using it
# A sample's rank, its neighbours' half-open range of ranks, and the slabs of all three: unsigned, which
# spares numba's test for negative indices. Then the matches of the templates that start at it.
SAMPLE = np.dtype(
    [(name, np.uint32) for name in ("rank", "lower", "upper", "slab", "lower_slab", "upper_slab")]
    + [("pairs", np.int32), ("triples", np.int32)]
)


class Bitsets(NamedTuple):
    """Members of the current slab, a set in each row, by their sample one or two steps away."""

    back: np.ndarray  # row k: those whose earlier sample is below slab k
    on: np.ndarray  # row k: the k whose later sample is lowest
    # From a rank to a row of `on`. An entry's low half marks 32 ranks, its high half counts earlier marks.
    directory: np.ndarray


def template_matches(wave: np.ndarray, order: np.ndarray, radius: float) -> np.ndarray:
    """Finite float64 (samples,) and its order -> (2, samples) matches of each sample's pair and triple.

    A template matches itself, and one that runs past the clip's end matches nothing else.
    """
    samples = len(wave)
    vectors = min(max(round(3 * math.sqrt(samples) / BITS), 1), (2**FIELD - 1) // BITS)
    width = vectors * BITS
    slabs = samples // width + 1

    table = aligned((samples + 2 * MARGIN,), SAMPLE)
    table[:MARGIN] = table[-MARGIN:] = (samples, 0, 0, slabs, 0, 0, 0, 0)  # above every bound
    edges = np.full((2, slabs + 1), samples)
    _rank(wave.take(order), order, radius, width, table, edges)

    def sets(rows: int) -> np.ndarray:
        return aligned((rows, vectors * WORDS), np.int64)

    near, far = (
        Bitsets(sets(slabs + 2), sets(width + 1), np.empty(samples // 32 + 1, np.int64)) for _ in "12"
    )
    cells, plane = np.zeros((2, slabs + 2, slabs + 2), np.int32)
    _sweep(order, table, edges, cells, plane, sets(width + 1), near, far)
    matches = np.stack([table[name][MARGIN:-MARGIN] for name in ("pairs", "triples")], dtype=np.float64)
    matches[0, -1:] = matches[1, -2:] = 1
    return matches


@kernel
def _rank(
    ordered: np.ndarray, order: np.ndarray, radius: float, width: int, table: np.ndarray, edges: np.ndarray
) -> None:
    """Fill the table, and `edges` (2, slabs + 1): the first rank whose lower or upper bound is in a slab."""
    samples = len(ordered)
    lower = upper = slab = lower_slab = upper_slab = 0
    edges[0, 0] = edges[1, 0] = 0
    for rank in range(samples):
        while ordered[lower] < ordered[rank] - radius:
            lower += 1
        while upper < samples and ordered[upper] <= ordered[rank] + radius:
            upper += 1
        slab += rank == (slab + 1) * width
        while lower >= (lower_slab + 1) * width:
            lower_slab += 1
            edges[0, lower_slab] = rank
        while upper >= (upper_slab + 1) * width:
            upper_slab += 1
            edges[1, upper_slab] = rank
        sample = table[_visit(order, table, rank)]
        sample.rank, sample.lower, sample.upper = rank, lower, upper
        sample.slab, sample.lower_slab, sample.upper_slab = slab, lower_slab, upper_slab
        sample.pairs = sample.triples = 0


@kernel
def _sweep(
    order: np.ndarray,
    table: np.ndarray,
    edges: np.ndarray,
    cells: np.ndarray,
    plane: np.ndarray,
    lowest: np.ndarray,
    near: Bitsets,
    far: Bitsets,
) -> None:
    """Row k of `lowest` holds a slab's k lowest members; `near` is for one step and `far` for two.

    `cells` counts the templates that start in earlier slabs by the slabs of their second and third samples,
    and `plane` holds its prefix sums.
    """
    width = len(lowest) - 1
    _clear(lowest)
    for member in range(width):
        _add_member(lowest, member + 1, member)
    _accumulate(lowest)

    for slab in range(edges.shape[1] - 1):
        first = slab * width
        last = min(first + width, len(order))
        _index_slab(order, table, first, last, 1, near)
        _index_slab(order, table, first, last, 2, far)
        for end in range(2):
            for rank in range(edges[end, slab], edges[end, slab + 1]):
                at = _visit(order, table, rank)
                depth = (table[at].upper if end else table[at].lower) - first
                _count_core(table, at, 2 * end - 1, plane)
                _count_faces(table, at, 2 * end - 1, depth, lowest, near, far)

        for rank in range(first, last):
            at = order[rank] + MARGIN
            cells[table[at + 1].slab + 1, table[at + 2].slab + 1] += 1
        for row in range(len(plane) - 1):
            run = 0
            for column in range(len(plane)):
                run += cells[row + 1, column]
                plane[row + 1, column] = plane[row, column] + run


@inlined
def _visit(order: np.ndarray, table: np.ndarray, rank: int) -> int:
    """Where the sample of this rank is in the table. Ranks jump about it, so later ones are fetched early."""
    soon = order[np.uint64(min(rank + AHEAD, len(order) - 1))]
    for offset in (0, MARGIN, 2 * MARGIN):
        prefetch(table, soon + offset)
    return order[np.uint64(rank)] + MARGIN


@inlined
def _index_slab(
    order: np.ndarray, table: np.ndarray, first: int, last: int, step: int, sets: Bitsets
) -> None:
    back, on, directory = sets
    _clear(back)
    _clear(on)
    for entry in range(len(directory)):
        directory[entry] = 0
    for member in range(last - first):
        at = _visit(order, table, first + member)
        _add_member(back, table[at - step].slab + 1, member)
        rank = table[at + step].rank
        directory[rank >> 5] |= 1 << (rank & 31)
    marks = 0
    for entry in range(len(directory)):
        ranks = directory[entry]
        directory[entry] = ranks | marks << 32
        marks += count_bits(ranks)
    for member in range(last - first):
        _add_member(
            on, _marks_below(directory, table[order[first + member] + MARGIN + step].rank) + 1, member
        )
    _accumulate(back)
    _accumulate(on)


@inlined
def _count_core(table: np.ndarray, at: int, sign: int, plane: np.ndarray) -> None:
    top, bottom = table[at + 1].upper_slab, table[at + 1].lower_slab
    right, left = table[at + 2].upper_slab, table[at + 2].lower_slab
    table[at].pairs += sign * (plane[top, -1] - plane[bottom, -1])
    table[at].triples += sign * (
        plane[top, right] - plane[top, left] - plane[bottom, right] + plane[bottom, left]
    )


@inlined
def _count_faces(
    table: np.ndarray, at: int, sign: int, depth: int, lowest: np.ndarray, near: Bitsets, far: Bitsets
) -> None:
    """One bound of one sample is a face of three templates: those in which it is first, second and third."""
    back_2, back_1, here, on_1, on_2 = table[at - 2], table[at - 1], table[at], table[at + 1], table[at + 2]
    lower_1, upper_1 = _marks_below(near.directory, on_1.lower), _marks_below(near.directory, on_1.upper)
    lower_2, upper_2 = _marks_below(far.directory, on_2.lower), _marks_below(far.directory, on_2.upper)
    counts, vectors = zeros(lowest), lowest.shape[1] // WORDS
    for vector in range((depth + BITS - 1) // BITS):
        face = load(lowest, depth * vectors + vector)
        next_1 = _between(near.on, lower_1, upper_1, vectors, vector)
        next_2 = _between(far.on, lower_2, upper_2, vectors, vector)
        last_1 = _between(near.back, back_1.lower_slab, back_1.upper_slab, vectors, vector)
        last_2 = _between(far.back, back_2.lower_slab, back_2.upper_slab, vectors, vector)
        as_first, as_second = face & next_1, face & last_1
        counts = counts + count_bits(as_first) + (count_bits(as_first & next_2) << FIELD)
        counts = counts + (count_bits(as_second) << 2 * FIELD) + (count_bits(as_second & next_1) << 3 * FIELD)
        counts = counts + (count_bits(as_second & last_2) << 4 * FIELD)
    packed, mask = sum_lanes(counts), (1 << FIELD) - 1
    here.pairs += sign * (packed & mask)
    here.triples += sign * (packed >> FIELD & mask)
    back_1.pairs += sign * (packed >> 2 * FIELD & mask)
    back_1.triples += sign * (packed >> 3 * FIELD & mask)
    back_2.triples += sign * (packed >> 4 * FIELD)


@inlined
def _marks_below(directory: np.ndarray, rank: int) -> int:
    entry = directory[rank >> 5]
    return (entry >> 32) + count_bits(entry & ((1 << (rank & 31)) - 1))


@inlined
def _between(bitsets: np.ndarray, lower: int, upper: int, vectors: int, vector: int) -> Any:
    return load(bitsets, upper * vectors + vector) ^ load(bitsets, lower * vectors + vector)


@inlined
def _clear(bitsets: np.ndarray) -> None:
    for index in range(bitsets.size // WORDS):
        store(bitsets, index, 0)


@inlined
def _add_member(bitsets: np.ndarray, row: int, member: int) -> None:
    bitsets[np.uint64(row), member >> 6] |= 1 << (member & 63)


@inlined
def _accumulate(bitsets: np.ndarray) -> None:
    """Make each row the union of the rows up to it."""
    vectors = bitsets.shape[1] // WORDS
    for vector in range(vectors):
        union = zeros(bitsets)
        for row in range(len(bitsets)):
            union = union | load(bitsets, row * vectors + vector)
            store(bitsets, row * vectors + vector, union)
