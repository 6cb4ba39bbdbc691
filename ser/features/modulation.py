"""Temporal modulation energies of the auditory spectrogram."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from ser.errors import UserError
from ser.features.batches import Lengths, fused_or_defined, needs_gradient
from ser.features.cochlea import (
    CHANNELS,
    CUTOFF,
    FRAME_RATE,
    GAIN,
    HIGH,
    LOW,
    TAU,
    AuditorySpectrogram,
    Q,
    frame_count,
    fused_velocity,
)
from ser.features.tunable import Tunable
from ser.frames import length_mask
from ser.parts import Feature
from ser.support.settings import Positive, Size

RATES = (2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0)
# The envelope's deviation, in periods, that puts half power at 2/3 and 4/3 of the rate: an octave apart.
PERIODS = 3 * math.sqrt(math.log(2)) / (2 * math.pi)
SUPPORT = 3.5  # deviations of the slowest envelope on each side, which hold all but 1e-6 of its energy


def gabor(periods: Tensor, octaves: Tensor | float = 1.0) -> Tensor:
    """Complex wavelets about `octaves` wide, from their taps' offsets (..., taps) in periods."""
    envelope = torch.softmax(-0.5 * (periods * octaves / PERIODS) ** 2, dim=-1)
    carrier = torch.exp(2j * math.pi * periods)
    # With zero mean, the strong slow modulations of speech do not leak into the fast rates.
    return envelope * (carrier - (envelope * carrier).sum(dim=-1, keepdim=True))


class GaborModulation(Tunable):
    """Mean energy in Gabor wavelets along time. (batch, channels, frames) -> (batch, channels, rates)."""

    octaves = 0.5  # so that rates an octave apart keep their order

    def __init__(self, rates: Sequence[float] = RATES, trainable: bool = False) -> None:
        super().__init__(len(rates), trainable)
        fastest = FRAME_RATE / 2 / 2**self.octaves
        if len(rates) == 0 or not all(0.1 <= rate <= fastest for rate in rates):
            raise UserError(
                f"rates must be one or more values from 0.1 to {int(fastest)} Hz, not {list(rates)}."
            )
        self.initial_rates = tuple(rates)
        self.reach = math.ceil(SUPPORT * self.longest_stretch * PERIODS * FRAME_RATE / min(rates))

    @property
    def rates(self) -> Tensor:
        """(rates,) in Hz."""
        scale = self.frequency_scale
        return scale.new_tensor(self.initial_rates) * scale

    def wavelets(self) -> Tensor:
        """(rates, 2 * reach + 1), complex."""
        rates = self.rates[:, None]
        periods = rates / FRAME_RATE * torch.arange(-self.reach, self.reach + 1, device=rates.device)
        return gabor(periods, self.width_scale[:, None])

    def transform_size(self, frames: int) -> int:
        """The least 2^k or 3 * 2^k at which no wavelet wraps around. Larger ones give the same energies."""
        needed = frames + 2 * self.reach
        return min(odd << (math.ceil(needed / odd) - 1).bit_length() for odd in (1, 3))

    def weights(self, size: int, dtype: torch.dtype) -> Tensor:
        """(size // 2 + 1, rates): what turns a one-sided power spectrum into energies, by Parseval."""
        power = _power(torch.fft.fft(self.wavelets(), size))
        negative = pad(power[:, size // 2 + 1 :].flip(1), (1, 1))
        return ((power[:, : size // 2 + 1] + negative) / size).T.to(dtype).contiguous()

    def forward(self, spectrogram: Tensor, frames: Tensor | None = None) -> Tensor:
        """`frames` (batch,) counts each clip's own frames in a padded batch."""
        if frames is None:
            frames = torch.full(spectrogram.shape[:1], spectrogram.shape[2], device=spectrogram.device)
        inside, count = length_mask(frames, spectrogram.shape[2])[:, None], frames[:, None, None]
        mean = spectrogram.where(inside, 0).sum(dim=2, keepdim=True) / count
        size = self.transform_size(spectrogram.shape[2])
        power = _power(torch.fft.rfft((spectrogram - mean).where(inside, 0), size))
        return power @ self.weights(size, power.dtype) / count


def _power(spectrum: Tensor) -> Tensor:
    return spectrum.real.square() + spectrum.imag.square()


class SpectroTemporalModulation(Feature, kind="stm"):
    """(batch, samples) at 16 kHz -> (batch, channels, rates) modulation energies, without a logarithm."""

    gives = "map"

    def __init__(
        self,
        low: Positive = LOW,
        high: Positive = HIGH,
        channels: Size = CHANNELS,
        q: Positive = Q,
        gain: Positive = GAIN,
        cutoff: Positive = CUTOFF,
        tau: Positive = TAU,
        rates: tuple[Positive, ...] = RATES,
        trainable: bool = False,
    ) -> None:
        super().__init__()
        self.spectrogram = AuditorySpectrogram(low, high, channels, q, gain, cutoff, tau, trainable)
        self.modulation = GaborModulation(rates, trainable)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        return torch.cat(fused_or_defined(self, waves, lengths))

    def definition(self, waves: Tensor, lengths: Tensor) -> Tensor:
        """The energies by the torch modules."""
        return self.modulation(self.spectrogram.definition(waves, lengths), frame_count(lengths))

    def fused_on_gpu(self, waves: Tensor, lengths: Tensor) -> Tensor:
        return self.modulation(self.spectrogram.fused_on_gpu(waves, lengths), frame_count(lengths))

    def fused(self, wave: Tensor) -> Tensor:
        """One clip (1, samples) by the CPU kernels."""
        from ser.kernels.modulation import energies

        spectrogram, modulation = self.spectrogram, self.modulation
        if needs_gradient(self.parameters()):
            return modulation(spectrogram.fused(wave))
        size = modulation.transform_size(frame_count(wave.shape[1]))
        weights = modulation.remembered(modulation.weights, size, wave.dtype)
        cochlea = spectrogram.filterbank.remembered(spectrogram.arranged)
        return torch.from_numpy(energies(fused_velocity(wave), cochlea, weights.numpy())[None])
