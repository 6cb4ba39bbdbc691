"""Distortions of one waveform, for augmenting training clips and for testing under worse conditions."""

import io
import math
from typing import Any, Literal

import numpy as np
import soxr
import torch
from scipy import fft
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ser import SAMPLE_RATE
from ser.audio.voice import change_voice
from ser.errors import UserError
from ser.parts import Part
from ser.support.settings import Fraction, Positive, Seed

TELEPHONE_RATE = 8_000
LONGEST_PAUSE = 30  # seconds
LOWEST_NOISE = 50  # Hz: coloured noise is flat below this, or its power would all be inaudible


class Distortion(Part):
    """Its draws follow from the clip's content and `seed`, so a distorted copy can be cached."""

    def __init__(self, seed: Seed = 0) -> None:
        super().__init__()
        self.seed = seed

    def of_clip(self, wave: Tensor, content: str, draw: int = 0) -> Tensor:
        """Each `draw` gives another copy."""
        return self(wave, torch.Generator().manual_seed((int(content[:8], 16) ^ self.seed) + draw))

    def forward(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        """(samples,) at 16 kHz on the CPU -> (samples,), not always as many."""
        raise NotImplementedError


def _uniform(bounds: tuple[float, float], generator: torch.Generator) -> float:
    return bounds[0] + (bounds[1] - bounds[0]) * torch.rand((), generator=generator).item()


def _resample(wave: Tensor, source: float, target: float) -> Tensor:
    resampled = torch.from_numpy(soxr.resample(wave.numpy(), source, target))
    return resampled if len(resampled) else wave


def _coloured(samples: int, slope: float, generator: torch.Generator, ripple: float = 0) -> Tensor:
    """Noise whose amplitude falls as the frequency to the power of `slope`: 0 is white, and 1 brown."""
    size = 2 ** math.ceil(math.log2(samples + 1))
    colour = torch.fft.rfftfreq(size, 1 / SAMPLE_RATE).clamp_min(LOWEST_NOISE) ** -slope
    if ripple:
        colour *= _wavy(len(colour), 16, ripple, generator)
    return _filtered(torch.randn(size, generator=generator), colour.numpy(), size)[:samples]


def _filtered(wave: Tensor, gains: np.ndarray, size: int) -> Tensor:
    """By a transform of `size`. torch's would plan it anew at each call, which takes most of the time."""
    return torch.from_numpy(fft.irfft(fft.rfft(wave.numpy(), size) * gains, size))


def _wavy(points: int, knots: int, decibels: float, generator: torch.Generator) -> Tensor:
    """(points,) gains: straight lines in dB between random `knots`, whose deviation is `decibels`."""
    heights = decibels * torch.randn(1, 1, knots, generator=generator)
    return 10 ** (interpolate(heights, points, mode="linear", align_corners=True)[0, 0] / 20)


def _add(wave: Tensor, noise: Tensor, decibels: float) -> Tensor:
    from torchaudio.functional import add_noise

    return add_noise(wave, noise, torch.tensor(decibels))


class Noise(Distortion, kind="noise"):
    """Steady noise at a signal-to-noise ratio within `decibels`. Of `colours`, 0 is white and 1 brown."""

    def __init__(
        self,
        decibels: tuple[float, float] = (10, 25),
        seed: Seed = 0,
        colours: tuple[Fraction, Fraction] = (0, 1),
    ) -> None:
        super().__init__(seed)
        self.decibels, self.colours = decibels, colours

    def forward(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        noise = _coloured(len(wave), _uniform(self.colours, generator), generator)
        return _add(wave, noise, _uniform(self.decibels, generator))


class Background(Distortion, kind="background"):
    """Noise of a random spectrum that swells and fades, at a signal-to-noise ratio within `decibels`."""

    def __init__(self, decibels: tuple[float, float] = (10, 10), seed: Seed = 0) -> None:
        super().__init__(seed)
        self.decibels = decibels

    def forward(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        noise = _coloured(len(wave), _uniform((0, 1), generator), generator, ripple=6)
        changes = 2 + int(len(wave) / SAMPLE_RATE * 2 ** _uniform((0, 6), generator))
        noise *= _wavy(len(wave), changes, _uniform((0, 6), generator), generator)
        return _add(wave, noise, _uniform(self.decibels, generator))


class Speed(Distortion, kind="speed"):
    """Played faster or slower by a factor within `factors`, which moves pitch and formants too."""

    def __init__(self, factors: tuple[Positive, Positive] = (0.9, 1.1), seed: Seed = 0) -> None:
        super().__init__(seed)
        if not 0.5 <= min(factors) <= max(factors) <= 2:
            raise UserError("factors must lie between 0.5 and 2.")
        self.factors = factors

    def forward(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        return _resample(wave, SAMPLE_RATE * _uniform(self.factors, generator), SAMPLE_RATE)


class Voice(Distortion, kind="voice"):
    """Another speaker: the pitch times one of `pitches`, and the formants times one of `formants`."""

    def __init__(
        self,
        pitches: tuple[Positive, Positive] = (0.75, 1.33),
        formants: tuple[Positive, Positive] = (0.87, 1.15),
        seed: Seed = 0,
    ) -> None:
        super().__init__(seed)
        if not 0.5 <= min(*pitches, *formants) <= max(*pitches, *formants) <= 2:
            raise UserError("pitches and formants must lie between 0.5 and 2.")
        self.pitches, self.formants = pitches, formants

    def forward(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        pitch, formants = (
            math.exp(_uniform((math.log(low), math.log(high)), generator))
            for low, high in (self.pitches, self.formants)
        )
        return change_voice(wave, pitch, formants)


class Reverberation(Distortion, kind="reverb"):
    """A room whose echo falls by 60 dB within `seconds`, and lies `decibels` under the direct sound."""

    def __init__(
        self,
        seconds: tuple[Positive, Positive] = (0.2, 0.7),
        decibels: tuple[float, float] = (0, 12),
        seed: Seed = 0,
    ) -> None:
        super().__init__(seed)
        self.seconds, self.decibels = seconds, decibels

    def forward(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        taps = math.ceil(_uniform(self.seconds, generator) * SAMPLE_RATE)
        echo = torch.randn(taps, generator=generator) * torch.logspace(0, -3, taps)
        echo *= 10 ** (-_uniform(self.decibels, generator) / 20) / echo.norm()
        response = torch.cat([echo.new_ones(1), echo])
        size = fft.next_fast_len(len(wave) + taps, real=True)
        return _filtered(wave, fft.rfft((response / response.norm()).numpy(), size), size)[: len(wave)]


class Telephone(Distortion, kind="telephone"):
    """A landline: 300 to 3,400 Hz, at 8 kHz in 8-bit µ-law."""

    def forward(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        from torchaudio import functional

        peak = wave.abs().max().clamp_min(1e-9)
        line = _resample(wave / (2 * peak), SAMPLE_RATE, TELEPHONE_RATE)  # with room, as the filters clip
        for _ in range(2):
            line = functional.highpass_biquad(line, TELEPHONE_RATE, 300)
            line = functional.lowpass_biquad(line, TELEPHONE_RATE, 3_400)
        line = functional.mu_law_decoding(functional.mu_law_encoding(line, 256), 256)
        return _resample(line, TELEPHONE_RATE, SAMPLE_RATE) * (2 * peak)


class NarrowBand(Distortion, kind="narrow_band"):
    """Recorded at a sample rate within `rates`."""

    def __init__(self, rates: tuple[Positive, Positive] = (7_000, 14_000), seed: Seed = 0) -> None:
        super().__init__(seed)
        if not 2_000 <= min(rates) <= max(rates) <= SAMPLE_RATE:
            raise UserError(f"rates must lie between 2000 and {SAMPLE_RATE} Hz.")
        self.rates = rates

    def forward(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        rate = round(_uniform(self.rates, generator), -2)  # a simple ratio is faster
        return _resample(_resample(wave, SAMPLE_RATE, rate), rate, SAMPLE_RATE)


class Pauses(Distortion, kind="pauses"):
    """Within `seconds` of room tone before and after the clip, at a level within `decibels` under it."""

    def __init__(
        self,
        seconds: tuple[Positive, Positive] = (2, 2),
        decibels: tuple[float, float] = (35, 35),
        seed: Seed = 0,
    ) -> None:
        super().__init__(seed)
        if max(seconds) > LONGEST_PAUSE:
            raise UserError(f"seconds must be at most {LONGEST_PAUSE}.")
        self.seconds, self.decibels = seconds, decibels

    def forward(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        sizes = [math.ceil(_uniform(self.seconds, generator) * SAMPLE_RATE) for _ in range(2)]
        tone = _coloured(sum(sizes), 0.5, generator)
        tone *= wave.std(correction=0) / tone.std() * 10 ** (-_uniform(self.decibels, generator) / 20)
        before, after = tone.split(sizes)
        return torch.cat([before, wave, after])


class MP3(Distortion, kind="mp3"):
    """Encoded at so many `kilobits` a second."""

    def __init__(self, kilobits: Literal[8, 16, 24, 32, 48, 64] = 16, seed: Seed = 0) -> None:
        super().__init__(seed)
        self.kilobits = kilobits

    def forward(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        import av

        with av.open(file := io.BytesIO(), "w", format="mp3") as container:
            stream: Any = container.add_stream("libmp3lame", rate=SAMPLE_RATE, layout="mono")
            stream.codec_context.bit_rate = 1000 * self.kilobits
            frame = av.AudioFrame.from_ndarray(wave[None].contiguous().numpy(), format="flt", layout="mono")
            frame.sample_rate, frame.pts = SAMPLE_RATE, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
        file.seek(0)
        with av.open(file, "r") as encoded:
            return torch.cat([torch.from_numpy(each.to_ndarray()[0]) for each in encoded.decode(audio=0)])


class Mixed(Distortion, kind="mixed"):
    """Each of `steps` in turn, with its own one of `chances`, and at least one."""

    def __init__(self, steps: list[Distortion], chances: list[Fraction], seed: Seed = 0) -> None:
        super().__init__(seed)
        if len(steps) != len(chances) or sum(chances) < 0.01:
            raise UserError(f"chances needs a value for each of the {len(steps)} steps, and not all zero.")
        self.steps, self.chances = nn.ModuleList(steps), chances

    def forward(self, wave: Tensor, generator: torch.Generator) -> Tensor:
        drawn: list[nn.Module] = []
        while not drawn:
            drawn = [
                s for s, p in zip(self.steps, self.chances, strict=True) if _uniform((0, 1), generator) < p
            ]
        for step in drawn:
            wave = step(wave, generator)
        return wave
