"""Every GPU figure, beside its goal: SER_DATA=/corpora python benchmarks/gpu.py

`--rehearse` runs a small version on the CPU, which checks the script.
"""

import argparse
import contextlib
import io
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import safetensors.torch
import torch
from commands import ser
from front_end import constant_q_transforms
from harness import processor, real_clips
from shemo import write_stand_in
from torch.utils.benchmark import Timer
from transformers.models.whisper.modeling_whisper import WhisperConfig, WhisperEncoder

from ser import SAMPLE_RATE, cli
from ser.experiment import crossvalidation
from ser.features import SpectroTemporalModulation
from ser.features.encoder import PretrainedEncoder

CLIPS, SECONDS = 512, 2
# The sizes of openai/whisper-large-v3-turbo, and the layers that `best` pools.
LARGE = {
    "d_model": 1280,
    "encoder_layers": 24,
    "encoder_attention_heads": 20,
    "encoder_ffn_dim": 5120,
    "num_mel_bins": 128,
}


def seconds_of(work: Callable[[], object]) -> float:
    """The median wall time on one thread. The timer warms up, and waits for the GPU."""
    with torch.no_grad():
        return Timer("work()", globals={"work": work}).blocked_autorange(min_run_time=1).median


def front_end(waves: torch.Tensor, device: str) -> None:
    audio, on_device, feature = waves.numel() / SAMPLE_RATE, waves.to(device), SpectroTemporalModulation()
    expected = feature(waves[:8])
    difference = (feature.to(device)(on_device)[:8].cpu() / expected - 1).abs().max()
    ours = seconds_of(lambda: feature(on_device))
    print(
        f"waveform to 97 x 8: {audio / ours:,.0f} times real time (goal 100,000), "
        f"within {difference:.0e} of the CPU"
    )
    for name, transform in constant_q_transforms().items():
        theirs = seconds_of(lambda transform=transform.to(device): transform(on_device))  # noqa: B008
        print(f"  {name}: {theirs / ours:.1f} times as long")


def encoder(waves: torch.Tensor, device: str, sizes: dict[str, int], folder: Path) -> None:
    """With random weights, so that nothing is downloaded."""
    config = WhisperConfig(**sizes)
    config.save_pretrained(folder)
    weights = WhisperEncoder(config).half().state_dict(prefix="encoder.")
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    feature = PretrainedEncoder(
        str(folder), layers=list(range(config.encoder_layers // 2, config.encoder_layers + 1, 2))
    )
    audio, on_device = waves.numel() / SAMPLE_RATE, waves.to(device)
    speed = audio / seconds_of(lambda: feature(on_device))
    print(
        f"best's encoder, {feature.precision_on(on_device.device)}: {speed:,.0f} times real time (goal 2,000)"
    )


def training(job: list[str], cache: Path) -> None:
    print(f"experiment=shemo_stm, empty cache: {ser('train', *job, SER_CACHE=cache).seconds:.1f} s (goal 30)")
    times, cross_validate = [], crossvalidation.cross_validate

    def timed(*arguments: object) -> object:
        times.append(time.perf_counter())
        result = cross_validate(*arguments)
        times.append(time.perf_counter())
        return result

    with (
        patch.object(crossvalidation, "cross_validate", timed),
        patch.dict(os.environ, SER_CACHE=str(cache)),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(log := io.StringIO()),
    ):
        status = cli.main(["train", *job])
    if status:
        sys.exit(log.getvalue())
    print(f"its ten folds and the final model, with their heads: {times[1] - times[0]:.1f} s (goal 10)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    rehearse = parser.parse_args().rehearse
    if not (rehearse or torch.cuda.is_available()):
        sys.exit("torch finds no GPU. --rehearse checks this script on the CPU.")
    print(processor(), "alone" if rehearse else f"and {torch.cuda.get_device_name()}")
    waves = torch.from_numpy(real_clips(8 if rehearse else CLIPS, SECONDS))
    with tempfile.TemporaryDirectory() as temporary:
        (root := Path(temporary) / "shemo").mkdir()
        write_stand_in(root, 0.1 if rehearse else 1)
        job = ["experiment=shemo_stm", f"data.root={root}", f"output_dir={temporary}/run", "overwrite=true"]
        job += ["trainer=cpu", "method.epochs=1"] if rehearse else ["trainer=gpu"]
        device, sizes = ("cpu", LARGE | {"encoder_layers": 2}) if rehearse else ("cuda", LARGE)
        front_end(waves, device)
        encoder(waves, device, sizes, Path(temporary) / "encoder")
        training(job, Path(temporary) / "cache")


if __name__ == "__main__":
    main()
