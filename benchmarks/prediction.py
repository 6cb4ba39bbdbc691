"""Speed and memory of applying a `stm_wide` model, on Berlin's speech and all cores."""

import statistics
import sys
import tempfile
import timeit
from itertools import cycle, islice
from pathlib import Path

import soundfile
import soxr
from commands import cold_run, measure, ser
from harness import corpus_files, processor, real_clips

from ser import SAMPLE_RATE, load

HOUR, RATE = 3600, 48_000


def write_hour(path: Path) -> None:
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for source in cycle(corpus_files()):
            wave = soxr.resample(soundfile.read(source)[0], SAMPLE_RATE, RATE)
            file.write(0.9 * wave[: HOUR * RATE - file.frames])
            if file.frames == HOUR * RATE:
                return


def main(folder: Path) -> None:
    print(processor())
    cold_run(folder, "method=stm_wide")  # the cost of a model does not depend on what it was trained on
    model = folder / "model.safetensors"

    write_hour(folder / "hour.wav")
    cost = ser("predict", model, folder / "hour.wav", "--timeline")
    print(
        f"an hour at 48 kHz as a timeline: {HOUR / cost.seconds:.0f} times real time, {cost.gigabytes:.2f} GB"
    )

    for count in (100, 10_000):
        (clips := folder / str(count)).mkdir()
        for number, source in enumerate(islice(cycle(corpus_files()), count)):
            (clips / f"{number}{source.suffix}").symlink_to(source.resolve())
        cost = ser("predict", model, clips)
        print(f"{count} files: {cost.seconds:.1f} s, {cost.gigabytes:.2f} GB")

    loaded, times = load(model), []
    for number, clip in enumerate(real_clips(41, 3)):
        soundfile.write(path := folder / f"clip{number}.wav", clip, SAMPLE_RATE)
        times.append(timeit.timeit(lambda path=path: loaded.predict(path), number=1))
    print(f"a 3 s file, once loaded: {1000 * statistics.median(times):.1f} ms (median)")

    torch_alone = min(measure([sys.executable, "-c", "import torch"]).seconds for _ in range(5))
    one_call = min(ser("predict", model, path).seconds for _ in range(5))
    print(f"one ser predict call: {one_call:.2f} s, {one_call - torch_alone:.2f} s more than importing torch")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
