"""What a pipeline is made of: features, stages and heads."""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from ser.parts.inputs import in_batches
from ser.parts.rows import TrainingRows
from ser.parts.targets import Kind
from ser.support.settings import Configured

# vector: (clips, width). map: (clips, height, width). frames: `Frames`. logits: a network's class scores.
# waves: `Frames` of one sample each, which in training stay on the disk until a batch of them is used.
Form = Literal["vector", "map", "frames", "logits", "waves"]

# The names under which model files store the built-in parts.
KINDS: dict[str, type["Part"]] = {}


class Part(Configured, nn.Module):
    """A module that a model file can store: its constructor's arguments and its tensors."""

    kind: ClassVar[str | None] = None
    has_network = False  # fitting it takes Lightning
    is_large = False  # so that folds are fitted one after another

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
    stays_on_cpu = False  # it is faster there, and then runs while a GPU computes the others


class Stage(Part):
    """A transform that is fitted on a training fold. `forward` treats each clip alone."""

    takes: tuple[Form, ...] = ("vector",)
    gives: Form | None = "vector"  # None: the form that it was given

    @in_batches
    def fit(self, inputs: Any, rows: TrainingRows) -> None:
        """Learn from the training clips. A fixed transform has nothing to learn."""


class NetworkStage(Stage):
    """A stage that was trained through an output layer, which the heads `softmax` and `output` read."""

    has_network = True

    def logits(self, outputs: Tensor) -> Tensor:
        """This stage's outputs (clips, width) -> (clips, classes or ratings)."""
        raise NotImplementedError


class Head(Part):
    """`forward` gives (clips, ratings), or class scores: the highest wins, and their softmax is `p_`."""

    takes: Form = "vector"
    learns: tuple[Kind, ...] = ("classes",)  # one without "votes" learns their labels

    def fit(self, inputs: Any, rows: TrainingRows) -> None:
        raise NotImplementedError

    def check(self, classes: tuple[str, ...], genders: tuple[str, ...]) -> None:
        """Raise a `UserError`, before anything is computed, if this head cannot work on such clips."""
