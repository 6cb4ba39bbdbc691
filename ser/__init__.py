"""Train, compare and apply speech emotion recognisers."""

import os
from collections.abc import Collection
from typing import TYPE_CHECKING

from ser.errors import UserError

if TYPE_CHECKING:
    from ser.inference.model import Model

__all__ = ["SAMPLE_RATE", "UserError", "__version__", "load"]
__version__ = "0.4.0"

SAMPLE_RATE = 16_000
WINDOW_SECONDS = 3.0  # of a long recording: about an utterance, which is what models are trained on


def load(path: str | os.PathLike, allow: Collection[str] = (), device: str = "cpu") -> "Model":
    """Open a saved model. `allow` names the classes of your own that it may import."""
    from ser.inference.model import Model  # late, so that `ser --help` does not wait for torch

    return Model(path, allow, device)
