"""Probabilistic latent component analysis: spectra as mixtures of a few distributions over frequency."""

from typing import Annotated

import msgspec
import torch
from torch import Tensor

from ser.frames import Frames, length_mask
from ser.parts import Feature
from ser.support.settings import Count, NonNegative, Seed

# Multiplicative updates drive unused entries towards zero: past this they would be slow denormals, then 0/0.
FLOOR = 1e-12
Rank = Annotated[int, msgspec.Meta(ge=1, le=4096)]  # every clip keeps this many spectra


def normalise(values: Tensor) -> Tensor:
    """Each row as a distribution. A row of zeros becomes the uniform one."""
    values = values.clamp_min(FLOOR)
    return values / values.sum(dim=-1, keepdim=True)


def random_components(count: int, bins: int, generator: torch.Generator) -> Tensor:
    """(count, bins) distributions to start from. They are unequal, since equal ones never separate."""
    return normalise(0.5 + torch.rand(count, bins, generator=generator))


def plca(spectra: Tensor, components: Tensor, iterations: int, fixed: bool = False) -> tuple[Tensor, Tensor]:
    """Expectation-maximisation of `spectra ≈ weights @ components`, in Kullback-Leibler divergence.

    `spectra` (..., frames, bins) are not negative, and a frame counts in proportion to its sum.
    `components` (count, bins) are where to start or, if `fixed`, to stay. Returns the weights
    (..., frames, count), which sum to their frame's sum, and the components (..., count, bins).
    """
    count = len(components)
    weights = spectra.new_full((*spectra.shape[:-1], count), 1 / count)
    for _ in range(iterations):
        ratio = spectra / (weights @ components)
        support = ratio @ components.mT
        if not fixed:
            components = normalise(components * (weights.mT @ ratio))
        weights = (weights * support).clamp_min(FLOOR)
    return weights, components


class Components(Feature, kind="plca_components"):
    """A clip's PLCA components, as "frames": each is a spectrum that sums to its share of the clip.

    `spectra` gives the frames to explain. `shift` is added to them, and what is still negative is cut off.
    """

    gives = "frames"

    def __init__(
        self,
        spectra: Feature,
        components: Rank = 10,
        iterations: Count = 30,
        shift: NonNegative = 0.0,
        seed: Seed = 0,
    ) -> None:
        super().__init__()
        self.spectra, self.components, self.iterations = spectra, components, iterations
        self.shift, self.seed = shift, seed

    def forward(self, waves: Tensor, lengths: Tensor | None = None) -> Frames:
        """(clips, samples) -> `components` frames a clip, as wide as the spectra."""
        frames = self.spectra(waves, lengths)
        values = (frames.values + self.shift).clamp_min(FLOOR)
        level = Frames(values, frames.lengths).reduce("mean").mean(dim=1, keepdim=True)
        # Padding is zero, and so has no weight in the updates.
        own = length_mask(frames.lengths, int(frames.lengths.max()))
        spectra = values.new_zeros(*own.shape, values.shape[1]).index_put(
            (own,), values / level[frames.clips]
        )
        start = random_components(self.components, values.shape[1], torch.Generator().manual_seed(self.seed))
        weights, components = plca(spectra, start.to(spectra), self.iterations)
        components = components * normalise(weights.sum(dim=1))[..., None]
        return Frames(components.flatten(0, 1), torch.full_like(frames.lengths, self.components))
