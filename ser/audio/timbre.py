"""What a voice and its recording sound like, whatever is said: enough to group clips, not to name anyone."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from ser.audio.listening import FRAME

WINDOW = np.hanning(FRAME).astype(np.float32)
BANDS, BINS = 60, 4  # of equal width, up to 7.5 kHz: high bands tell the microphone and the vocal tract
QUIET_SHARE = 0.15
FLOOR = 1e-11
DIGITAL_SILENCE = 1e-9  # padding, which says nothing of the room


def timbre(wave: np.ndarray) -> np.ndarray:
    """(samples,) at 16 kHz -> (118,): mean cepstra, less c0, of its louder half and its quietest frames."""
    frames = sliding_window_view(np.pad(wave - wave.mean(), (0, FRAME)), FRAME)[:: FRAME // 2]
    powers = np.abs(fft.rfft(frames * WINDOW)) ** 2
    levels = powers.sum(axis=1)
    order = levels.argsort()[min((levels < DIGITAL_SILENCE).sum(), len(levels) - 1) :]
    parts = order[len(order) // 2 :], order[: max(1, int(QUIET_SHARE * len(order)))]
    spectra = np.stack([np.log(powers[part, 1 : 1 + BANDS * BINS] + FLOOR).mean(axis=0) for part in parts])
    return fft.dct(spectra.reshape(2, BANDS, BINS).mean(axis=2), norm="ortho")[:, 1:].ravel()
