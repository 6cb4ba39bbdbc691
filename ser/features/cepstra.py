"""Mel-frequency cepstral coefficients."""

import torch
from torch import Tensor, nn

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features.batches import Lengths
from ser.features.framing import Framing, decibels, within
from ser.features.functionals import masked, summarise
from ser.frames import Frames
from ser.parts import Feature
from ser.support.memory import check_memory
from ser.support.settings import Count, Positive, ProperFraction, Size


class Cepstrum(nn.Module):
    """Triangular filters on the HTK mel scale, decibels, and the orthonormal DCT-II."""

    filters: Tensor  # (bins, bands)
    cosines: Tensor  # (bands, coefficients)

    def __init__(self, frame_size: int, bands: int, coefficients: int, c0: bool) -> None:
        super().__init__()
        from nnAudio.librosa_functions import get_mel
        from torchaudio.functional import create_dct

        first = 0 if c0 else 1
        if first + coefficients > bands:
            raise UserError(f"{bands} mel bands cannot give {coefficients} coefficients. Raise bands.")
        check_memory(f"bands={bands} with coefficients={coefficients}", 8 * bands * coefficients)
        filters = get_mel(SAMPLE_RATE, frame_size, bands, htk=True, norm=None)
        cosines = create_dct(first + coefficients, bands, "ortho")[:, first:]
        self.register_buffer("filters", torch.from_numpy(filters).T, persistent=False)
        self.register_buffer("cosines", cosines, persistent=False)

    def forward(self, power: Frames) -> Frames:
        """Power spectra (all frames, bins) -> (all frames, coefficients)."""
        return Frames(decibels(power.values @ self.filters) @ self.cosines, power.lengths)


class FrameMFCC(Feature, kind="frame_mfcc"):
    """Each frame's MFCCs, counted from c0 (the level) if `c0`, else from c1.

    `drop_silence` removes the frames that are more than `silence_db` below the clip's loudest.
    """

    gives = "frames"

    def __init__(
        self,
        frame_ms: Positive = 25,
        hop_ms: Positive = 10,
        coefficients: Count = 13,
        c0: bool = True,
        drop_silence: bool = False,
        silence_db: Positive = 40,
        bands: Size = 26,
        pre_emphasis: ProperFraction = 0.97,
    ) -> None:
        super().__init__()
        self.framing = Framing(frame_ms, hop_ms, pre_emphasis)
        self.cepstrum = Cepstrum(self.framing.size, bands, coefficients, c0)
        self.drop_silence, self.silence_db = drop_silence, silence_db
        # Pre-emphasis would make hiss look louder than a murmur.
        self.plain_framing = Framing(frame_ms, hop_ms)

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Frames:
        """(clips, samples) -> (all frames, coefficients)."""
        cepstra = self.cepstrum(self.framing.power_spectrum(waves, lengths))
        if not self.drop_silence:
            return cepstra
        return masked(cepstra, within(self.plain_framing.power(waves, lengths), self.silence_db))


class MFCCStatistics(Feature, kind="mfcc_statistics"):
    """The mean, deviation, maximum, minimum and range of each MFCC, and of its step between frames."""

    def __init__(
        self,
        frame_ms: Positive = 25,
        hop_ms: Positive = 10,
        coefficients: Count = 13,
        c0: bool = True,
        drop_silence: bool = False,
        deltas: bool = True,
    ) -> None:
        super().__init__()
        self.mfcc = FrameMFCC(frame_ms, hop_ms, coefficients, c0, drop_silence)
        self.deltas = deltas

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        """(clips, samples) -> (clips, 5 · coefficients), or twice as many with `deltas`."""
        cepstra = self.mfcc(waves, lengths)
        if not self.deltas:
            return summarise(cepstra)
        steps = (cepstra.values - cepstra.values.roll(1, dims=0)).index_fill(0, cepstra.starts, 0)
        return torch.cat([summarise(cepstra), summarise(Frames(steps, cepstra.lengths))], dim=1)
