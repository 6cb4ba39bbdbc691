"""The hybrid method's spectral family."""

import torch
from torch import Tensor

from ser.features.batches import Lengths
from ser.features.cepstra import Cepstrum
from ser.features.formants import Formants
from ser.features.framing import Framing, decibels, within
from ser.features.functionals import masked
from ser.frames import Frames
from ser.parts import Feature
from ser.support.settings import Count, Positive, ProperFraction, Size

# Vowels are the frames that are loud below this frequency. Only they have formants.
VOWEL_BAND_HZ = 1000
VOWEL_RANGE_DB = 20
# Outside this band, the long-term spectrum's minimum measures the recorder's and the resampler's filters.
LONG_TERM_HZ = (75, 7000)


class Spectral(Feature, kind="spectral"):
    """Mean F1 to F3 (Hz); mean MFCCs from c1; the long-term spectrum's mean, maximum, minimum, range (dB)."""

    def __init__(
        self,
        frame_ms: Positive = 20,
        hop_ms: Positive = 10,
        pre_emphasis: ProperFraction = 0.97,
        coefficients: Count = 12,
        bands: Size = 26,
        formant_ceiling_hz: Positive = 5500,
        order: Count = 10,
    ) -> None:
        super().__init__()
        self.framing = Framing(frame_ms, hop_ms, pre_emphasis)
        frequencies = self.framing.frequencies
        self.formants = Formants(frequencies, formant_ceiling_hz, order)
        self.cepstrum = Cepstrum(self.framing.size, bands, coefficients, c0=False)
        self.vowel_bins = int((frequencies <= VOWEL_BAND_HZ).sum())
        self.long_term_bins = slice(*(int((frequencies < edge).sum()) for edge in LONG_TERM_HZ))

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        """(clips, samples) -> (clips, 3 + coefficients + 4)."""
        power = self.framing.power_spectrum(waves, lengths)
        low_band = Frames(power.values[:, : self.vowel_bins].sum(dim=1, keepdim=True), power.lengths)
        vowels = masked(power, within(low_band, VOWEL_RANGE_DB))
        formants = Frames(self.formants(vowels.values), vowels.lengths).reduce("mean")
        long_term = decibels(power.reduce("mean")[:, self.long_term_bins])
        highest, lowest = long_term.amax(dim=1), long_term.amin(dim=1)
        shape = torch.stack([long_term.mean(dim=1), highest, lowest, highest - lowest], dim=1)
        return torch.cat([formants, self.cepstrum(power).reduce("mean"), shape], dim=1)
