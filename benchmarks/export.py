"""Exported models, run without torch, beside `ser predict`: `python benchmarks/export.py MODEL…`.

A model may be given as NAME=MODEL. It writes the table of docs/export.md, and needs RAVDESS in SER_DATA.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import commands
import numpy as np
import soundfile
from harness import corpus_files, peer_python, processor, run_peer
from tables import fill, markdown

import ser

CLIPS, ROUNDS = 300, 5
ALONE = """
import json, sys, onnxruntime, soundfile
session = onnxruntime.InferenceSession(sys.argv[1])
labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
waves = (soundfile.read(path, dtype="float32")[0][None] for path in sys.argv[2:])
print(json.dumps([labels[session.run(None, {"wave": wave})[0].argmax()] for wave in waves]))
"""


def write_clips(folder: Path) -> list[Path]:
    """Of 1 to 20 s, evenly on a logarithmic scale. A long one joins an actor's takes."""
    files, random, paths = corpus_files("ravdess"), np.random.default_rng(0), []
    for number, seconds in enumerate(np.geomspace(1, 20, CLIPS)):
        first = random.integers(len(files) - 8)
        wave = np.concatenate([soundfile.read(path)[0] for path in files[first : first + 8]])
        paths.append(folder / f"{number}.wav")
        soundfile.write(
            paths[-1], wave[ser.SAMPLE_RATE :][: round(seconds * ser.SAMPLE_RATE)], ser.SAMPLE_RATE
        )
    return paths


def row(title: str, name: str, python: Path, clips: list[Path]) -> list[str]:
    model, exported = ser.load(name), clips[0].with_name("model.onnx")
    model.export(exported)
    same = np.mean(
        model.predict(clips, any_sound=True)["prediction"] == run_peer(python, ALONE, exported, *clips)
    )
    clip = min(clips, key=lambda path: abs(soundfile.info(path).duration - 3))
    pairs = [
        (
            commands.measure([python, "-c", ALONE, exported, clip]).seconds,
            commands.ser("predict", name, clip).seconds,
        )
        for _ in range(ROUNDS)
    ]
    alone, whole = map(median, zip(*pairs, strict=True))
    size = f"{exported.stat().st_size / 1e6:.0f} MB"
    return [f"`{title}`", size, f"{same:.1%}", f"{alone:.2f} s", f"{whole:.2f} s", f"{whole / alone:.1f}"]


if __name__ == "__main__":
    runtime = peer_python("onnxruntime", ["onnxruntime", "numpy", "soundfile"])
    megabytes = sum(path.lstat().st_size for path in runtime.parents[1].rglob("*")) / 1e6
    print(f"{processor()}; the environment has {megabytes:.0f} MB")
    with tempfile.TemporaryDirectory() as temporary:
        written = write_clips(Path(temporary))
        rows = [
            row(each.partition("=")[0], each.rpartition("=")[2], runtime, written) for each in sys.argv[1:]
        ]
    fill(
        "export.md",
        "export",
        markdown(["model", "file", "same label", "one clip", "`ser predict`", "ratio"], rows),
    )
