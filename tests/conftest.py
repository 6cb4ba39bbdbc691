import os
import shutil
from pathlib import Path

# Before torch is imported: the workers share the cores, and spinning threads would starve them.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # some tests import onnxruntime before ser does

import pytest
import soundfile
import torch
from support import QUICK, ser_command

CORPORA = Path(os.environ["SER_DATA"]).resolve() if "SER_DATA" in os.environ else None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")
    if item.get_closest_marker("corpus") and not (CORPORA and (CORPORA / "berlin").is_dir()):
        pytest.skip("SER_DATA does not hold Berlin")


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """No test touches the user's corpora, cache or working folder, or a corpus's real address."""
    from ser.data.corpora import CORPORA as classes

    with pytest.MonkeyPatch.context() as patch:
        for name in ("SER_DATA", "SER_CACHE", "WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name)))
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        for corpus in classes.values():
            patch.setattr(corpus, "archives", ())
        yield


@pytest.fixture(scope="session")
def corpora():
    return CORPORA


@pytest.fixture(scope="session")
def real_speech():
    """Twenty Berlin clips across speakers and emotions, as float32 tensors. For tests marked `corpus`."""
    paths = sorted(path for path in (CORPORA / "berlin").rglob("*") if path.suffix in (".wav", ".flac"))
    return [torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in paths[::27]]


@pytest.fixture(scope="session")
def voices(own_folders, tmp_path_factory):
    """The table of 64 synthetic clips of 4 speakers, in <label>/<speaker>_<take>.wav. Do not change them."""
    from ser.data.demo import Demo

    table = Demo(speakers=4, takes=4).clips().table
    root = tmp_path_factory.mktemp("voices")
    paths = [root / row.label / Path(row.path).name for row in table.itertuples()]
    for source, path in zip(table["path"], paths, strict=True):
        path.parent.mkdir(exist_ok=True)
        shutil.copy(source, path)
    return table.assign(path=list(map(str, paths)))[["path", "label", "speaker", "gender"]]


@pytest.fixture(scope="session")
def voices_folder(voices):
    return Path(voices["path"][0]).parent.parent


@pytest.fixture(scope="session")
def trained(voices_folder, tmp_path_factory):
    """The folder of a finished run of stm_wide on `voices`."""
    folder = tmp_path_factory.mktemp("trained")
    data = ["data=folder", f"data.root={voices_folder}", "data.speaker_pattern=^([^_]+)_"]
    ser_command(
        "train", *data, *QUICK, "method=stm_wide", "method.epochs=10", f"output_dir={folder}"
    ).succeeded()
    return folder
