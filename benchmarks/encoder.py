"""`best` from files to labels, beside other ways to run its encoder: `python benchmarks/encoder.py MODEL`.

MODEL is a run's model of method=best. All run on the same files, with their weights loaded, and are timed by
the CPU time of one core.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from harness import corpus_files, peer_python, processor, run_peer, use_one_core
from torch.nn.functional import gelu

import ser
from ser.features.encoder import PretrainedEncoder

FILES = 12
CTRANSLATE2 = """
import sys, time, numpy, ctranslate2
model = ctranslate2.models.Whisper(f"{sys.argv[1]}/model", compute_type="int8", intra_threads=1)
arrays = list(numpy.load(f"{sys.argv[1]}/clips.npz").values())
clips = list(map(ctranslate2.StorageView.from_array, arrays))
model.encode(clips[0])
start = time.process_time()
list(map(model.encode, clips))
print(time.process_time() - start)
"""


def seconds_of(work: Callable[[Path], object], files: list[Path]) -> float:
    work(files[0])
    start = time.process_time()
    list(map(work, files))
    return time.process_time() - start


def peers(files: list[Path], name: str, revision: str, depth: int) -> dict[str, float]:
    """Each on a clip's own length."""
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(name, revision=revision)
    encoder = transformers.WhisperModel.from_pretrained(name, revision=revision, dtype="float32").encoder

    def spectrogram(path: Path) -> np.ndarray:
        return extractor(
            soundfile.read(path)[0], sampling_rate=ser.SAMPLE_RATE, padding="longest"
        ).input_features

    @torch.no_grad()
    def encode(path: Path, layers: int) -> None:
        states = gelu(encoder.conv2(gelu(encoder.conv1(torch.tensor(spectrogram(path)))))).mT
        states = states + encoder.embed_positions.weight[: states.shape[1]]
        for layer in encoder.layers[:layers]:
            states = layer(states, None)

    found = {
        f"transformers, float32, {layers} layers": seconds_of(partial(encode, layers=layers), files)
        for layers in (len(encoder.layers), depth)
    }
    python = peer_python("ctranslate2", ["ctranslate2", "numpy"])
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/clips.npz", *(np.ascontiguousarray(spectrogram(path)) for path in files))
        # Its converter needs torch and transformers, so it runs here.
        sys.path.append(str(next(python.parents[1].glob("lib/*/site-packages"))))
        from ctranslate2.converters import TransformersConverter

        TransformersConverter(name, revision=revision).convert(f"{folder}/model", quantization="int8")
        seconds = run_peer(python, CTRANSLATE2, folder)
    return found | {f"CTranslate2, int8, {len(encoder.layers)} layers, from spectrograms": seconds}


def main() -> None:
    use_one_core()
    transformers.logging.disable_progress_bar()
    files = (files := corpus_files())[:: len(files) // FILES][:FILES]
    audio, model = sum(soundfile.info(file).duration for file in files), ser.load(sys.argv[1])
    (feature,) = (each for each in model.pipeline.modules() if isinstance(each, PretrainedEncoder))
    print(f"{processor()}, one core; {FILES} Berlin files, {audio:.0f} s")
    ours = seconds_of(model.predict, files)
    print(f"ser, {feature.precision_on(model.device)}: {audio / ours:.2f} times real time", flush=True)
    for name, seconds in peers(
        files, feature.checkpoint.name, feature.checkpoint.revision, feature.layers[-1]
    ).items():
        print(f"{name}: {audio / seconds:.2f} times real time; ser is {seconds / ours:.2f} times as fast")


if __name__ == "__main__":
    main()
