"""What a fit knows of its run: nothing about clips, only how and where to work."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Literal

from ser.support.ranks import Ranks


@dataclass(frozen=True)
class TrainerSettings:
    """Those of conf/trainer that reach Lightning."""

    precision: Literal["32-true", "bf16-mixed"] = "32-true"
    gradient_clip_val: float | None = None
    accumulate_grad_batches: int = 1
    callbacks: Sequence[Any] = ()  # each training gets copies
    workers: int | None = None  # processes that read waveforms ahead
    checkpoint_seconds: float = 30  # the least time between two checkpoints


@dataclass(frozen=True, eq=False)
class Context:
    seed: int = 0
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    ranks: Ranks = field(default_factory=Ranks)  # the processes that share a training on waveforms
    checkpoints: Path | None = None  # this fit's own folder, from which a long training goes on
    logs: Path | None = None  # this fit's own folder for what a user's callbacks write
    on_step: Callable[[], None] = lambda: None  # raises once the run is called off
    on_epoch: Callable[[dict[str, list[float]]], None] = lambda _: None  # a slow training's curves so far
    stack: Callable[[Any], None] | None = None  # trains a small network together with the other folds'
    trainings: Iterator[int] = field(default_factory=count)  # numbers the networks that this fit trains
    curves: dict[str, list[float]] = field(default_factory=dict)  # each network's loss by epoch
    chosen: dict[str, Any] = field(default_factory=dict)  # what inner folds decided, for results.json
