"""Approximate and sample entropy of a waveform, exact, for templates of two and three samples."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from ser.features.batches import Lengths, centre, fused_or_defined
from ser.frames import length_mask
from ser.parts import Feature
from ser.support.settings import Positive

TOLERANCE = 0.2


def entropies(waves: Tensor, lengths: Lengths = None, tolerance: float = TOLERANCE) -> Tensor:
    """(batch, samples) -> (batch, 2): approximate and sample entropy. They are counts, with no gradient.

    Two templates match when none of their samples differ by more than `tolerance` standard deviations.
    """
    return Entropies(tolerance)(waves, lengths)


class Entropies(Feature, kind="entropies"):
    """`entropies` as a feature."""

    stays_on_cpu = True

    def __init__(self, tolerance: Positive = TOLERANCE) -> None:
        super().__init__()
        self.tolerance = tolerance

    @torch.no_grad()
    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        # Even with the journey, the CPU's kernel beats the definition's thousands of steps on a GPU.
        home = waves.cpu() if isinstance(waves, Tensor) and not waves.is_meta else waves
        return torch.cat(fused_or_defined(self, home, lengths, (torch.float32, torch.float64))).to(
            waves.device
        )

    def fused(self, wave: Tensor) -> Tensor:
        from ser.kernels.entropy import template_matches
        from ser.kernels.sorting import ascending_order

        centred, deviation = centre(wave)
        order, radius = ascending_order(wave[0].numpy()), self.tolerance * deviation.item()
        matches = torch.from_numpy(template_matches(centred[0].numpy(), order, radius))
        return _from_matches(matches[None], torch.tensor(wave.shape[1:])).to(wave.dtype)

    def definition(self, waves: Tensor, lengths: Tensor) -> Tensor:
        centred, deviation = centre(waves, lengths)
        radius, samples = self.tolerance * deviation, waves.shape[1]
        # Padding ranks above every sample, where no template's neighbourhood reaches.
        values = pad(centred.where(length_mask(lengths, samples), torch.inf), (0, 2), value=torch.inf)
        ordered, order = values.sort(dim=1)
        lower = torch.searchsorted(ordered, values - radius)
        upper = torch.searchsorted(ordered, values + radius, right=True).minimum(lengths[:, None])
        ranks = order.argsort(dim=1)
        later_ranks = [ranks.roll(-step, dims=1).gather(1, order) for step in (1, 2)]
        matches = count_matches(order, later_ranks, torch.stack([lower, upper]))
        whole = torch.stack([length_mask(lengths - step, samples) for step in (1, 2)], dim=1)
        return _from_matches(matches.where(whole, 1), lengths).to(waves.dtype)


def count_matches(order: Tensor, later_ranks: Sequence[Tensor], bounds: Tensor) -> Tensor:
    """(batch, 2, samples): the matches of the pair and the triple from each sample, in time N log² N.

    `order` (batch, samples + 2) sorts the samples. In that order, `later_ranks` are the ranks of the next
    sample and of the one after. `bounds` (2, batch, samples + 2) hold the ranks that match each sample.
    """
    samples = order.shape[1] - 2
    span, *later_bounds = (bounds[..., step : step + samples] for step in range(3))
    return torch.stack(_count_within(span, later_ranks, later_bounds)[1:], dim=1)


def _count_within(span: Tensor, ranks: Sequence[Tensor], bounds: Sequence[Tensor]) -> list[Tensor]:
    """For each query, the points in its span, then those of them within its first bounds, and so on.

    `span` (2, ..., batch, queries) holds half-open ranges of positions, each of `ranks` (batch, points) a
    coordinate, and each of `bounds` (2, batch, queries) half-open ranges of that coordinate. This walks a
    wavelet matrix: it sorts the points by one bit of the coordinate at a time, and each span follows.
    """
    size = span[1] - span[0]
    if not ranks:
        return [size]
    points = ranks[0].shape[1]
    positions = torch.arange(points, device=span.device)
    span = span.unsqueeze(-3).expand(*span.shape[:-2], *bounds[0].shape)  # one for each end of the bounds
    below = [torch.zeros_like(span[0]) for _ in ranks]
    for bit in reversed(range(points.bit_length())):
        clear = ranks[0] >> bit & 1 == 0
        clear_before = pad(clear.cumsum(dim=1), (1, 0))
        all_clear, before = clear_before[:, -1:], clear_before[:, :-1]
        places = before.where(clear, all_clear + positions - before)
        ranks = [torch.empty_like(rank).scatter_(1, places, rank) for rank in ranks]
        clear_span = clear_before.expand(*span.shape[:-1], -1).gather(-1, span)
        # Where a bound has this bit set, every point of the span that has it clear lies below the bound.
        passed = bounds[0] >> bit & 1 == 1
        for total, count in zip(below, _count_within(clear_span, ranks[1:], bounds[1:]), strict=True):
            total += count * passed
        span = (all_clear + span - clear_span).where(passed, clear_span)
    return [size, *(total[..., 1, :, :] - total[..., 0, :, :] for total in below)]


def _from_matches(matches: Tensor, lengths: Tensor) -> Tensor:
    """(batch, 2, samples) -> (batch, 2) entropies.

    `matches` counts for the pair and the triple from each sample, itself included, and is 1 past the last.
    """
    templates = (lengths - 2).clamp(min=0)
    last_pair = matches[:, 0].gather(1, templates[:, None])[:, 0]
    matches, triples = matches.double(), templates.double()
    pair_matches, triple_matches = (matches.sum(dim=2) - matches.shape[2]).unbind(1)
    pair_logs, triple_logs = matches.log_().sum(dim=2).unbind(1)
    approximate = pair_logs / (triples + 1) - triple_logs / triples - triples.reciprocal().log1p()

    pair_matches = pair_matches - 2 * (last_pair - 1)  # sample entropy leaves it out: it starts no triple
    upper_bound = (triples * (triples - 1) / 2).clamp(min=1)
    sample = (pair_matches / triple_matches).where(triple_matches > 0, upper_bound).log()
    return torch.stack([approximate, sample], dim=1).where(templates[:, None] > 0, 0)
