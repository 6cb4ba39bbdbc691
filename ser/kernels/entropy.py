"""Exact counts of matching templates of two and three samples, in time N^1.5.

Once the samples are sorted, a template's neighbours fill a box of ranks. Each axis is cut into slabs of
ranks, and the box is the sum of
- its core, with every bound rounded down to a slab's edge, counted from a plane of prefix sums;
- two faces on each axis, between a bound and its rounded value, counted in bitsets one slab wide.
Axes before a face's own keep their rounded bounds and axes after it their exact ones, so nothing counts
twice. One sweep over the slabs does it all.
"""

import math
from typing import Any

import numpy as np

from ser.kernels.vectors import WORDS, aligned, count_bits, inlined, kernel, load, store, sum_lanes, zeros

BITS = 64 * WORDS  # a slab is a whole number of vectors wide
FIELD = 12  # bits for each of the five counts of a face that share a word; a slab is narrower than 2^FIELD
MARGIN = 2  # absent samples on each side of the clip, so that no neighbour needs a test
# What is known of each sample: its rank, its neighbours' half-open range of ranks, and the slabs of the three.
RANK, LOWER, UPPER, SLAB, LOWER_SLAB, UPPER_SLAB, PAIRS, TRIPLES = range(8)


def template_matches(wave: np.ndarray, radius: float) -> np.ndarray:
    """Finite float64 (samples,) -> (2, samples): the matches of the pair and the triple from each sample.

    Entries whose template runs past the clip's end mean nothing.
    """
    samples = len(wave)
    vectors = min(max(round(3 * math.sqrt(samples) / BITS), 1), (2**FIELD - 1) // BITS)
    width = vectors * BITS
    slabs = samples // width + 1
    order = np.argsort(wave)

    table = aligned((samples + 2 * MARGIN, 8), np.int32)
    table[:MARGIN] = table[-MARGIN:] = 0
    table[:MARGIN, SLAB] = table[-MARGIN:, SLAB] = slabs
    table[:MARGIN, RANK] = table[-MARGIN:, RANK] = samples
    edges = np.full((2, slabs + 1), samples)
    _rank(wave[order], order, radius, width, table, edges)
    _count_cores(order, width, table, edges, np.zeros((2, slabs + 2, slabs + 2), np.int64))
    _count_faces(
        order,
        table,
        edges,
        aligned((width + 1, vectors * WORDS), np.int64),
        aligned((2, slabs + 2, vectors * WORDS), np.int64),
        aligned((2, width + 1, vectors * WORDS), np.int64),
        np.empty((2, samples // 32 + 1), np.int64),
    )
    return table[MARGIN:-MARGIN, PAIRS:].T


@kernel
def _rank(
    ordered: np.ndarray, order: np.ndarray, radius: float, width: int, table: np.ndarray, edges: np.ndarray
) -> None:
    """Fill the table, and `edges` (2, slabs + 1): the first rank whose lower, or upper, bound reaches a slab."""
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
        at = order[rank] + MARGIN
        table[at, RANK], table[at, LOWER], table[at, UPPER] = rank, lower, upper
        table[at, SLAB], table[at, LOWER_SLAB], table[at, UPPER_SLAB] = slab, lower_slab, upper_slab
        table[at, PAIRS] = table[at, TRIPLES] = 0


@kernel
def _count_cores(
    order: np.ndarray, width: int, table: np.ndarray, edges: np.ndarray, planes: np.ndarray
) -> None:
    """`planes` count the swept templates by the slabs of their second and third samples, and below them."""
    cells, below, size = planes[0], planes[1], planes.shape[1]
    for slab in range(1, edges.shape[1] - 1):
        for rank in range((slab - 1) * width, slab * width):
            at = order[rank] + MARGIN
            cells[table[at + 1, SLAB] + 1, table[at + 2, SLAB] + 1] += 1
        for row in range(1, size):
            run = 0
            for column in range(size):
                run += cells[row, column]
                below[row, column] = below[row - 1, column] + run
        for end in range(2):
            sign = 2 * end - 1
            for rank in range(edges[end, slab], edges[end, slab + 1]):
                at = order[rank] + MARGIN
                top, bottom = table[at + 1, UPPER_SLAB], table[at + 1, LOWER_SLAB]
                right, left = table[at + 2, UPPER_SLAB], table[at + 2, LOWER_SLAB]
                box = below[top, right] - below[top, left] - below[bottom, right] + below[bottom, left]
                table[at, PAIRS] += sign * (below[top, size - 1] - below[bottom, size - 1])
                table[at, TRIPLES] += sign * box


@inlined
def _clear(bitsets: np.ndarray) -> None:
    for index in range(bitsets.size // WORDS):
        store(bitsets, index, 0)


@inlined
def _add_member(bitsets: np.ndarray, row: int, member: int) -> None:
    bitsets[row, member >> 6] |= 1 << (member & 63)


@inlined
def _accumulate(bitsets: np.ndarray) -> None:
    """Make each row the union of the rows up to it."""
    vectors = bitsets.shape[1] // WORDS
    for index in range(vectors, bitsets.size // WORDS):
        store(bitsets, index, load(bitsets, index) | load(bitsets, index - vectors))


@inlined
def _ranks_below(directory: np.ndarray, rank: int) -> int:
    """An entry marks 32 ranks in its low half, and counts the marks before them in its high half."""
    entry = directory[rank >> 5]
    return (entry >> 32) + count_bits(entry & ((1 << (rank & 31)) - 1))


@inlined
def _between(bitsets: np.ndarray, lower: int, upper: int, vectors: int, vector: int) -> Any:
    return load(bitsets, upper * vectors + vector) ^ load(bitsets, lower * vectors + vector)


@kernel
def _count_faces(
    order: np.ndarray,
    table: np.ndarray,
    edges: np.ndarray,
    leading: np.ndarray,
    earlier: np.ndarray,
    later: np.ndarray,
    directories: np.ndarray,
) -> None:
    """Row k of each bitset table holds members of the current slab.

    In `leading` they are the k lowest; in `earlier`, those whose sample one or two steps back is below slab
    k; in `later`, the k whose sample one or two steps on is lowest.
    """
    samples, width, vectors = len(order), len(leading) - 1, leading.shape[1] // WORDS
    _clear(leading)
    for member in range(width):
        _add_member(leading, member + 1, member)
    _accumulate(leading)

    for slab in range(edges.shape[1] - 1):
        first = slab * width
        members = min(width, samples - first)
        for step in range(1, 3):
            back, on, directory = earlier[step - 1], later[step - 1], directories[step - 1]
            _clear(back)
            _clear(on)
            for entry in range(len(directory)):
                directory[entry] = 0
            for member in range(members):
                at = order[first + member] + MARGIN
                _add_member(back, table[at - step, SLAB] + 1, member)
                rank = table[at + step, RANK]
                directory[rank >> 5] |= 1 << (rank & 31)
            marks = 0
            for entry in range(len(directory)):
                ranks = directory[entry]
                directory[entry] = ranks | marks << 32
                marks += count_bits(ranks)
            for member in range(members):
                rank = table[order[first + member] + MARGIN + step, RANK]
                _add_member(on, _ranks_below(directory, rank) + 1, member)
            _accumulate(back)
            _accumulate(on)

        back_1, back_2, on_1, on_2 = earlier[0], earlier[1], later[0], later[1]
        directory_1, directory_2 = directories[0], directories[1]
        for end in range(2):
            sign = 2 * end - 1
            for rank in range(edges[end, slab], edges[end, slab + 1]):
                at = order[rank] + MARGIN
                depth = table[at, LOWER + end] - first
                lower_1 = _ranks_below(directory_1, table[at + 1, LOWER])
                upper_1 = _ranks_below(directory_1, table[at + 1, UPPER])
                lower_2 = _ranks_below(directory_2, table[at + 2, LOWER])
                upper_2 = _ranks_below(directory_2, table[at + 2, UPPER])
                counts = zeros(leading)
                for vector in range((depth + BITS - 1) // BITS):
                    face = load(leading, depth * vectors + vector)
                    next_1 = _between(on_1, lower_1, upper_1, vectors, vector)
                    next_2 = _between(on_2, lower_2, upper_2, vectors, vector)
                    last_1 = _between(
                        back_1, table[at - 1, LOWER_SLAB], table[at - 1, UPPER_SLAB], vectors, vector
                    )
                    last_2 = _between(
                        back_2, table[at - 2, LOWER_SLAB], table[at - 2, UPPER_SLAB], vectors, vector
                    )
                    # The sample is the first of one template, the second of another and the third of a third.
                    as_first, as_second = face & next_1, face & last_1
                    counts = counts + count_bits(as_first) + (count_bits(as_first & next_2) << FIELD)
                    counts = counts + (count_bits(as_second) << 2 * FIELD)
                    counts = counts + (count_bits(as_second & next_1) << 3 * FIELD)
                    counts = counts + (count_bits(as_second & last_2) << 4 * FIELD)
                packed, mask = sum_lanes(counts), (1 << FIELD) - 1
                table[at, PAIRS] += sign * (packed & mask)
                table[at, TRIPLES] += sign * (packed >> FIELD & mask)
                table[at - 1, PAIRS] += sign * (packed >> 2 * FIELD & mask)
                table[at - 1, TRIPLES] += sign * (packed >> 3 * FIELD & mask)
                table[at - 2, TRIPLES] += sign * (packed >> 4 * FIELD)
