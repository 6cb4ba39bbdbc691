"""Padded waveforms to short frames, and the measures of level that features share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features.batches import Lengths, at_least, checked_lengths
from ser.frames import Frames, length_mask

POWER_FLOOR = 1e-12  # 20 dB below the rounding noise of 16-bit audio


def decibels(power: Tensor) -> Tensor:
    """Relative to full scale, above a fixed floor: one taken from the batch would couple its clips."""
    return 10 * power.clamp_min(POWER_FLOOR).log10()


def within(power: Frames, range_db: float) -> Tensor:
    """`power` (all frames, 1) -> (all frames,): true where it is that close to its clip's highest."""
    return (power.values >= power.reduce("max")[power.clips] * 10 ** (-range_db / 10))[:, 0]


def own_samples(waves: Tensor, lengths: Lengths, causal_filter: nn.Module) -> tuple[Tensor, Tensor]:
    """The filtered waves (clips, samples) with zeros for padding, and their lengths (clips,)."""
    counts = checked_lengths(waves, lengths)
    own = torch.tensor(counts, device=waves.device)
    waves = causal_filter(waves)
    return waves if min(counts) == waves.shape[1] else waves.where(length_mask(own, waves.shape[1]), 0), own


def suits_kernel(values: Tensor, dtype: torch.dtype) -> bool:
    """Whether a fused kernel for `dtype` may take `values` in place of torch."""
    return (
        values.is_cpu
        and values.dtype == dtype
        and not (values.requires_grad or torch.compiler.is_exporting())
    )


def _samples(setting: str, milliseconds: float) -> int:
    if not 1 <= milliseconds <= 1000:
        raise UserError(f"{setting} cannot be {milliseconds}. Give 1 to 1000 milliseconds.")
    return round(milliseconds * SAMPLE_RATE / 1000)


def emphasis(coefficient: float) -> nn.Module:
    """The filter y[t] = x[t] − coefficient · x[t − 1], on (clips, samples)."""
    if not coefficient:
        return nn.Identity()
    from torchaudio.transforms import Preemphasis

    return Preemphasis(coefficient)


class Framing(nn.Module):
    """Cuts each clip into the frames that fit in it. A clip shorter than a frame is padded to one."""

    window: Tensor  # Hamming, of unit energy, so that powers do not depend on the frame's size

    def __init__(self, frame_ms: float, hop_ms: float, pre_emphasis: float = 0.0) -> None:
        super().__init__()
        self.size = _samples("frame_ms", frame_ms)
        self.hop = _samples("hop_ms", hop_ms)
        self.emphasis = emphasis(pre_emphasis)
        window = torch.hamming_window(self.size)
        self.register_buffer("window", window / window.norm(), persistent=False)

    def forward(self, waves: Tensor, lengths: Lengths = None, margin: int = 0) -> Frames:
        """(clips, samples) -> (all frames, size + 2 · margin), not yet windowed.

        A margin widens each frame on both sides, and changes neither their centres nor their number.
        """
        waves, own = own_samples(waves, lengths, self.emphasis)
        counts = 1 + (own - self.size).clamp_min(0) // self.hop
        if len(waves) == 1 and lengths is None:
            padded = functional.pad(at_least(waves[0], self.size), (margin, margin))
            return Frames(
                padded.unfold(0, self.size + 2 * margin, self.hop).clone(
                    memory_format=torch.contiguous_format
                ),
                counts,
            )
        # Rows of whole hops, laid end to end, let one strided view hold every clip's frames.
        hops = -(-(max(waves.shape[1], self.size) + 2 * margin) // self.hop)
        rows = functional.pad(waves, (margin, hops * self.hop - margin - waves.shape[1]))
        frames = rows.flatten().unfold(0, self.size + 2 * margin, self.hop)
        return Frames(frames.index_select(0, length_mask(counts, hops).flatten().nonzero()[:, 0]), counts)

    def windowed(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        """(clips, samples) -> (all frames, size)."""
        frames = self(waves, lengths)
        return Frames(frames.values.mul_(self.window), frames.lengths)

    def power(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        """(clips, samples) -> (all frames, 1): the mean square under the window."""
        frames = self.windowed(waves, lengths)
        return Frames(torch.linalg.vector_norm(frames.values, dim=1, keepdim=True).square(), frames.lengths)

    def spectrum(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        """(clips, samples) -> (all frames, size // 2 + 1), complex."""
        frames = self.windowed(waves, lengths)
        return Frames(torch.fft.rfft(frames.values), frames.lengths)

    def power_spectrum(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        """(clips, samples) -> (all frames, size // 2 + 1). White noise has its variance in every bin."""
        spectrum = self.spectrum(waves, lengths)
        real, imaginary = spectrum.values.real, spectrum.values.imag
        return Frames(torch.addcmul(real * real, imaginary, imaginary), spectrum.lengths)

    @property
    def frequencies(self) -> Tensor:
        """(size // 2 + 1,): each bin's frequency in Hz."""
        return torch.fft.rfftfreq(self.size, 1 / SAMPLE_RATE, dtype=torch.float64)
