"""Matching templates, counted pair by pair among those whose first samples match.

Templates are taken in the order of their first samples, so a block of them shares one span of candidates.
The work grows as the square of a clip's length, but it is a few comparisons on values in registers.
"""

# ruff: noqa: ANN001, ANN202
# mypy: disable-error-code="no-untyped-def"
# Triton reads annotations as its own types, so kernels have only those.

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

QUERIES, CANDIDATES = 64, 64


def count_matches(order: Tensor, later_ranks: Sequence[Tensor], bounds: Tensor) -> Tensor:
    """As `ser.features.entropy.count_matches`."""
    clips, points = order.shape
    matches = order.new_empty(clips, 2, points - 2)
    tensors = (each.int().contiguous() for each in (order, *later_ranks, *bounds))
    with torch.cuda.device_of(order):
        _count_block[clips, triton.cdiv(points, QUERIES)](*tensors, matches, points, QUERIES, CANDIDATES)
    return matches


@triton.jit
def _range(lower, upper, at, is_query):
    """A column of ranges, as their starts and unsigned sizes: one comparison then tests both ends."""
    start = tl.load(lower + at, is_query, 0)
    return start[:, None], tl.maximum(tl.load(upper + at, is_query, 0) - start, 0).to(tl.uint32)[:, None]


@triton.jit
def _count_block(
    order,
    second_ranks,
    third_ranks,
    lower,
    upper,
    matches,
    points,
    queries: tl.constexpr,
    candidates: tl.constexpr,
):
    clip = tl.program_id(0).to(tl.int64)
    row, position = clip * points, tl.program_id(1) * queries + tl.arange(0, queries)
    time = tl.load(order + row + position, position < points, points)
    is_query = time < points - 2
    first, first_size = _range(lower, upper, row + time, is_query)
    second, second_size = _range(lower, upper, row + time + 1, is_query)
    third, third_size = _range(lower, upper, row + time + 2, is_query)

    pairs = tl.zeros([queries, candidates], tl.int32)
    triples = tl.zeros([queries, candidates], tl.int32)
    begin = tl.min(tl.where(first_size > 0, first, points))
    for start in range(begin, tl.max(first + first_size.to(tl.int32)), candidates):
        other = (start + tl.arange(0, candidates))[None, :]
        is_pair = (other - first).to(tl.uint32) < first_size
        is_pair &= (tl.load(second_ranks + row + other, other < points, 0) - second).to(
            tl.uint32
        ) < second_size
        goes_on = (tl.load(third_ranks + row + other, other < points, 0) - third).to(tl.uint32) < third_size
        pairs += is_pair.to(tl.int32)
        triples += (is_pair & goes_on).to(tl.int32)
    matches += clip * 2 * (points - 2) + time
    tl.store(matches, tl.sum(pairs, 1), is_query)
    tl.store(matches + points - 2, tl.sum(triples, 1), is_query)
