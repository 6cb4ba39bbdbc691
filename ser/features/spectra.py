"""The short-time Fourier transform, as frames."""

from torch import Tensor

from ser.features.batches import Lengths
from ser.features.framing import Framing
from ser.frames import Frames
from ser.parts import Feature
from ser.support.settings import Positive


class FrameSpectrum(Feature, kind="frame_spectrum"):
    """The magnitude spectrum of each Hamming frame."""

    gives = "frames"

    def __init__(self, frame_ms: Positive = 32, hop_ms: Positive = 16) -> None:
        super().__init__()
        self.framing = Framing(frame_ms, hop_ms)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        """(clips, samples) -> (all frames, samples in a frame // 2 + 1)."""
        spectrum = self.framing.spectrum(waves, lengths)
        return Frames(spectrum.values.abs(), spectrum.lengths)
