"""The auditory spectrogram: cochlear filterbank, hair cell, lateral inhibition and integration."""

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features.batches import SILENCE, Lengths, check_finite, fused_or_defined, needs_gradient, standardise
from ser.features.filterbank import FORGOTTEN, NYQUIST, CochlearFilterbank, design_gradient, sections
from ser.features.recursion import smooth, whole_blocks
from ser.frames import length_mask
from ser.parts import Part
from ser.support.settings import Positive, Size

if TYPE_CHECKING:
    import numpy as np

    from ser.kernels.cochlea import Cochlea


# The paper's band, in Hz, and our readings of the rest.
LOW, HIGH, CHANNELS, Q = 100.0, 1600.0, 97, 8.0
GAIN, CUTOFF, TAU = 10.0, 4500.0, 0.004

FRAME_RATE = 1000
HOP = SAMPLE_RATE // FRAME_RATE
CHUNK = 2**17  # samples of a long clip that the torch modules hold at once


def frame_count[Length: (int, Tensor)](samples: Length) -> Length:
    """Frames in the spectrogram of a clip. A last, partial frame counts."""
    return -(-samples // HOP)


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
        frames = whole_blocks(activity.transpose(0, 1), HOP)
        own, added = (each.transpose(0, 1) for each in self.by_frame(frames))
        return own + pad(smooth(added, *self.across_frames()), (1, -1))

    def by_frame(self, frames: Tensor) -> tuple[Tensor, ...]:
        """(..., frames, HOP) -> what each frame's samples add to its own mean, and to the next frame's."""
        decay = self.pole ** torch.arange(HOP, 0, -1, dtype=torch.float64, device=frames.device)
        weights = torch.stack([(1 - decay) / HOP, (1 - self.pole) * decay / self.pole * decay.mean()], dim=1)
        return (frames @ weights.to(frames.dtype)).unbind(-1)

    def across_frames(self) -> tuple[float, float]:
        """The pole and gain by which later frames keep what one adds."""
        return self.pole**HOP, 1 / (1 - self.pole**HOP)


class AuditorySpectrogram(Part):
    """(batch, samples) at 16 kHz -> (batch, channels, frames), 1,000 frames a second and zero past a clip."""

    def __init__(
        self,
        low: Positive = LOW,
        high: Positive = HIGH,
        channels: Size = CHANNELS,
        q: Positive = Q,
        gain: Positive = GAIN,
        cutoff: Positive = CUTOFF,
        tau: Positive = TAU,
        trainable: bool = False,
    ) -> None:
        super().__init__()
        self.channels = channels
        self.filterbank = CochlearFilterbank(low, high, channels, q, trainable)
        self.hair_cell = HairCell(gain, cutoff)
        self.inhibition = LateralInhibition()
        self.integration = LeakyIntegration(tau)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        groups = fused_or_defined(self, waves, lengths)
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
        """One clip (1, samples) by the CPU kernels, which also find the filters' gradient."""
        design = self.design() if needs_gradient(self.parameters()) else ()  # only the gradient reads it
        return _FusedSpectrogram.apply(self, fused_velocity(wave), *design)

    def fused_on_gpu(self, waves: Tensor, lengths: Tensor) -> Tensor:
        from ser.kernels.gpu.cochlea import spectrogram

        waves = pad(standardise(waves, lengths), (1, -waves.shape[1] % HOP))
        design = self.filterbank.remembered(self.sections)
        poles = self.hair_cell.pole, self.integration.pole
        return spectrogram(waves.diff(), frame_count(lengths), design, *poles, HOP)

    def design(self) -> tuple[Tensor, Tensor]:
        """The filters' gains and poles (filters,), from the waveform's difference to the tanh's input."""
        gain, pole = self.filterbank.design()
        return gain * (self.hair_cell.gain / 2), pole

    def sections(self) -> Tensor:
        return sections(*self.design())

    def arranged(self) -> "Cochlea":
        """The present design, as the CPU kernels take it."""
        from ser.kernels.cochlea import arrange

        return arrange(self.sections().numpy(), self.hair_cell.pole, self.integration.pole, HOP)


def fused_velocity(wave: Tensor) -> "np.ndarray":
    """One clip (1, samples) as the CPU kernels take it."""
    from ser.kernels.cochlea import standard_velocity

    velocity, deviation = standard_velocity(wave.numpy()[0], SILENCE, HOP)
    check_finite(deviation)
    return velocity


class _FusedSpectrogram(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, module: AuditorySpectrogram, velocity: "np.ndarray", *design: Tensor) -> Tensor:
        from ser.kernels.cochlea import spectrogram

        context.save_for_backward(*design)
        context.velocity, context.cochlea = velocity, module.filterbank.remembered(module.arranged)
        return torch.from_numpy(spectrogram(velocity, context.cochlea)[None])

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor, Tensor]:
        from ser.kernels.cochlea import sensitivities

        gain, pole = context.saved_tensors
        found = sensitivities(context.velocity, context.cochlea, gradient[0].numpy())
        return None, None, *design_gradient(gain, pole, torch.from_numpy(found))
