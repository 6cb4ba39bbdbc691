"""All that one run is given, as plain typed objects."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ser.augmentation import Distortion
from ser.data.protocols import Protocol
from ser.data.subset import Subset
from ser.data.table import Source
from ser.experiment.starts import Start
from ser.parts import TrainerSettings
from ser.pipeline.method import Method
from ser.reports.dashboard import Dashboard
from ser.support.ranks import Ranks


@dataclass(frozen=True)
class Job:
    data_name: str
    source_name: str | None  # of a user's manifest or folder
    source: Source
    subset: Subset
    protocol: Protocol
    method_name: str
    method: Method
    starts: list[Start]
    distortions: dict[str, Distortion]  # those that the method's `augment` and the next two name
    test_distortion: str | None
    robustness: list[str]
    breakdown: list[str]
    seed: int
    device: torch.device
    ranks: Ranks
    trainer: TrainerSettings
    dashboard: Dashboard
    settings: dict[str, Any]  # all that affects the results besides the clips
    output_dir: Path
    output_is_parent: bool
    overwrite: bool
    requeued: bool  # by the cluster, so it goes on from its own work even under `overwrite`
