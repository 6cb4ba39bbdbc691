"""What the benchmarks share: real clips, one core, CPU time, and peers in environments of their own."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import soundfile
import torch

from ser import SAMPLE_RATE

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
OLDER_PYTHON = "python3.12"  # for peers whose libraries have no build for ours


def processor() -> str:
    """The processor's name and its widest vector instructions."""
    name = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        rows = (line.partition(":") for line in cpuinfo.read_text().splitlines())
        fields = {key.strip(): value.strip() for key, _, value in rows}
        if "model name" in fields:
            name = f"{fields['model name']}, family {fields.get('cpu family')} model {fields.get('model')}"
    return f"{name} ({torch.backends.cpu.get_cpu_capability()})"


def use_one_core() -> None:
    """Hold torch, and every process started from here on, to one thread."""
    os.environ.update(ONE_THREAD)
    torch.set_num_threads(1)


def corpus_files(corpus: str = "berlin") -> list[Path]:
    """A corpus's audio files below SER_DATA, sorted."""
    root = Path(os.environ.get("SER_DATA", platformdirs.user_data_dir("ser"))) / corpus
    files = sorted(path for path in root.rglob("[!.]*") if path.suffix.lower() in (".wav", ".flac"))
    if not files:
        sys.exit(f"There is no audio in {root}. Set SER_DATA to the folder that holds {corpus}/.")
    return files


def all_speech() -> np.ndarray:
    """(samples,) float32: all of Berlin, end to end."""
    return np.concatenate([soundfile.read(path, dtype="float32")[0] for path in corpus_files()])


def real_clips(count: int, seconds: float) -> np.ndarray:
    """(count, samples) float32 Berlin speech from across the corpus. A long clip joins several files."""
    files, samples = corpus_files(), round(seconds * SAMPLE_RATE)
    clips = []
    for index in np.linspace(0, len(files), count, endpoint=False, dtype=int):
        clip = np.empty(0, np.float32)
        while len(clip) < samples:
            clip = np.append(clip, soundfile.read(files[index % len(files)], dtype="float32")[0])
            index += 1
        clips.append(clip[:samples])
    return np.stack(clips)


def cpu_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The least CPU time of `repeats` calls, after one that warms caches and compiles."""
    work()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def peer_python(name: str, requirements: Sequence[str], base: str = sys.executable) -> Path:
    """The interpreter of a peer's own environment, made from `base` in the user's cache on first use."""
    folder = platformdirs.user_cache_path("ser-benchmarks") / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    receipt, wanted = folder / "requirements.txt", "\n".join(requirements)
    if not (python.exists() and receipt.exists() and receipt.read_text() == wanted):
        print(f"Installing {name} into {folder}", file=sys.stderr)
        subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        receipt.write_text(wanted)  # last, so that an interrupted install starts again
    return python


def run_peer(python: Path, script: str, *arguments: object) -> Any:
    """Run `script` in a peer's interpreter, and return the JSON on the last line that it prints."""
    command = [str(python), "-c", script, *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def peer_cpu_seconds(python: Path, setup: str, statement: str, clips: np.ndarray, repeats: int = 3) -> float:
    """`cpu_seconds` of `statement` in a peer's interpreter. It and `setup` see the array `clips`."""
    script = (
        "import sys, time, timeit, numpy\n"
        "clips = numpy.load(sys.argv[1])\n"
        f"{setup}\n"
        f"timer = timeit.Timer({statement!r}, timer=time.process_time, globals=globals())\n"
        f"print(min(timer.repeat({repeats + 1}, 1)[1:]))"
    )
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "clips.npy", clips)
        return run_peer(python, script, path)
