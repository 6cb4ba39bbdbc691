"""The hybrid method's wavelet family."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ser.errors import UserError
from ser.features.batches import Lengths
from ser.features.framing import POWER_FLOOR, decibels, emphasis, own_samples
from ser.parts import Feature
from ser.support.settings import Count, ProperFraction, Size

MOST_MOMENTS = 20  # past this, factorising the polynomial loses precision


def daubechies(moments: int) -> Tensor:
    """(2, 2 · moments): the low-pass and high-pass filters of that many vanishing moments."""
    # The minimum-phase factor of Daubechies' polynomial in y, where 2 − 4y = z + 1/z.
    y = np.roots([math.comb(moments - 1 + power, power) for power in reversed(range(moments))])
    zeros = [min(np.roots([1, 4 * root - 2, 1]), key=abs) for root in y]
    low = np.poly([*zeros, *[-1] * moments]).real
    low *= math.sqrt(2) / low.sum()
    return torch.tensor(np.stack([low, low[::-1] * (-1) ** np.arange(len(low))]), dtype=torch.float32)


class Wavelet(Feature, kind="wavelet"):
    """For each level, the approximation's energy and entropy, then the detail's. 4 `moments` is db4.

    Energy is the mean square in dB. Entropy is that of the coefficients' shares of the energy, less the log
    of their number so that it does not measure length: 0 for an even spread, and lower for bursts.
    """

    filters: Tensor

    def __init__(self, levels: Size = 4, moments: Count = 4, pre_emphasis: ProperFraction = 0.97) -> None:
        super().__init__()
        if moments > MOST_MOMENTS:
            raise UserError(f"moments cannot be {moments}. Give at most {MOST_MOMENTS}.")
        self.levels = levels
        self.emphasis = emphasis(pre_emphasis)
        self.register_buffer("filters", daubechies(moments), persistent=False)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        """(clips, samples) -> (clips, 4 · levels)."""
        measures = []
        for bands, counts in self.decompose(*own_samples(waves, lengths, self.emphasis)):
            power = bands.square()
            energy = power.sum(dim=2) / counts[:, None]
            relative = power / energy.clamp_min(POWER_FLOOR)[..., None]
            entropy = -(relative * relative.clamp_min(POWER_FLOOR).log()).sum(dim=2) / counts[:, None]
            measures.append(torch.stack([decibels(energy), entropy], dim=2).flatten(1))
        return torch.cat(measures, dim=1)

    def decompose(self, waves: Tensor, lengths: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Zero-padded (clips, samples) -> each level's (clips, 2, coefficients) and their counts (clips,)."""
        taps = self.filters.shape[1]
        for _ in range(self.levels):
            padded = functional.pad(waves, (taps - 2, taps - 1))
            if padded.is_cuda:  # where convolutions round their inputs to 10 bits by default
                bands = self.filters @ padded.unfold(1, taps, 2).mT
            else:
                bands = functional.conv1d(padded[:, None], self.filters[:, None], stride=2)
            waves, lengths = bands[:, 0], (lengths + taps - 1) // 2
            yield bands, lengths
