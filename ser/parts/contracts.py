"""What a pipeline is made of: features, stages and heads."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from ser.errors import UserError
from ser.support.folds import stratified
from ser.support.ranks import Ranks
from ser.support.settings import Configured

# vector: (clips, width). map: (clips, height, width). frames: `Frames`. logits: a network's class scores.
# waves: `Frames` of one sample each, which in training stay on the disk until a batch of them is used.
Form = Literal["vector", "map", "frames", "logits", "waves"]

# The names under which model files store the built-in parts.
KINDS: dict[str, type["Part"]] = {}


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """All that a `fit` may know besides its inputs. It describes training clips alone."""

    labels: Tensor  # (clips,) indices into `classes`; every class occurs
    classes: tuple[str, ...]
    speakers: tuple[str, ...] = ()  # one a clip, "" where unknown
    genders: tuple[str, ...] = ()  # one a clip: "female", "male", or "" where unknown
    origins: tuple[int, ...] = ()  # one a clip: a distorted copy has its original's number
    distortions: tuple[str, ...] = ()  # one a clip, "" for an original
    units: tuple[int, ...] = ()  # one a clip: a speaker, group or duplicate that no inner fold may divide
    seed: int = 0
    trainer: Mapping[str, Any] = field(default_factory=dict)  # precision and gradient_clip_val
    curves: dict[str, list[float]] = field(default_factory=dict)  # each network's loss by epoch
    chosen: dict[str, Any] = field(default_factory=dict)  # what inner folds decided, for results.json
    checkpoints: Path | None = None  # this fit's own folder, from which a long training goes on
    checkpoint_seconds: float = 30  # the least time between two checkpoints
    trainings: Iterator[int] = field(default_factory=count)  # numbers the networks that this fit trains
    ranks: Ranks = field(default_factory=Ranks)  # the processes that share a training on waveforms
    on_step: Callable[[], None] = lambda: None  # raises once the run is called off

    def generator(self, device: torch.device | str = "cpu") -> torch.Generator:
        """A newly seeded generator. Folds run side by side, so built-in parts never use the global one."""
        return torch.Generator(device).manual_seed(self.seed)

    @property
    def counts(self) -> Tensor:
        """(classes,) clips in each class."""
        return self.labels.bincount(minlength=len(self.classes))

    @property
    def weights(self) -> Tensor:
        """(clips,) weights of mean 1 that give every class the same total."""
        return (len(self.labels) / (len(self.classes) * self.counts))[self.labels]

    @property
    def families(self) -> Tensor:
        """(originals, versions): the indices of each original and its copies. Without copies, (clips, 1)."""
        device, versions = self.labels.device, max(1, len(set(self.distortions)))
        if not self.origins or len(set(self.origins)) * versions != len(self.origins):
            return torch.arange(len(self.labels), device=device)[:, None]
        return torch.tensor(self.origins, device=device).argsort(stable=True).view(-1, versions)

    def select(self, clips: Tensor) -> "TrainingRows":
        """One row for each index in `clips`, which may repeat. Classes that no longer occur are dropped."""
        present, labels = self.labels[clips].unique(return_inverse=True)
        indices = clips.tolist()
        columns = {
            name: getattr(self, name) for name in ("speakers", "genders", "origins", "distortions", "units")
        }
        picked: dict[str, Any] = {
            name: tuple(map(c.__getitem__, indices)) for name, c in columns.items() if c
        }
        return replace(
            self, labels=labels, classes=tuple(self.classes[i] for i in present.tolist()), **picked
        )

    def inner_folds(self, folds: int) -> list[tuple[Tensor, Tensor]]:
        """Up to `folds` pairs of indices (train, held out), by speaker where speakers are known.

        A copy trains only beside its original, and only originals are held out.
        """
        labels = self.labels.cpu().numpy()
        units = np.unique(self.units or range(len(labels)), return_inverse=True)[1]
        original = np.array(self.distortions or [""] * len(labels)) == ""
        folds = min(folds, units.max() + 1, np.bincount(labels[original]).max())
        fold_of_unit = np.zeros(units.max() + 1, int)
        if folds > 1:
            fold_of_unit[units[original]] = stratified(
                labels[original], units[original], int(folds), self.seed
            )
        sides = [fold_of_unit[units] == fold for fold in np.unique(fold_of_unit)]
        pairs = [(~held, held & original) for held in sides if len(set(labels[~held])) > 1]
        if not pairs:
            raise UserError(
                "Tuning and fusion need more speakers or clips, to hold some out of a training fold."
            )
        on_device = [
            [torch.tensor(np.flatnonzero(side), device=self.labels.device) for side in pair] for pair in pairs
        ]
        return [(train, held) for train, held in on_device]


class Part(Configured, nn.Module):
    """A module that a model file can store: its constructor's arguments and its tensors."""

    kind: ClassVar[str | None] = None

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        cls.kind = kind
        if kind is not None and KINDS.setdefault(kind, cls) is not cls:
            raise TypeError(f"two parts have the kind '{kind}'")

    def __init__(self) -> None:
        nn.Module.__init__(self)

    def keep(self, **tensors: Tensor) -> None:
        """Store fitted tensors as attributes that move and are saved with the part."""
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.detach())

    def resolved(self, device: torch.device) -> dict[str, Any]:
        """What settings such as "auto" come to on `device`. Caches and run ids go by these."""
        return {}

    def build(self) -> None:
        """Create the submodules whose shapes follow from kept tensors. Loading calls it, as `fit` should."""

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        # Fitted tensors have no shape before fitting, so they are adopted rather than copied into.
        own = {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}
        self.keep(**{name: t for name, t in own.items() if "." not in name and name not in self._parameters})
        self.build()
        super()._load_from_state_dict(state, prefix, *args)


class Feature(Part):
    """A pure function of one clip, so that it can be cached.

    `forward(waves, lengths=None)` takes (clips, samples) at 16 kHz, each clip padded past its length,
    and returns a value of the form `gives`.
    """

    gives: Form = "vector"


class Stage(Part):
    """A transform that is fitted on a training fold. `forward` treats each clip alone."""

    takes: tuple[Form, ...] = ("vector",)
    gives: Form | None = "vector"  # None: the form that it was given

    def fit(self, inputs: Any, rows: TrainingRows) -> None:
        """Learn from the training clips. A fixed transform has nothing to learn."""


class NetworkStage(Stage):
    """A stage that was trained through a classification layer, which the `softmax` head reads."""

    def logits(self, outputs: Tensor) -> Tensor:
        """This stage's outputs (clips, width) -> (clips, classes)."""
        raise NotImplementedError


class Head(Part):
    """A classifier. `forward` gives (clips, classes) scores: the highest wins, and their softmax is `p_`."""

    takes: Form = "vector"

    def fit(self, inputs: Any, rows: TrainingRows) -> None:
        raise NotImplementedError

    def check(self, classes: tuple[str, ...], genders: tuple[str, ...]) -> None:
        """Raise a `UserError`, before anything is computed, if this head cannot work on such clips."""
