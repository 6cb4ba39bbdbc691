"""The feature store, and the DataModules over it."""

import pytest
import pytorch_lightning as pl
import soundfile
import torch
from support import QUICK, predictions_of, probabilities, train_on

from ser.augmentation import Speed
from ser.data import extraction, module
from ser.data.corpora import CORPORA
from ser.data.folder import Folder
from ser.data.store import FeatureStore
from ser.data.subset import Subset
from ser.features import SpectroTemporalModulation
from ser.features.waveform import Waveform
from ser.parts import Inputs, inputs


def test_waveforms_are_read_only_when_a_batch_is_used(voices_folder, monkeypatch):
    table, speed, reads = Subset().read(Folder(str(voices_folder), "^([^_]+)_")).table, Speed(), []
    read = extraction.read_wave
    monkeypatch.setattr(extraction, "read_wave", lambda *clip: reads.append(clip) or read(*clip))
    features, rows = FeatureStore(table, {"waves": Waveform()}, augment={"speed": speed}).training(
        table.index[8:].to_numpy()
    )
    pair = features["waves"].whole()[rows.families[1]]
    assert not reads
    wave = torch.from_numpy(soundfile.read(table["path"][9], dtype="float32")[0])
    assert torch.equal(pair.values[:, 0], torch.cat([wave, speed.of_clip(wave, table["content"][9])]))
    assert len(reads) == 2 and [len(batch) for batch in features["waves"].batches()] == [32, 32, 32, 16]


def test_features_too_large_to_hold_are_read_in_batches_to_the_same_result(voices, tmp_path, monkeypatch):
    small = ["rates=[4]", "scales=[1]", "bands=2"]
    settings = [*QUICK, "protocol=holdout", "augment=[noise]"]
    settings += [f"method.branches.cortex.feature.feature.{each}" for each in small]
    settings += ["method.use=[cortex]"]
    train_on(voices, tmp_path / "held", *settings).succeeded()
    sizes, take = [], Inputs.take
    monkeypatch.setattr(Inputs, "take", lambda *given: sizes.append(len(batch := take(*given))) or batch)
    monkeypatch.setattr(inputs, "HELD_BYTES", 0)
    monkeypatch.setattr(inputs, "BATCH_BYTES", 2_000)
    train_on(voices, tmp_path / "lazy", *settings).succeeded()
    held, lazy = (probabilities(predictions_of(tmp_path / name)) for name in ("held", "lazy"))
    assert lazy == pytest.approx(held, abs=1e-3) and max(sizes) < 48


def test_a_users_trainer_gets_one_fold_of_a_source(voices_folder):
    class Counter(pl.LightningModule):
        def test_step(self, batch):
            seen.append((batch[0]["stm"].shape, batch[1].bincount().tolist()))

    seen, features = [], {"stm": SpectroTemporalModulation()}
    data = module.FolderDataModule(
        voices_folder, speaker_pattern="^([^_]+)_", features=features, fold=2, workers=0
    )
    pl.Trainer(accelerator="cpu", barebones=True).test(Counter(), datamodule=data, verbose=False)
    assert seen == [((16, 97, 8), [4, 4, 4, 4])] and data.classes[0] == "anger"
    assert [len(labels) for _, labels, _ in data.train_dataloader()] == [24, 24]


def test_every_corpus_has_its_data_module():
    kinds = {each.kind for each in vars(module).values() if isinstance(each, type) and hasattr(each, "kind")}
    assert kinds > set(CORPORA.values())
