"""The models that come with `ser`, and the file that a user means by a model's name."""

import os
from pathlib import Path

from ser.evaluation.results import MODEL
from ser.support.files import user_path

READY = {
    name: Path(__file__).with_name("weights") / f"{name}.safetensors" for name in ("ready", "ready-small")
}


def model_path(name: str | os.PathLike) -> Path:
    """A file of that name, a run's folder, or else a ready model."""
    path = user_path(name)
    if os.path.isfile(path / MODEL):  # noqa: PTH113 (pathlib raises on a name that is too long)
        return path / MODEL
    return path if os.path.isfile(path) else READY.get(os.fspath(name), path)  # noqa: PTH113
