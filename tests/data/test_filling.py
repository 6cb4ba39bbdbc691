"""The cache is filled by processes where threads would wait for each other."""

import os
import signal
import sys

import numpy as np
import pytest
import torch

from ser.audio.recording import Recording
from ser.augmentation import Reverberation, Speed
from ser.data import filling
from ser.data.extraction import Extractor
from ser.data.folder import Folder
from ser.data.store import FeatureStore
from ser.data.subset import Subset
from ser.errors import UserError
from ser.features import Entropies

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture
def features_of(voices_folder, tmp_path, monkeypatch):
    table, threads = (
        Subset().read(Folder(str(voices_folder), "^([^_]+)_")).table[:12],
        torch.get_num_threads(),
    )

    def features(seconds, feature=None):
        monkeypatch.setenv("SER_CACHE", str(tmp_path / str(seconds)))
        monkeypatch.setattr(filling, "FORK_SECONDS", seconds)
        copies = {"speed": Speed(), "room": Reverberation()}
        store = FeatureStore(table, {"own": feature or Entropies()}, augment=copies, trained=np.arange(8))
        return store.training(np.arange(8))[0]["own"].whole()

    torch.set_num_threads(2)
    yield features
    torch.set_num_threads(threads)


def test_processes_give_what_threads_give_and_a_clip_is_decoded_once(features_of, monkeypatch):
    reads, read = [], Recording.read
    monkeypatch.setattr(Recording, "read", lambda clip: reads.append(clip) or read(clip))
    by_threads = features_of(np.inf)
    assert len(reads) == 12
    assert torch.equal(features_of(0), by_threads)
    assert len(reads) == 12


def test_a_users_feature_stays_in_this_process(features_of):
    class Own(Entropies):
        def forward(self, waves, lengths):
            return torch.tensor([[os.getpid()]])

    assert (features_of(0, Own()) == os.getpid()).all()


def test_a_workers_error_is_shown(features_of, monkeypatch):
    monkeypatch.setattr(Entropies, "forward", lambda *_: torch.tensor([[torch.nan]]))
    with pytest.raises(UserError, match="'own' is not finite for"):
        features_of(0)


def test_a_killed_worker_gets_a_message(features_of, monkeypatch):
    parent = os.getpid()
    monkeypatch.setattr(Extractor, "complete", lambda *_: os.getpid() == parent or signal.raise_signal(9))
    with pytest.raises(UserError, match="worker process died"):
        features_of(0)
