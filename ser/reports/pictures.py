"""What the auditory front end makes of a clip and of each label, as pictures in decibels."""

import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ser.features.cochlea import FRAME_RATE, AuditorySpectrogram
from ser.features.modulation import SpectroTemporalModulation
from ser.parts import Inputs

MOST_COLUMNS = 800
RANGE_DB = 50  # below a picture's peak
FLOOR = 1e-20


@dataclass(frozen=True)
class Picture:
    decibels: np.ndarray  # (channels, columns), the lowest channel first
    centres: np.ndarray  # (channels,) in Hz
    low: float  # the ends of the colour scale
    high: float
    seconds: float = 0  # of a spectrogram
    rates: tuple[float, ...] = ()  # of a modulation map
    is_difference: bool = False

    def frequency_ticks(self) -> dict[float, str]:
        """Octaves of 1 kHz, by their share of the picture's height."""
        channels = len(self.centres)
        return {
            (float(np.interp(np.log(hertz), np.log(self.centres), range(channels))) + 0.5)
            / channels: f"{hertz:g}"
            for hertz in 1000 * 2.0 ** np.arange(-4, 4)
            if self.centres[0] <= hertz <= self.centres[-1]
        }

    def rate_ticks(self) -> dict[float, str]:
        return {(column + 0.5) / len(self.rates): f"{rate:.3g}" for column, rate in enumerate(self.rates)}


@torch.no_grad()
def spectrogram(front_end: AuditorySpectrogram, wave: np.ndarray) -> Picture:
    front_end = copy.deepcopy(front_end).cpu()
    # For one clip, the torch modules finish before the fused kernel has loaded.
    frames = front_end.definition(torch.tensor(wave)[None], torch.tensor([len(wave)]))
    columns = torch.nn.functional.adaptive_avg_pool1d(frames, min(MOST_COLUMNS, frames.shape[2]))
    decibels = _decibels(columns[0].square())
    peak = float(decibels.max())
    return Picture(decibels - peak, _centres(front_end), -RANGE_DB, 0, seconds=frames.shape[2] / FRAME_RATE)


def modulation_map(feature: SpectroTemporalModulation, energies: Tensor) -> Picture:
    """The mean level of `energies` (clips, channels, rates), against its peak."""
    decibels = _decibels(energies).mean(axis=0)
    return _map(feature, decibels - decibels.max(), -RANGE_DB, 0)


def label_maps(feature: SpectroTemporalModulation, energies: Inputs, labels: pd.Series) -> dict[str, Picture]:
    """Each label's mean level less the mean of all labels, on one scale. The levels themselves look alike."""
    clips = {label: energies[torch.tensor((labels == label).to_numpy())] for label in sorted(set(labels))}
    means = {
        label: sum(_decibels(batch).sum(axis=0) for batch in own.batches()) / len(own)
        for label, own in clips.items()
    }
    centre = np.mean(list(means.values()), axis=0)
    reach = max(1.0, float(np.ceil(np.quantile([abs(mean - centre) for mean in means.values()], 0.99))))
    return {label: _map(feature, mean - centre, -reach, reach) for label, mean in means.items()}


def _map(feature: SpectroTemporalModulation, decibels: np.ndarray, low: float, high: float) -> Picture:
    rates = tuple(feature.modulation.rates.tolist())
    return Picture(decibels, _centres(feature.spectrogram), low, high, rates=rates, is_difference=high > 0)


def _centres(front_end: AuditorySpectrogram) -> np.ndarray:
    return front_end.filterbank.centres[1:].numpy(force=True)


def _decibels(energies: Tensor) -> np.ndarray:
    return 10 * np.log10(energies.numpy(force=True).clip(min=FLOOR))
