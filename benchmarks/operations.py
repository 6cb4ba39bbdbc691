"""The torch operations of `shemo_stm`'s eleven fits on the GPU path, counted without a GPU.

`python benchmarks/operations.py` runs them on the tests' pretend device, with made-up features of ShEMO's
clips. Two short trainings give the count for each epoch, and so for all thirty.
"""

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from shemo import write_stand_in

from ser import cli
from ser.experiment import crossvalidation
from ser.features import SpectroTemporalModulation

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import pretend_device

EPOCHS = 30


def count(root: Path, epochs: int) -> torch.Tensor:
    """Operations that compute, and views, which launch nothing."""
    counts, cross_validate = [], crossvalidation.cross_validate

    def counted(*arguments: object) -> object:
        counts.append([pretend_device.COUNTS.total(), pretend_device.VIEWS.total()])
        result = cross_validate(*arguments)
        counts.append([pretend_device.COUNTS.total(), pretend_device.VIEWS.total()])
        return result

    def made_up(_: object, waves: torch.Tensor, lengths: object = None) -> torch.Tensor:
        return waves[:, : 97 * 8].square().reshape(-1, 97, 8)

    job = [
        "experiment=shemo_stm",
        f"data.root={root}",
        f"method.epochs={epochs}",
        "trainer=gpu",
        "logger=none",
        "method.branches.modulation.stages.cnn.filters=2",  # quicker, and the same count
    ]
    with (
        patch.object(crossvalidation, "cross_validate", counted),
        patch.object(SpectroTemporalModulation, "forward", made_up),
        patch.dict("os.environ", SER_CACHE=str(root / ".cache")),
    ):
        if cli.main(["train", *job, f"output_dir={root}/.run{epochs}"]):
            sys.exit(1)
    return torch.tensor(counts).diff(dim=0)[0]


if __name__ == "__main__":
    pretend_device.install()
    with tempfile.TemporaryDirectory() as temporary:
        write_stand_in(root := Path(temporary), mean_seconds=0.5)
        one, two = count(root, 1), count(root, 2)
    computing, views = (one + (EPOCHS - 1) * (two - one)).tolist()
    print(f"{computing:,} operations and {views:,} views; each epoch has {int((two - one)[0]):,} operations")
