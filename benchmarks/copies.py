"""Finding copies of a recording: how many are found, what else is linked, and what it costs.

SER_DATA=/corpora python benchmarks/copies.py [clips to copy]
"""

import io
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import numpy as np
import soxr
from harness import corpus_files, cpu_seconds, processor
from scipy.signal import lfilter

from ser import SAMPLE_RATE
from ser.audio.copies import MOST_DIFFERENT, copies_among, difference, find_copies
from ser.audio.fingerprint import FINGERPRINT_BYTES, fingerprint
from ser.audio.recording import Recording

CORPORA = ("berlin", "ravdess", "savee", "emovo", "urdu")
CLOSEST_PAIRS = 8
RANDOM = np.random.default_rng(0)


def coded(wave: np.ndarray, codec: str, container: str, kilobits: int, rate: int = 48_000) -> np.ndarray:
    with av.open(content := io.BytesIO(), "w", format=container) as file:
        stream = file.add_stream(codec, rate=rate, layout="mono", bit_rate=1000 * kilobits)
        samples = soxr.resample(wave, SAMPLE_RATE, rate)[None]
        frame = av.AudioFrame.from_ndarray(samples, format="flt", layout="mono")
        frame.sample_rate = rate
        file.mux(stream.encode(frame) + stream.encode(None))
    with av.open(io.BytesIO(content.getvalue())) as file:
        return soxr.resample(np.hstack([f.to_ndarray()[0] for f in file.decode(audio=0)]), rate, SAMPLE_RATE)


def resampled(wave: np.ndarray, rate: int) -> np.ndarray:
    return soxr.resample(soxr.resample(wave, SAMPLE_RATE, rate), rate, SAMPLE_RATE)


def quieter(wave: np.ndarray, decibels: float) -> np.ndarray:
    """In 16 bits."""
    return np.round(wave * 10 ** (-decibels / 20) * 2**15) / 2**15


def padded(wave: np.ndarray, decibels: float = np.inf) -> np.ndarray:
    """With up to 3 s of room tone on each side, this far below the clip."""
    before, after = RANDOM.integers(1, 3 * SAMPLE_RATE, 2)
    tone = lfilter([1], [1, -0.9], RANDOM.normal(size=before + after))
    tone *= wave.std() / tone.std() * 10 ** (-decibels / 20)
    return np.concatenate([tone[:before], wave, tone[before:]], dtype=np.float32)


def trimmed(wave: np.ndarray, decibels: float) -> np.ndarray:
    power = np.convolve(wave**2, np.ones(320), "same")
    loud = np.flatnonzero(power > power.max() * 10 ** (-decibels / 10))
    return wave[loud[0] : loud[-1] + 1]


def stereo(wave: np.ndarray) -> np.ndarray:
    """The mix of two microphones, 20 cm apart."""
    return Recording((np.stack([wave, 0.6 * np.roll(wave, 9)]), SAMPLE_RATE)).read().wave()


mp3 = partial(coded, codec="libmp3lame", container="mp3")
aac = partial(coded, codec="aac", container="mp4")
opus = partial(coded, codec="libopus", container="ogg")
KINDS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "MP3, 64 kbit/s": partial(mp3, kilobits=64),
    "MP3, 16 kbit/s": partial(mp3, kilobits=16, rate=16_000),
    "AAC, 64 kbit/s": partial(aac, kilobits=64),
    "AAC, 32 kbit/s": partial(aac, kilobits=32),
    "Opus, 32 kbit/s": partial(opus, kilobits=32),
    "Opus, 16 kbit/s": partial(opus, kilobits=16),
    "8 kHz": partial(resampled, rate=8_000),
    "30 dB quieter": partial(quieter, decibels=30),
    "padded with silence": padded,
    "padded with room tone, -20 dB": partial(padded, decibels=20),
    "padded with room tone, -10 dB": partial(padded, decibels=10),
    "trimmed at -25 dB": partial(trimmed, decibels=25),
    "stereo": stereo,
    "padded, quieter, MP3 at 32": lambda wave: mp3(quieter(padded(wave, 25), 12), kilobits=32),
    "trimmed, 8 kHz, AAC at 24": lambda wave: aac(trimmed(wave, 30), kilobits=24, rate=8_000),
}


def middle_second(wave: np.ndarray) -> np.ndarray:
    return wave[max(0, len(wave) - SAMPLE_RATE) // 2 :][:SAMPLE_RATE]


def print_shares_found(waves: list[np.ndarray]) -> None:
    print(f"\n{f'Found, of {len(waves)} copies':<32}{'whole':>8}{'1 s':>8}")
    sets = [(clips, list(map(fingerprint, clips))) for clips in (waves, list(map(middle_second, waves)))]
    for name, copy in KINDS.items():
        found = (copies_among([fingerprint(copy(clip)) for clip in clips], known) for clips, known in sets)
        print(f"  {name:<30}" + "".join(f"{each.mean():8.1%}" for each in found), flush=True)


def print_closest(files: list[Path], prints: np.ndarray) -> None:
    links = find_copies(list(prints)).T.tolist()
    print(f"\n{len(links)} links among {len(files)} clips. The closest pairs (a copy: to {MOST_DIFFERENT}):")
    closest = []
    for one in range(len(files) - 1):
        shares = difference(prints[one], prints[one + 1 :])
        closest.append((shares.min(), one, one + 1 + shares.argmin()))
    for share, one, other in sorted(closest)[:CLOSEST_PAIRS]:
        print(f"  {share:.3f} {files[one].stem} {files[other].stem}", "linked" * ([one, other] in links))


def print_search_cost(count: int) -> None:
    """On random bits, where one in a hundred has a copy with a fifth of them changed."""
    prints, copies = RANDOM.integers(256, size=(count, FINGERPRINT_BYTES), dtype=np.uint8), count // 100
    prints[-copies:] = prints[:copies] ^ np.packbits(RANDOM.random((copies, 8 * FINGERPRINT_BYTES)) < 0.2, 1)
    tracemalloc.start()
    find_copies(list(prints))
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    start = time.process_time()
    links = find_copies(list(prints)).shape[1]
    seconds = time.process_time() - start
    print(f"  {count:>7} clips: {seconds:5.2f} s, {megabytes:3.0f} MB, {links} links for {copies} copies")


def main() -> None:
    files = [path for corpus in CORPORA for path in corpus_files(corpus)]
    waves = [Recording(path).read().wave() for path in files]
    count = int(sys.argv[1]) if sys.argv[1:] else 300
    sample = [waves[index] for index in np.linspace(0, len(waves), count, endpoint=False, dtype=int)]
    cost = cpu_seconds(lambda: list(map(fingerprint, sample))) * SAMPLE_RATE / sum(map(len, sample))
    print(f"{processor()}, one core: fingerprints take {1000 * cost:.2f} ms per s")
    print_shares_found(sample)
    print_closest(files, np.stack(list(map(fingerprint, waves))))
    print("\nThe search:")
    for clips in (500, 2_000, 20_000, 200_000):
        print_search_cost(clips)


if __name__ == "__main__":
    main()
