"""The feature cache and the DataModule that fills it."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch

from ser.data.extraction import extract
from ser.data.folder import Folder
from ser.data.module import EmotionDataModule
from ser.data.protocols import BySpeaker
from ser.data.selection import Selection
from ser.errors import UserError
from ser.features import Entropies, SpectroTemporalModulation, encoder
from ser.features.cepstra import FrameMFCC
from ser.parts import digests

CPU = torch.device("cpu")


@pytest.fixture
def clips(voices_folder, tmp_path):
    return shutil.copytree(voices_folder, tmp_path / "clips", ignore=shutil.ignore_patterns("*_[123].wav"))


def table_of(root):
    return Selection().read(Folder(str(root), "^([^_]+)_")).table


def computed(feature, root, cache):
    """The feature of every clip, and for how many of them it ran."""
    calls = []
    hook = feature.register_forward_hook(lambda module, inputs, output: calls.append(len(output)))
    values = extract({"own": feature}, table_of(root), cache, CPU)["own"]
    hook.remove()
    return values, sum(calls)


def test_content_and_settings_are_the_key(clips, tmp_path):
    first, count = computed(SpectroTemporalModulation(), clips, tmp_path)
    assert count == 16
    moved = clips.rename(tmp_path / "moved")
    again, count = computed(SpectroTemporalModulation(), moved, tmp_path)
    assert count == 0 and torch.equal(again, first)
    assert computed(SpectroTemporalModulation(high=3200), moved, tmp_path)[1] == 16
    replaced = moved / "anger" / "voice0_0.wav"
    replaced.write_bytes(replaced.read_bytes()[:-2_000] + bytes(2_000))
    again, count = computed(SpectroTemporalModulation(), moved, tmp_path)
    assert count == 1 and not torch.equal(again[0], first[0]) and torch.equal(again[1:], first[1:])


def test_our_own_code_is_part_of_the_key(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "PACKAGE", shutil.copytree(digests.PACKAGE, tmp_path / "ser"))
    before = [digests.feature_digest(feature(), CPU) for feature in (SpectroTemporalModulation, Entropies)]
    with (digests.PACKAGE / "kernels" / "cochlea.py").open("a") as kernel:
        kernel.write("GAIN = 2\n")
    assert digests.feature_digest(SpectroTemporalModulation(), CPU) != before[0]
    assert digests.feature_digest(Entropies(), CPU) == before[1]


def test_the_key_holds_the_precision_that_auto_comes_to(monkeypatch):
    keys = set()
    monkeypatch.setattr(encoder, "has_int8", lambda device: False)
    for has_it in (False, True):
        monkeypatch.setattr(encoder, "has_bfloat16", lambda device, has_it=has_it: has_it)
        keys.add(digests.feature_digest(encoder.PretrainedEncoder("a/b", "0" * 40), CPU))
    assert len(keys) == 2


def test_a_damaged_entry_is_recomputed(clips, tmp_path):
    first, _ = computed(FrameMFCC(), clips, tmp_path)
    cut, emptied, flipped, *_ = (tmp_path / "features").glob("*/*")
    cut.write_bytes(cut.read_bytes()[:-9])
    emptied.write_bytes(b"")
    flipped.write_bytes((content := flipped.read_bytes())[:-99] + bytes([content[-99] ^ 1]) + content[-98:])
    again, count = computed(FrameMFCC(), clips, tmp_path)
    assert (
        count == 3 and torch.equal(again.values, first.values) and torch.equal(again.lengths, first.lengths)
    )


def test_an_interrupted_write_leaves_no_entry(clips, tmp_path, monkeypatch):
    def half(path, content):
        with path.open("wb") as file:
            file.write(content[:9])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(UserError, match="No space left"):
        computed(Entropies(), clips, tmp_path)
    assert not list((tmp_path / "features").glob("*/*"))


def test_runs_at_once_share_a_cache(clips, tmp_path):
    table = table_of(clips)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(
            lambda _: extract({"own": Entropies()}, table, tmp_path, CPU)["own"], range(3)
        )
    assert all(torch.equal(first, other) for other in others)
    assert computed(Entropies(), clips, tmp_path)[1] == 0


def test_a_file_that_changes_during_a_run_is_not_cached_as_its_old_self(clips, tmp_path):
    table = table_of(clips)
    shutil.copy(clips / "sadness" / "voice0_0.wav", clips / "anger" / "voice0_0.wav")
    with pytest.raises(UserError, match="changed during the run"):
        extract({"own": Entropies()}, table, tmp_path, CPU)


def test_a_users_trainer_gets_one_fold(clips, tmp_path):
    class Counter(pl.LightningModule):
        def test_step(self, batch):
            seen.append((batch[0]["stm"].shape, sorted(batch[1].tolist())))

    seen, table = [], table_of(clips)
    data = EmotionDataModule(
        table, BySpeaker().split(table).folds, {"stm": SpectroTemporalModulation()}, fold=2
    )
    pl.Trainer(accelerator="cpu", barebones=True).test(Counter(), datamodule=data, verbose=False)
    assert seen == [((4, 97, 8), [0, 1, 2, 3])]
    assert sum(len(labels) for _, labels in data.train_dataloader()) == 12


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_fork_works_meanwhile_and_neither_speaks_nor_stays(tmp_path):
    script = """
import os, pathlib, sys, time
from ser.support.forks import meanwhile

def work():
    print("noise", flush=True)
    pathlib.Path("draft").write_text(str(os.getpid()))
    os.rename("draft", "child")
    time.sleep(600)

with meanwhile(work):
    while not os.path.exists("child"):
        time.sleep(0.01)
assert not os.path.exists(f"/proc/{open('child').read()}")
with meanwhile(lambda: 1 / 0):
    time.sleep(0.2)
print("once")
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "once\n", "")
