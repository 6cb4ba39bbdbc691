"""Launchers, shared extraction and DDP. `.ci/slurm-check` runs a real Slurm."""

import errno
import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import filelock
import pytest
import torch
from omegaconf import OmegaConf
from support import QUICK, ROOT, extracted, predictions_of, results_of, ser_command, train_on

from ser.cli import placement, slurm
from ser.cli.config import compose
from ser.cli.jobs import build_job
from ser.cli.workers import run_apart
from ser.data.cache import FeatureCache
from ser.data.folder import Folder
from ser.data.subset import Subset
from ser.errors import UserError
from ser.features import Entropies
from ser.parts import Inputs
from ser.support import locks
from ser.support.ranks import Ranks
from ser.training.loaders import Examples, Shuffled

LAB = """
import json, os, signal, sys
import torch
from ser.features import SpectroTemporalModulation
from ser.parts import Feature

def note(name, *values):
    with open(name, "a") as file:
        print(json.dumps(values), file=file)

class Level(Feature):
    def __init__(self, fate):
        super().__init__()
        note("gpus", os.environ["CUDA_VISIBLE_DEVICES"])
        if fate == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if fate == "exits":
            sys.exit(0)

    def forward(self, waves, lengths=None):
        return waves.std(dim=1, keepdim=True)

class Watched(SpectroTemporalModulation):
    def forward(self, waves, lengths):
        if torch.is_grad_enabled():
            note("rank" + os.environ["RANK"], waves.std().item(), self.modulation.rates.tolist())
        return super().forward(waves, lengths)
"""
LEVEL = """
fate: finishes
branches: {level: {feature: {_target_: cluster_lab.parts.Level, fate: "${method.fate}"}}}
heads: [gamma]
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A user's package and config folder, which only `sys.path` and `--config-dir` lead to."""
    for name, text in {"code/cluster_lab/parts.py": LAB, "conf/method/level.yaml": LEVEL}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "code")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path


