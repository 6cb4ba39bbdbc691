"""The caches of features and of what was measured of each file."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import extracted

from ser.audio.recording import Recording, Sound
from ser.data import remembered
from ser.data.extraction import Extractor
from ser.data.folder import Folder
from ser.data.subset import Subset
from ser.errors import UserError
from ser.features import Entropies, SpectroTemporalModulation, encoder
from ser.features.cepstra import FrameMFCC
from ser.parts import digests

CPU = torch.device("cpu")


@pytest.fixture
def clips(voices_folder, tmp_path):
    return shutil.copytree(voices_folder, tmp_path / "clips", ignore=shutil.ignore_patterns("*_[123].wav"))


def table_of(root):
    return Subset().read(Folder(str(root), "^([^_]+)_")).table


def computed(feature, root, cache):
    """The feature of every clip, and for how many of them it ran."""
    calls = []
    hook = feature.register_forward_hook(lambda module, inputs, output: calls.append(len(output)))
    values = extracted(feature, table_of(root), cache)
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
        first, *others = pool.map(lambda _: extracted(Entropies(), table, tmp_path), range(3))
    assert all(torch.equal(first, other) for other in others)
    assert computed(Entropies(), clips, tmp_path)[1] == 0


def test_a_file_that_changes_during_a_run_is_not_cached_as_its_old_self(clips, tmp_path):
    table = table_of(clips)
    shutil.copy(clips / "sadness" / "voice0_0.wav", clips / "anger" / "voice0_0.wav")
    with pytest.raises(UserError, match="changed during the run"):
        extracted(Entropies(), table, tmp_path)


def test_an_unchanged_file_is_not_decoded_again_and_a_replaced_one_is_noticed(clips, monkeypatch):
    reads, read = [], Recording.read
    monkeypatch.setattr(Recording, "read", lambda clip: reads.append(clip.source.name) or read(clip))
    table_of(clips)
    monkeypatch.setattr(remembered, "SETTLED_NANOSECONDS", 0)
    first = table_of(clips)
    assert len(reads) == 32  # files that have only just been written are not trusted to stay
    pd.testing.assert_frame_equal(table_of(clips), first)
    assert len(reads) == 32
    path, before = Path(first["path"][0]), Path(first["path"][0]).stat()
    time.sleep(0.02)
    path.write_bytes(path.read_bytes()[:-2_000] + bytes(2_000))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` would
    assert list(table_of(clips)["content"] != first["content"]) == [True] + [False] * 15
    assert reads[32:] == [path.name]


def test_a_batch_that_is_too_large_for_the_memory_is_halved(clips, tmp_path):
    class Greedy(Entropies):
        def forward(self, waves, lengths):
            if len(waves) > self.most:
                raise torch.OutOfMemoryError
            return super().forward(waves, lengths)

    waves = list(torch.randn(7, 500, generator=torch.Generator().manual_seed(0)))
    extractor = Extractor({"own": (feature := Greedy())}, table_of(clips), tmp_path, CPU)
    feature.most = 2
    assert torch.equal(torch.cat(extractor._halving("own", waves)), Entropies()(torch.stack(waves)))
    feature.most = 0
    with pytest.raises(UserError, match="trainer=cpu"):
        extractor._halving("own", waves)


def test_a_remembered_digest_that_proves_wrong_is_forgotten(clips, tmp_path, monkeypatch):
    monkeypatch.setattr(remembered, "SETTLED_NANOSECONDS", 0)
    table_of(clips)
    read = Recording.read  # as with another decoder
    monkeypatch.setattr(Recording, "read", lambda clip: Sound(read(clip).samples[1:], 16_000))
    with pytest.raises(UserError, match="Start it again"):
        computed(Entropies(), clips, tmp_path)
    assert computed(Entropies(), clips, tmp_path)[1] > 0
