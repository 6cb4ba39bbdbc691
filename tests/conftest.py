import os
from pathlib import Path

import pytest
import torch

CORPORA = Path(os.environ["SER_DATA"]).resolve() if "SER_DATA" in os.environ else None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")
    if item.get_closest_marker("corpus") and not (CORPORA and (CORPORA / "berlin").is_dir()):
        pytest.skip("SER_DATA does not hold Berlin")


@pytest.fixture(scope="session")
def real_speech():
    """Twenty Berlin clips across speakers and emotions, as float32 tensors. For tests marked `corpus`."""
    import soundfile

    paths = sorted(path for path in (CORPORA / "berlin").rglob("*") if path.suffix in (".wav", ".flac"))
    return [torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in paths[::27]]