def notes(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_local_sweep_gives_out_gpus_and_outlives_its_crashes(lab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "97,98")  # not there, so the jobs use the CPU
    (lab / "runs" / ".sweep-killed").mkdir(parents=True)
    jobs = ["--config-dir", "conf", "method=level", "method.fate=killed,finishes,exits", "data.takes=1"]
    outcome = ser_command("train", "launcher=local", *jobs, "logger=none", "protocol=holdout")
    outcome.refused("2 of 3 jobs failed", "fate=killed", "SIGKILL", "fate=exits", "sys.exit")
    assert "fate=finishes" not in outcome.err and "level" in outcome.out and "UAR" in outcome.out
    assert {gpu for (gpu,) in notes(lab / "gpus")} <= {"97", "98"}
    run, other = sorted((lab / "runs").iterdir())
    assert results_of(run)["method"] == "level" and other.name == "multirun.yaml"


def test_a_gpu_has_one_job_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(placement.tempfile, "gettempdir", lambda: tmp_path)
    with placement.free_gpu(["0", "1"]) as first:
        second = placement.free_gpu(["0", "1"])
        assert (first, second.__enter__()) == ("0", "1")
        monkeypatch.setattr(placement.time, "sleep", lambda _: second.__exit__(None, None, None))
        with placement.free_gpu(["0", "1"]) as third:
            assert third == "1"


def test_a_worker_is_kept_between_jobs_and_replaced_after_a_crash():
    first, second = (run_apart(os.getpid, [{}], keep=True) for _ in range(2))
    assert first == second != os.getpid()
    with pytest.raises(UserError, match="SIGKILL"):
        run_apart(partial(os.kill, first, signal.SIGKILL), [{}], keep=True)
    assert run_apart(os.getpid, [{}], keep=False) != first


def test_jobs_at_once_divide_the_extraction(voices_folder, tmp_path):
    table = Subset().read(Folder(str(voices_folder))).table[:8]
    both_at_work, calls = threading.Barrier(2, timeout=60), {0: 0, 1: 0}

    def job(number):
        def count(*_):
            calls[number] += 1
            if calls[number] == 1:
                both_at_work.wait()

        torch.set_num_threads(1)
        (feature := Entropies()).register_forward_hook(count)
        return extracted(feature, table, tmp_path)

    threads = torch.get_num_threads()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(job, calls)
    torch.set_num_threads(threads)
    assert sum(calls.values()) == 8 and torch.equal(first, second)


def test_a_holder_keeps_its_clip_and_draft_until_it_is_killed(tmp_path):
    cache = FeatureCache(tmp_path, Entropies(), torch.device("cpu"))
    cache.folder.mkdir(parents=True)
    (draft := cache.folder / ".draft.part").touch()
    hold = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(); input()"
    command = [sys.executable, "-uc", hold, cache.locks / cache.folder.name / "ab"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        cache.tidy()
        with cache.claim("abc", wait=False) as ours:
            assert not ours and draft.exists()
        holder.kill()
    cache.tidy()
    with cache.claim("abc", wait=False) as ours:
        assert ours and not draft.exists()


def test_two_ranks_share_the_clips_and_predict_each_test_clip_once(lab, voices, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    table = voices[::4].assign(split=["train"] * 9 + ["test"] * 7, speaker="")
    table = table.assign(label=["a", "b"] * 8)
    watched = "method.branches.modulation.stages.learned.front_end._target_=cluster_lab.parts.Watched"
    small = ["method.channels=4", "method.epochs=2", "method.use=[modulation]", "heads=[softmax]"]
    small += ["method.branches.modulation.stages.learned.gradient_step=1"]
    ddp = ["trainer=ddp", "trainer.accelerator=cpu", "logger=none", "method=stm_learned", watched]
    train_on(table, lab / "run", *ddp, *small).succeeded()
    assert list(predictions_of(lab / "run")["path"]) == list(table["path"][9:])
    first, second = notes(lab / "rank0"), notes(lab / "rank1")
    assert (len(first), len(second)) == (10, 8)
    assert len({clip for clip, _ in first[:5] + second[:4]}) == 9
    assert first[-1][1] == second[-1][1] != first[0][1]


def test_the_ranks_mean_loss_is_that_of_the_whole_batch():
    losses = torch.arange(7.0) ** 2
    whole = (Inputs.of(losses), torch.zeros(7), torch.ones(7))
    shares = [Examples(*whole, Ranks(3, 1, own))[torch.arange(7)] for own in range(3)]
    assert sum((own * weights).mean() for own, _, weights in shares) / 3 == pytest.approx(losses.mean())
    with pytest.raises(UserError, match="too few"):
        Shuffled(7, 8, ranks=4)


@pytest.mark.parametrize(
    ("overrides", "environment", "word"),
    [
        ("trainer.devices=0", {}, "trainer.devices"),
        ("trainer.num_nodes=2", {}, "NODE_RANK"),
        ("trainer.devices=2", {"LOCAL_RANK": "0"}, "torchrun"),
        ("trainer.devices=2", {"SLURM_STEP_NUM_TASKS": "3", "SLURM_STEP_NUM_NODES": "1"}, "3 tasks"),
        ("trainer.devices=2 launcher=local launcher.workers=1", {}, "one device"),
        ("launcher=local launcher.workers=0", {}, "launcher.workers"),
        ("launcher=local,slurm", {}, "one launcher"),
        ("launcher=slurm", {"PATH": ""}, "Slurm's commands"),
    ],
)
def test_what_would_go_wrong_is_refused(overrides, environment, word, tmp_path, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    command = [*QUICK, "method=stm_learned", f"output_dir={tmp_path}", *overrides.split()]
    ser_command("train", *command).refused(word)


@pytest.mark.parametrize(
    ("overrides", "word"),
    [("method=stm", "waveforms"), ("method=stm_learned tune={method.epochs:[1,2]}", "tune")],
)
def test_ranks_refuse_what_they_cannot_share(overrides, word, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    config = OmegaConf.create(compose(["trainer=ddp", *overrides.split()]))
    with pytest.raises(UserError, match=word):
        build_job(config, "any", None)


@pytest.fixture
def slurm_says(tmp_path, monkeypatch):
    def script(command, output, status=0):
        (tmp_path / command).write_text(f"#!/bin/sh\nprintf '{output}'\nexit {status}\n")
        (tmp_path / command).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    slurm.partition.cache_clear()
    yield script
    slurm.partition.cache_clear()


@pytest.mark.parametrize(
    ("launcher", "trainer", "expected"),
    [
        ({}, {}, [None, 2, 30]),
        ({"partition": "big"}, {}, ["gpu:1", 4, 60]),
        ({"partition": "big"}, {"devices": 4}, ["gpu:4", 16, 60]),
        ({"partition": "big"}, {"accelerator": "cpu"}, [None, 4, 60]),
        ({"partition": "big", "gpus": 0, "cpus": 9, "minutes": 600}, {}, [None, 9, 600]),
    ],
)
def test_a_job_asks_for_what_its_partition_has(launcher, trainer, expected, slurm_says):
    slurm_says("sinfo", r"big|64|2-00:00:00|(null)\nbig|32|2-00:00:00|gpu:a100:4\nsmall*|2|30:00|(null)\n")
    launcher = dict.fromkeys(["partition", "gpus", "cpus", "minutes"]) | launcher
    config = OmegaConf.create(
        {"launcher": launcher, "trainer": {"devices": 1, "accelerator": "auto"} | trainer}
    )
    assert [slurm.request(what, config) for what in ("gres", "cpus", "minutes")] == expected


def test_a_lost_job_ends_with_its_array_but_not_with_the_controller(slurm_says, monkeypatch):
    monkeypatch.setattr(slurm, "POLL_SECONDS", -1)
    for queue, status, done in [(r"7\n12\n", 0, False), ("", 1, False), (r"7\n", 0, True)]:
        slurm_says("squeue", queue, status)
        assert slurm.QueueWatcher().is_done("12_3") == done


def test_a_users_own_filter_hides_no_waiting_job(slurm_says, tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "POLL_SECONDS", -1)
    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")
    slurm_says("squeue", "")
    (tmp_path / "squeue").write_text('#!/bin/sh\n[ -n "$SQUEUE_STATES" ] || echo 12\n')
    assert not slurm.QueueWatcher().is_done("12_3")


def test_without_flock_a_living_holder_keeps_its_lock_and_a_dead_one_elsewhere_does_not(
    tmp_path, monkeypatch
):
    def no_flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", no_flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.6)
    with locks.file_lock(tmp_path / "lock") as held:
        with pytest.raises(filelock.Timeout):
            locks.file_lock(tmp_path / "lock").acquire(timeout=1.5)
        left = (marker := Path(held.lock_file)).read_text()
    assert socket.gethostname() in left
    marker.write_text(left.replace(socket.gethostname(), "another-node"))
    with locks.file_lock(tmp_path / "lock").acquire(timeout=20):
        assert "another-node" not in marker.read_text()


def test_unlike_processors_keep_their_kernels_under_other_names():
    code = "from ser.kernels.quantisation import _quantise; print(_quantise.py_func.__qualname__)"
    own, other = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | changes, cwd=ROOT)
        for changes in ({}, {"NUMBA_CPU_NAME": "generic"})
    )
    assert own != other
