"""The auditory spectrogram: cochlear filterbank, hair cell, lateral inhibition and integration."""

import math
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features.batches import Lengths, fused_or_defined, standardise
from ser.features.recursion import recursive_filter, smooth, whole_blocks
from ser.features.tuning import Tunable
from ser.frames import length_mask
from ser.parts import Part
from ser.settings import Count, Positive

if TYPE_CHECKING:
    import numpy as np

Size = TypeVar("Size", int, Tensor)

NYQUIST = SAMPLE_RATE / 2
FRAME_RATE = 1000
HOP = SAMPLE_RATE // FRAME_RATE
CHUNK = 2**17  # samples of a long clip that the torch modules hold at once

# A fourth-order gammatone's envelope decays at 1.019 times its equivalent rectangular bandwidth.
DECAY_PER_BANDWIDTH = 2 * math.pi * 1.019
# The real part of 1 / (1 - p/z)^4 has four real zeros, at Re p + slope * Im p.
ZERO_SLOPES = (1 + math.sqrt(2), -1 - math.sqrt(2), math.sqrt(2) - 1, 1 - math.sqrt(2))
FORGOTTEN = 32  # time constants after which under 1e-10 of a gammatone's response remains


def frame_count(samples: Size) -> Size:
    """Frames in the spectrogram of a clip. A last, partial frame counts."""
    return -(-samples // HOP)


class CochlearFilterbank(Tunable):
    """Constant-Q fourth-order gammatones of unit gain. (batch, samples) -> (batch, channels + 1, samples).

    `channels` centres span `low` to `high` Hz in equal ratios, and one more below feeds the lateral
    difference. `q` is a centre over its equivalent rectangular bandwidth.
    """

    def __init__(self, low: float, high: float, channels: int, q: float, trainable: bool = False) -> None:
        super().__init__(channels + 1, trainable)
        if not low < high < NYQUIST:
            raise UserError(f"The filters need low < high < {NYQUIST:g} Hz, not low={low:g}, high={high:g}.")
        if channels < 2:
            raise UserError(f"channels must be at least 2, to span low to high, not {channels}.")
        self.lowest, self.high, self.q = low * (low / high) ** (1 / (channels - 1)), high, q
        if not 1 <= q <= self.lowest:
            raise UserError(
                f"q={q:g} must be at least 1, and leave the lowest filter ({self.lowest:.3g} Hz) "
                "at least 1 Hz wide. Change q, or raise low."
            )

    @property
    def centres(self) -> Tensor:
        """(filters,) in Hz. Training scales the odds against Nyquist, so that none can pass it."""
        scale = self.frequency_scale
        initial = self.lowest * (self.high / self.lowest) ** torch.linspace(
            0, 1, len(scale), dtype=scale.dtype, device=scale.device
        )
        return initial * scale / (1 + (scale - 1) * initial / NYQUIST)

    @property
    def bandwidths(self) -> Tensor:
        """(filters,) equivalent rectangular bandwidths in Hz."""
        return self.centres / self.q * self.width_scale

    @property
    def memory(self) -> float:
        """Seconds after which every filter has forgotten a sample, however it is trained."""
        return FORGOTTEN * self.longest_stretch * self.q / (DECAY_PER_BANDWIDTH * self.lowest)

    def sections(self) -> tuple[Tensor, Tensor]:
        """Each filter as a gain (filters,) and four sections (filters, 4, 3) of `keep, feedback, leak`.

        A section runs `out = keep * out + feedback * store + input`, then `store = leak * store + old out`.
        Unlike a direct-form biquad, this keeps a narrow, low filter accurate in float32.
        """
        angle = (2 * math.pi / SAMPLE_RATE * self.centres)[:, None]
        radius = torch.exp(-DECAY_PER_BANDWIDTH / SAMPLE_RATE * self.bandwidths)[:, None]
        real, imaginary, slopes = radius * angle.cos(), radius * angle.sin(), angle.new_tensor(ZERO_SLOPES)
        keep, leak = real - slopes * imaginary, real + slopes * imaginary
        feedback = -(1 + slopes**2) * imaginary**2
        at_centre = ((1 - radius) ** -4 + (1 - torch.polar(radius, -2 * angle)) ** -4).abs() / 2
        return 1 / at_centre[:, 0], torch.stack([keep, feedback, leak], dim=2)

    def forward(self, waves: Tensor) -> Tensor:
        gain, sections = self.sections()
        # The cascade as one system: each row is a new state in terms of the old states and the sample.
        *states, signal = torch.eye(2 * len(ZERO_SLOPES) + 1, dtype=gain.dtype, device=gain.device)
        rows = []
        for index, section in enumerate(sections[..., None].unbind(1)):
            (keep, feedback, leak), (out, store) = section.unbind(1), states[2 * index : 2 * index + 2]
            signal = keep * out + feedback * store + signal
            rows += [signal, leak * store + out]
        system, readout = torch.stack(rows, dim=1), states[-2][:-1].expand(len(gain), -1)
        # States are scaled to the output's size, so that float32 holds them all.
        scale = torch.stack([gain ** ((index // 2 + 1) / 4) for index in range(len(rows))], dim=1).detach()
        transition = system[..., :-1] * scale[:, :, None] / scale[:, None]
        readout = readout * gain[:, None] / scale
        return recursive_filter(waves, transition, system[..., -1] * scale, readout).transpose(0, 1)


class HairCell(nn.Module):
    """First difference, `sigmoid(gain * x) - 0.5` and a low-pass, on (batch, channels, samples)."""

    def __init__(self, gain: float, cutoff: float) -> None:
        super().__init__()
        if not 10 <= cutoff <= NYQUIST:
            raise UserError(f"cutoff must be from 10 to {NYQUIST:g} Hz, not {cutoff:g}.")
        if gain > 1e6:
            raise UserError(f"gain must be at most 1e6, not {gain:g}.")
        self.gain, self.cutoff = gain, cutoff
        half_power = 2 - math.cos(2 * math.pi * cutoff / SAMPLE_RATE)
        self.pole = half_power - math.sqrt(half_power**2 - 1)

    def forward(self, motion: Tensor) -> Tensor:
        return self.transduce(self.velocity(motion))

    def velocity(self, motion: Tensor) -> Tensor:
        """The linear part. It commutes with the filterbank, so it can be taken once for all channels."""
        return motion.diff(prepend=torch.zeros_like(motion[..., :1])) * (self.gain / 2)

    def transduce(self, velocity: Tensor) -> Tensor:
        """The rest: `sigmoid(2x) - 0.5` is `tanh(x) / 2`, which has no cancellation near zero."""
        return smooth(velocity.tanh(), self.pole, gain=0.5)


class LateralInhibition(nn.Module):
    """Each channel less the one below, rectified. (batch, channels + 1, samples) loses a channel."""

    def forward(self, activity: Tensor) -> Tensor:
        return _ChannelDifference.apply(activity).relu_()


class _ChannelDifference(torch.autograd.Function):
    """`torch.diff` along channels, whose own gradient is slow and changes the layout in memory."""

    @staticmethod
    def forward(context: Any, activity: Tensor) -> Tensor:
        return activity.diff(dim=1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        by_channel = gradient.transpose(0, 1)
        result = torch.cat([torch.zeros_like(by_channel[:1]), by_channel])
        result[:-1] -= by_channel
        return result.transpose(0, 1)


class LeakyIntegration(nn.Module):
    """A leak of `tau` seconds, then each frame's mean. (batch, channels, samples) -> (..., frames)."""

    def __init__(self, tau: float) -> None:
        super().__init__()
        if not 1e-4 <= tau <= 0.25:
            raise UserError(f"tau must be from 0.0001 to 0.25 seconds, not {tau:g}. 4 ms is 0.004.")
        self.tau, self.pole = tau, math.exp(-1 / (tau * SAMPLE_RATE))

    def forward(self, activity: Tensor) -> Tensor:
        # A frame's mean is what its own samples add, plus what is left of the level before it.
        decay = self.pole ** torch.arange(HOP, 0, -1, dtype=torch.float64, device=activity.device)
        weights = torch.stack([(1 - decay) / HOP, (1 - self.pole) * decay / self.pole], dim=1)
        sums = whole_blocks(activity.transpose(0, 1), HOP) @ weights.to(activity.dtype)
        own, added = sums.transpose(0, 1).unbind(3)
        level = smooth(added, self.pole**HOP, gain=1 / (1 - self.pole**HOP))
        return own + decay.mean().to(activity.dtype) * pad(level, (1, -1))


class AuditorySpectrogram(Part):
    """(batch, samples) at 16 kHz -> (batch, channels, frames), 1,000 frames a second and zero past a clip."""

    def __init__(
        self,
        low: Positive = 100.0,
        high: Positive = 1600.0,
        channels: Count = 97,
        q: Positive = 8.0,
        gain: Positive = 10.0,
        cutoff: Positive = 4500.0,
        tau: Positive = 0.004,
        trainable: bool = False,
    ) -> None:
        super().__init__()
        self.channels = channels
        self.filterbank = CochlearFilterbank(low, high, channels, q, trainable)
        self.hair_cell = HairCell(gain, cutoff)
        self.inhibition = LateralInhibition()
        self.integration = LeakyIntegration(tau)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        groups = fused_or_defined(self.fused, self.definition, waves, lengths, self.parameters())
        frames = frame_count(waves.shape[1])
        return torch.cat([pad(group, (0, frames - group.shape[2])) for group in groups])

    def definition(self, waves: Tensor, lengths: Tensor) -> Tensor:
        """The spectrogram by the torch modules."""
        waves = pad(standardise(waves, lengths), (0, -waves.shape[1] % HOP))
        leaks = self.integration.tau - 1 / (SAMPLE_RATE * math.log(self.hair_cell.pole))
        context = HOP * math.ceil(FRAME_RATE * (self.filterbank.memory + FORGOTTEN * leaks))
        if waves.shape[1] <= context + CHUNK:
            frames = self._stages(waves)
        else:
            # Each chunk starts early enough for the filters to settle, and is recomputed for its gradient.
            chunks = []
            for start in range(0, waves.shape[1], CHUNK):
                early = min(start, context)
                chunk = checkpoint(self._stages, waves[:, start - early : start + CHUNK], use_reentrant=False)
                chunks.append(chunk[..., early // HOP :])
            frames = torch.cat(chunks, dim=2)
        return frames * length_mask(lengths, waves.shape[1])[:, None, ::HOP]

    def _stages(self, waves: Tensor) -> Tensor:
        velocity = self.filterbank(self.hair_cell.velocity(waves))
        return self.integration(self.inhibition(self.hair_cell.transduce(velocity)))

    def fused(self, wave: Tensor) -> Tensor:
        """One clip (1, samples) by the CPU kernel."""
        from ser.kernels.cochlea import channel_rows

        return torch.from_numpy(channel_rows(self.fused_lanes(wave), self.channels))[None]

    def fused_lanes(self, wave: Tensor) -> "np.ndarray":
        """One clip (1, samples) in the kernels' layout: (groups of channels, frames, lanes)."""
        from ser.kernels.cochlea import auditory_lanes

        gain, sections = self.filterbank.remembered(self.filterbank.sections)
        return auditory_lanes(
            standardise(wave)[0].numpy(),
            gain.numpy() * self.hair_cell.gain,
            sections.numpy(),
            self.hair_cell.pole,
            self.integration.pole,
            HOP,
        )
