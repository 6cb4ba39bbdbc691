"""Modulation energies of nnAudio's constant-Q transform, to compare with those of the cochlea."""

import math

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features.batches import Lengths, checked_batch, in_groups, standardise
from ser.features.cochlea import CHANNELS, HIGH, HOP, LOW, Q, frame_count
from ser.features.filterbank import NYQUIST
from ser.features.modulation import RATES, GaborModulation
from ser.parts import Feature
from ser.support.memory import check_memory
from ser.support.settings import Positive, Size

HANN_BANDWIDTH = 1.5  # its equivalent rectangular bandwidth, times its duration
LONGEST_KERNEL_SECONDS = 2


class _NearInitial(nn.Module):
    """Shifts (channels, 1, taps) -> kernels. A tap moves by at most its window's height there."""

    initial: Tensor
    envelope: Tensor

    def __init__(self, initial: Tensor, envelope: Tensor) -> None:
        super().__init__()
        self.register_buffer("initial", initial, persistent=False)
        self.register_buffer("envelope", envelope, persistent=False)

    def forward(self, shifts: Tensor) -> Tensor:
        return self.initial + self.envelope * shifts.tanh()

    def right_inverse(self, kernels: Tensor) -> Tensor:
        return torch.zeros_like(kernels)


class ConstantQModulation(Feature, kind="cqt_modulation"):
    """(batch, samples) at 16 kHz -> (batch, channels, rates), with the cochlea's centres and bandwidths."""

    gives = "map"

    def __init__(
        self,
        low: Positive = LOW,
        high: Positive = HIGH,
        channels: Size = CHANNELS,
        q: Positive = Q,
        rates: tuple[Positive, ...] = RATES,
        trainable: bool = False,
    ) -> None:
        from nnAudio.features import CQT1992v2

        super().__init__()
        if not low < high < NYQUIST or channels < 2:
            raise UserError(f"The transform needs low < high < {NYQUIST:g} Hz, and at least 2 channels.")
        if not 1 <= q <= LONGEST_KERNEL_SECONDS * low / HANN_BANDWIDTH:
            raise UserError(
                f"q={q:g} must be at least 1, and keep the lowest kernel within {LONGEST_KERNEL_SECONDS} s. "
                "Change q, or raise low."
            )
        longest = HANN_BANDWIDTH * q * SAMPLE_RATE / low
        check_memory(f"Kernels for channels={channels}", 16 * channels * longest)
        per_octave = (channels - 1) / math.log2(high / low)
        self.transform = CQT1992v2(
            sr=SAMPLE_RATE,
            hop_length=HOP,
            fmin=low,
            n_bins=channels,
            bins_per_octave=per_octave,
            filter_scale=HANN_BANDWIDTH * q * (2 ** (1 / per_octave) - 1),
            pad_mode="constant",
            trainable=trainable,
            output_format="Complex",  # its own magnitude has no finite gradient on silence
            verbose=False,
        )
        if trainable:
            names = ("cqt_kernels_real", "cqt_kernels_imag")
            parts = [getattr(self.transform, name).detach().clone() for name in names]
            for name, part in zip(names, parts, strict=True):
                register_parametrization(self.transform, name, _NearInitial(part, torch.hypot(*parts)))
        self.modulation = GaborModulation(rates, trainable)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        return torch.cat(in_groups(self.definition, *checked_batch(waves, lengths)))

    def definition(self, waves: Tensor, lengths: Tensor) -> Tensor:
        bins = self.transform(standardise(waves, lengths).float(), normalization_type="wrap")
        return self.modulation(torch.view_as_complex(bins).abs(), frame_count(lengths))
