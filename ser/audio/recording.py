"""A file or an array to mono 16 kHz, or a named reason why not."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from ser import SAMPLE_RATE
from ser.audio.channels import mix
from ser.audio.decoding import BLOCK_FRAMES, Block, decode, decode_stream
from ser.audio.listening import has_sound
from ser.audio.live import LiveStream
from ser.errors import BadAudio

LONGEST_CLIP_SECONDS = 120
LOWEST_RATE, HIGHEST_RATE = 4_000, 768_000
MOST_CHANNELS = 256
SILENCE = 1e-4  # peak to peak: three steps of 16-bit audio, so dither counts as silence
IDLE_LINE = 2e-3  # peak to peak: what telephone codecs make of silence
GSM_BLOCK = 320  # samples: libsndfile may end a GSM WAV with one of junk, so the end cannot break a silence
END_SLACK_SECONDS = 0.1  # annotation tools round a file's end up


class TooLong(BadAudio):
    def __init__(self) -> None:
        super().__init__(
            f"is over {LONGEST_CLIP_SECONDS} s: cut it up with a manifest's start and end columns"
        )


@dataclass(frozen=True)
class Sound:
    """Mono float32 samples at their own rate."""

    samples: np.ndarray
    rate: int
    aligned: bool = False  # a channel of opposite polarity was inverted

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    @property
    def content(self) -> str:
        """A digest that is the same in any lossless container."""
        digest = hashlib.sha256(f"{self.rate}:".encode())
        digest.update(self.samples.data)
        return digest.hexdigest()[:32]

    def wave(self) -> np.ndarray:
        """(samples,) at 16 kHz."""
        if self.rate == SAMPLE_RATE:
            return self.samples
        wave = soxr.resample(self.samples, self.rate, SAMPLE_RATE)
        return wave if len(wave) else self.samples[:1]


@dataclass(frozen=True, eq=False)
class Recording:
    """A file, a stream or an (array, rate) pair; or one channel, or from `start` to `end` seconds."""

    source: Path | LiveStream | tuple[Any, int]
    channel: int | None = None
    start: float | None = None
    end: float | None = None

    @property
    def is_live(self) -> bool:
        return isinstance(self.source, LiveStream)

    def read(self, align: bool = True) -> Sound:
        """The whole recording, which must be short enough to be one clip, and not silent."""
        pieces: list[tuple[np.ndarray, bool]] = []
        for block, rate in self._blocks():
            pieces.append(mix(block, align))
            if sum(len(samples) for samples, _ in pieces) > LONGEST_CLIP_SECONDS * rate:
                raise TooLong
        mixed, inverted = zip(*pieces, strict=True)
        sound = Sound(np.concatenate(mixed), rate, any(inverted))
        has_body = len(sound.samples) > 4 * GSM_BLOCK
        swing = np.ptp(sound.samples[:-GSM_BLOCK] if has_body else sound.samples)
        if swing < SILENCE or (swing < IDLE_LINE and not has_sound(sound.wave())):
            raise BadAudio("is silent")
        return sound

    def stream(self, mixed: bool = True) -> Iterator[np.ndarray]:
        """A recording of any length at 16 kHz, as consecutive arrays: (samples,) or (samples, channels)."""
        resampler = None
        for block, rate in self._blocks():
            samples = mix(block)[0] if mixed else np.ascontiguousarray(block)
            resampler = resampler or soxr.ResampleStream(rate, SAMPLE_RATE, 1 if mixed else block.shape[1])
            yield resampler.resample_chunk(samples)
        assert resampler is not None
        yield resampler.resample_chunk(samples[:0], last=True)

    def _blocks(self) -> Iterator[tuple[np.ndarray, int]]:
        """The wanted (frames, channels), and their rate."""
        start = self.start or 0
        reached, found = 0.0, False
        for block, rate, position in self._decoded():
            if not LOWEST_RATE <= rate <= HIGHEST_RATE:
                raise BadAudio(f"has a sample rate of {rate} Hz, outside {LOWEST_RATE} to {HIGHEST_RATE}")
            reached = (position + len(block)) / rate
            last = None if self.end is None else max(0, round(self.end * rate) - position)
            part = block[max(0, round(start * rate) - position) : last]
            if len(part):
                found = True
                yield self._channels(part), rate
            if self.end is not None and reached >= self.end:
                break
        if not found:
            raise BadAudio(f"has no audio from {start:g} s" if start else "is empty")
        if self.end is not None and self.end > reached + END_SLACK_SECONDS:
            raise BadAudio(f"ends at {reached:.2f} s, before the segment does (times are in seconds)")

    def _decoded(self) -> Iterator[Block]:
        if isinstance(self.source, LiveStream):
            return decode_stream(self.source)
        if isinstance(self.source, Path):
            return decode(self.source, self.start or 0, self.end)
        return _from_array(*self.source)

    def _channels(self, block: np.ndarray) -> np.ndarray:
        if self.channel is not None:
            if self.channel >= block.shape[1]:
                raise BadAudio(f"has no channel {self.channel}: it has {block.shape[1]}, counted from 0")
            block = block[:, self.channel, None]
        if not np.isfinite(block).all():
            raise BadAudio("holds samples that are not finite")
        return block


def _from_array(array: Any, rate: int) -> Iterator[Block]:
    """Takes (samples,), (samples, channels) or (channels, samples); integers are full-scale PCM."""
    if hasattr(array, "detach"):  # a tensor, perhaps of a type that numpy lacks
        array = (array.float() if array.is_floating_point() else array).detach().cpu()
    samples = np.asarray(array)
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
        raise BadAudio(f"must hold numbers in one or two dimensions, not {samples.dtype} {samples.shape}")
    if samples.size == 0:
        return
    samples = samples.reshape(len(samples), -1)
    samples = samples.T if samples.shape[0] < samples.shape[1] else samples
    if samples.shape[1] > MOST_CHANNELS:
        raise BadAudio(f"has {samples.shape[1]} channels: give each clip as an (array, rate) of its own")
    scale = 1 if samples.dtype.kind == "f" else 2 ** (8 * min(samples.itemsize, 4) - 1)
    if samples.dtype == np.int64 and np.abs(samples).max() <= 2**15:
        scale = 2**15  # 16-bit samples that came as a list
    zero = scale if samples.dtype.kind == "u" else 0
    for position in range(0, len(samples), BLOCK_FRAMES):
        block = samples[position : position + BLOCK_FRAMES].astype(np.float32)
        yield (block - zero) / np.float32(scale), int(rate), position
