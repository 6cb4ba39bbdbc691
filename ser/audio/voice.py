"""Another speaker's pitch and vocal tract, at the same pace. Waveforms are (samples,) at 16 kHz."""

from contextlib import suppress

import numpy as np
import soxr
import torch
from torch import Tensor
from torch.nn import functional

from ser import SAMPLE_RATE

FFT, HOP = 512, 128
QUEFRENCIES = 26  # samples: the envelope ends before the period of a voice at 600 Hz
RANGE = 1e-4  # of the loudest cell's magnitude; the envelope of anything fainter is noise
MOST_GAIN = 2.3  # nepers: 20 dB
TAIL = 2048  # samples of silence that push the last window out of FFmpeg


def change_voice(wave: Tensor, pitch: float, formants: float) -> Tensor:
    """Played `pitch` times as fast and brought back to its pace, then with its formants put right."""
    faster = soxr.resample(functional.pad(wave, (0, TAIL)).numpy(), SAMPLE_RATE * pitch, SAMPLE_RATE)
    shifted = torch.from_numpy(_at_pace(faster, 1 / pitch))[: len(wave)]
    return _warp_envelope(functional.pad(shifted, (0, len(wave) - len(shifted))), formants / pitch)


def _at_pace(wave: np.ndarray, factor: float) -> np.ndarray:
    """By overlap-add of similar pieces (WSOLA), which keeps the voice's quality as no phase vocoder does."""
    import av.filter

    graph = av.filter.Graph()
    source = graph.add_abuffer(format="flt", sample_rate=SAMPLE_RATE, layout="mono")
    graph.link_nodes(source, graph.add("atempo", f"{factor:.6f}"), graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(wave[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    graph.push(frame)
    graph.push(None)
    pieces = []
    with suppress(av.EOFError):
        while True:
            pieces.append(graph.pull().to_ndarray()[0])
    return np.concatenate(pieces)


def _warp_envelope(wave: Tensor, factor: float) -> Tensor:
    """The cepstrally smoothed spectrum is stretched by `factor`, and the harmonics stay."""
    window = torch.hann_window(FFT)
    spectra = torch.stft(wave, FFT, HOP, window=window, pad_mode="constant", return_complex=True)
    magnitudes = spectra.abs()
    cepstra = torch.fft.irfft((magnitudes + RANGE * magnitudes.max() + 1e-20).log(), dim=0)[1:QUEFRENCIES]
    angles, orders = torch.linspace(0, torch.pi, len(spectra))[:, None], torch.arange(1, QUEFRENCIES)
    change = ((angles / factor).clamp_max(torch.pi) * orders).cos() - (angles * orders).cos()
    gains = (2 * change @ cepstra).clamp(-MOST_GAIN, MOST_GAIN).exp()
    return torch.istft(spectra * gains, FFT, HOP, window=window, length=len(wave))
