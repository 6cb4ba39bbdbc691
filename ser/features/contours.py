"""How pitch, level, periodicity and spectral shape are distributed, move, and move together."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ser.features import time_course
from ser.features.batches import Lengths
from ser.features.cepstra import FrameMFCC
from ser.features.tracks import EnergyTrack, PitchTrack
from ser.frames import Frames, length_mask
from ser.parts import Feature
from ser.support.settings import Count, NonNegative, Positive, Size

FRAME_MS, HOP_MS = 30, 1000 / time_course.FRAME_RATE
SHARES = (0.05, 0.25, 0.5, 0.75, 0.95)
SLOPE_FRAMES = 3
PAUSE_DB = 25  # below the loudest frame

# Pitch is in semitones and level in dB. These give the other tracks a like spread, so that all share floors.
PERIODICITY_SCALE, CEPSTRUM_SCALE = 20.0, 0.2
RESOLUTION = 0.1  # a spread below this counts as none
LEAST_STEP = 0.01


def distribution(values: Tensor, chosen: Tensor) -> Tensor:
    """(clips, frames, width) -> (clips, 7, width): the mean, the log of the deviation, and five quantiles."""
    mean = time_course.mean(values, chosen)
    variance = time_course.mean((values - mean[:, None]).square(), chosen)
    moments = torch.stack([mean, (variance + RESOLUTION**2).log() / 2], dim=1)
    return torch.cat([moments, time_course.quantiles(values, chosen, SHARES)], dim=1)


def correlations(values: Tensor, chosen: Tensor) -> Tensor:
    """(clips, frames, width) -> (clips, pairs of columns). A steady column correlates with none."""
    centred = time_course.centre(values, chosen)
    covariance = centred.mT @ centred / chosen.sum(dim=1).clamp_min(1)[:, None, None]
    deviations = (covariance.diagonal(dim1=1, dim2=2) + RESOLUTION**2).sqrt()
    width = values.shape[2]
    first, second = torch.triu_indices(width, width, offset=1, device=values.device)
    return covariance[:, first, second] / (deviations[:, first] * deviations[:, second])


def changes(values: Tensor, chosen: Tensor, frames: int) -> tuple[Tensor, Tensor]:
    """Each frame less the one `frames` before it, and where both are chosen."""
    return values - values.roll(frames, dims=1), chosen & pad(chosen, (frames, 0))[:, :-frames]


def timing(level: Tensor, voiced: Tensor, own: Tensor) -> Tensor:
    """(clips, frames) each -> (clips, 4): voiced share, voiced runs a frame, their log length, pauses."""
    frames, voiced_frames = own.sum(dim=1), voiced.sum(dim=1)
    runs = voiced_frames - (voiced[:, 1:] & voiced[:, :-1]).sum(dim=1)
    loudest = level.where(own, -torch.inf).amax(dim=1, keepdim=True)
    pauses = (own & (level < loudest - PAUSE_DB)).sum(dim=1)
    run_length = ((voiced_frames + 1) / (runs + 1)).log()
    return torch.stack([voiced_frames / frames, runs / frames, run_length, pauses / frames], dim=1).to(level)


class Contours(Feature, kind="contours"):
    """Statistics of pitch, level, periodicity and the first `coefficients` MFCCs after c0.

    Each has its distribution, that of its steps, its energy at `rates` Hz, `trends` cosine coefficients
    over the clip, and its correlations with the others and their slopes.
    """

    def __init__(
        self,
        floor_hz: Positive = 60,
        ceiling_hz: Positive = 600,
        context_ms: NonNegative = 100,
        coefficients: Count = 3,
        rates: tuple[Positive, ...] = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0),
        trends: Size = 6,
    ) -> None:
        super().__init__()
        self.pitch = PitchTrack(FRAME_MS, HOP_MS, floor_hz, ceiling_hz, context_ms=context_ms)
        self.level = EnergyTrack(FRAME_MS, HOP_MS)
        self.cepstra = FrameMFCC(FRAME_MS, HOP_MS, coefficients, c0=False)
        self.rhythm, self.trends = time_course.RateFilters(rates), trends

    def tracks(self, waves: Tensor, lengths: Lengths = None) -> tuple[Tensor, Tensor, Tensor]:
        """(clips, samples) -> tracks (clips, frames, 3 + coefficients), and the voiced and the own frames.

        Pitch is in semitones above the floor, and is bridged across unvoiced frames.
        """
        tracker = self.pitch.tracker
        pitch, periodicity = tracker.with_periodicity(waves, lengths)
        columns = [
            pitch.values,
            self.level(waves, lengths).values,
            periodicity * PERIODICITY_SCALE,
            self.cepstra(waves, lengths).values * CEPSTRUM_SCALE,
        ]
        tracks = Frames(torch.cat(columns, dim=1), pitch.lengths).padded()
        voiced = tracks[..., 0] > 0
        semitones = time_course.bridge(12 * (tracks[..., :1] / tracker.floor_hz).clamp_min(1).log2(), voiced)
        own = length_mask(pitch.lengths, tracks.shape[1])
        return torch.cat([semitones, tracks[..., 1:]], dim=2), voiced, own

    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        """(clips, samples) -> (clips, width)."""
        tracks, voiced, own = self.tracks(waves, lengths)
        steps, voiced_steps = changes(tracks, voiced, 1)
        _, own_steps = changes(tracks, own, 1)
        slopes, sloped = changes(tracks, own, SLOPE_FRAMES)
        rhythm, beats = self.rhythm(tracks, own)
        # Steps are compressed, so that an octave error or a plosive does not outweigh the rest.
        signed, sizes = steps.asinh(), (steps.abs() + LEAST_STEP).log()
        of_voiced, of_all, of_voiced_steps, of_all_steps, of_sizes = distribution(
            torch.cat([tracks, tracks, signed, signed, sizes]),
            torch.cat([voiced, own, voiced_steps, own_steps, voiced_steps]),
        ).chunk(5)
        blocks = [
            of_voiced,
            of_all[..., 1:],
            # Less their means, the quantiles of pitch and level no longer tell who is speaking.
            of_voiced[:, 2:, :2] - of_voiced[:, :1, :2],
            of_voiced_steps,
            of_all_steps[..., 1:],
            of_sizes,
            (time_course.mean(rhythm.square().sum(dim=2).flatten(2), beats) + LEAST_STEP**2).log(),
            time_course.trends(tracks, own, self.trends),
            correlations(torch.cat([tracks, slopes], dim=2), sloped),
            timing(tracks[..., 1], voiced, own),
        ]
        return torch.cat([block.flatten(1) for block in blocks], dim=1)
