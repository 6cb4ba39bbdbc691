"""The encoder against the stock transformers call, and a saved model against real time.

Run it from the repository's root: `python benchmarks/encoder.py [model.safetensors]`.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import soundfile
import torch
import transformers
from harness import corpus_files, cpu_seconds, processor, real_clips

import ser
from ser.features.encoder import PretrainedEncoder, has_bfloat16

ENCODER = "openai/whisper-small"
CLIPS, SECONDS = 3, 3  # few, since the stock call takes seconds for each
FILES, CORES = 30, 2
PRECISIONS = ["float32", "bfloat16"] if has_bfloat16(torch.device("cpu")) else ["float32"]


@torch.no_grad()
def stock_call(extractor: Callable, model: Any, clips: np.ndarray) -> tuple[torch.Tensor, ...]:
    spectrograms = extractor(list(clips), sampling_rate=ser.SAMPLE_RATE, return_tensors="pt").input_features
    return model(spectrograms.to(model.dtype), output_hidden_states=True).hidden_states


def against_transformers() -> None:
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    clips = real_clips(CLIPS, SECONDS)
    waves = torch.from_numpy(clips)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(ENCODER)
    print(f"{ENCODER}, all layers, {CLIPS} Berlin clips of {SECONDS} s; ms of one core per second of audio")
    ours, stock = {}, {}
    for precision in PRECISIONS:
        feature = PretrainedEncoder(ENCODER, trim=None, precision=precision)
        model = transformers.WhisperModel.from_pretrained(ENCODER, dtype=precision).encoder
        ours[precision] = cpu_seconds(partial(feature, waves))
        stock[precision] = cpu_seconds(partial(stock_call, extractor, model, clips), repeats=1)
        theirs, own = (1000 * seconds[precision] / (CLIPS * SECONDS) for seconds in (stock, ours))
        apart = (feature(waves)[:1] - feature(waves[:1])).abs().max()
        print(
            f"{precision:<9} transformers {theirs:6.0f}   ser {own:4.0f}: {theirs / own:4.1f} times as fast;",
            f"a clip alone and in a batch differ by {apart:g}",
        )
    print(f"With each side's defaults, {stock['float32'] / ours[PRECISIONS[-1]]:.1f} times as fast.")


def against_real_time(path: str) -> None:
    torch.set_num_threads(CORES)
    files = corpus_files()
    files = files[:: len(files) // FILES][:FILES]
    audio = sum(soundfile.info(file).duration for file in files)
    model, answers = ser.load(path), []
    print(f"method={model.info['method']} on {FILES} Berlin files ({audio:.0f} s) and {CORES} threads")
    for precision in PRECISIONS:
        for module in model.pipeline.modules():
            if isinstance(module, PretrainedEncoder):
                module.precision = precision
        model.predict(files[0])  # loads the weights
        wall, cpu = time.perf_counter(), time.process_time()
        answers.append(model.predict(files).filter(like="p_").to_numpy())
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(
            f"{precision:<9} {audio / wall:.1f} times real time, with {cpu / wall:.2f} cores at work; "
            f"{1000 * cpu / audio:.0f} ms of one core per second of audio"
        )
    if len(answers) == 2:
        changed = (answers[0].argmax(axis=1) != answers[1].argmax(axis=1)).sum()
        gaps = np.abs(answers[0] - answers[1]).max(axis=1)
        print(
            f"Between the two, {changed} labels change; "
            f"a file's probabilities move by {np.median(gaps):.4f} (median) and {gaps.max():.4f} at most."
        )


if __name__ == "__main__":
    print(processor())
    against_transformers()
    for argument in sys.argv[1:]:
        against_real_time(argument)
