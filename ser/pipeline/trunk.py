"""Features, stages and a head as one module. Cross-validation and prediction run the same object."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import cast

from torch import Tensor, nn

from ser.errors import UserError
from ser.frames import Frames, Value
from ser.parts import Feature, Form, Head, Inputs, NetworkStage, Part, Stage, TrainingRows
from ser.parts.inputs import fit_on

_WORDS = {
    "vector": "one vector a clip",
    "map": "a two-dimensional map",
    "frames": "a sequence of frames",
    "logits": "the scores of a trained network or of a fusion",
    "waves": "waveforms",
}


def refuse_form(part: str, takes: Sequence[Form], given: Form) -> UserError:
    needs = " or ".join(_WORDS[form] for form in takes)
    return UserError(f"{part} needs {needs}, but this method gives it {_WORDS[given]}.")


def _form_after(stages: Sequence[Stage], form: Form) -> Form:
    for stage in stages:
        if form not in stage.takes and not (form == "map" and "vector" in stage.takes):
            raise refuse_form(f"The stage {type(stage).__name__}", stage.takes, form)
        form = stage.gives or (form if form in stage.takes else "vector")
    return form


def _has_network(stages: Sequence[Stage]) -> bool:
    return any(isinstance(stage, NetworkStage) for stage in stages)


def _as_vectors(value: Inputs) -> Inputs:
    is_map = value.seconds is None and isinstance(value.first, Tensor) and value.first.ndim > 2
    return value.map(lambda maps: maps.flatten(1)) if is_map else value


def _suited(stage: Stage, value: Inputs) -> Inputs:
    return value if "map" in stage.takes else _as_vectors(value)


def _after(stages: Iterable[Stage], value: Inputs) -> Inputs:
    for stage in stages:
        value = _suited(stage, value).map(stage)
    return value


def _before(stage: Stage, earlier: Iterable[Stage], value: Inputs) -> Inputs:
    return _suited(stage, _after(earlier, value))


def _joined(ends: list[Inputs]) -> Inputs:
    return ends[0] if len(ends) == 1 else Inputs.joined(list(map(_as_vectors, ends)))


class Trunk(Part, kind="trunk"):
    """Everything fitted that heads share: each branch's stages, then those on the joined branches."""

    def __init__(self, branches: dict[str, list[Stage]], stages: list[Stage]) -> None:
        super().__init__()
        self.names = list(branches)
        self.branches = nn.ModuleList(nn.ModuleList(chain) for chain in branches.values())
        self.stages = nn.ModuleList(stages)

    def forms(self, features: Mapping[str, Feature]) -> list[Form]:
        """The forms that a head can take from this trunk, the main one first. Refuses what cannot work."""
        chains, stages = self.settings["branches"], self.settings["stages"]
        forms = {name: _form_after(chains[name], features[name].gives) for name in self.names}
        for name, form in forms.items():
            if form in ("frames", "waves") and len(forms) > 1:
                raise refuse_form(f"Joining the branch '{name}' to others", ["vector"], form)
        form = _form_after(stages, forms[self.names[0]] if len(forms) == 1 else "vector")
        form = "vector" if form == "map" else form
        return [form, "logits"] if any(isinstance(m, NetworkStage) for m in self.modules()) else [form]

    def check_head(self, title: str, head: Head, features: Mapping[str, Feature]) -> None:
        """Refuses a head that cannot read this trunk, or that would read only one of its networks."""
        if head.takes not in (forms := self.forms(features)):
            raise refuse_form(title, [head.takes], forms[0])
        if head.takes == "logits" and len(networks := self._rival_networks()) > 1:
            raise UserError(
                f"{title} reads one network, but the branches {', '.join(networks)} each have one. "
                "Leave that head out, or make each branch a member of method.fuse."
            )

    def _rival_networks(self) -> list[str]:
        """The branches that end in class scores of their own, unless a later network reads them all."""
        if _has_network(self.settings.get("stages", [])):
            return []
        return [name for name, chain in self.settings.get("branches", {}).items() if _has_network(chain)]

    def forward(self, features: Mapping[str, Value]) -> dict[Form, Value]:
        """Each branch's feature -> what heads take, by form."""
        outputs = self.encode({name: Inputs.of(features[name]) for name in self.names})
        return {form: value.whole() for form, value in outputs.items()}

    def encode(self, features: Mapping[str, Inputs], fit: TrainingRows | None = None) -> dict[Form, Inputs]:
        """`forward`, for any number of clips. Given training rows, it fits as it goes."""
        outputs: dict[Form, Inputs] = {}

        def through(stages: nn.Module, value: Inputs, rows: TrainingRows | None) -> Inputs:
            chain = list(cast(Iterable[Stage], stages))
            for done, stage in enumerate(chain):
                value = _suited(stage, value)
                if rows is not None:
                    fit_on(stage, value, rows.with_dev(partial(_before, stage, chain[:done])))
                # A head that only reads a network's output layer never asks for the training clips' values.
                is_slow = rows is not None and value.seconds is not None and isinstance(stage, NetworkStage)
                value = value.deferred(stage) if is_slow else value.map(stage)
                if isinstance(stage, NetworkStage):
                    outputs["logits"] = value.map(stage.logits)
            return value

        ends = [
            through(chain, features[name], fit and fit.with_dev(itemgetter(name)))
            for name, chain in zip(self.names, self.branches, strict=True)
        ]
        value = _as_vectors(through(self.stages, _joined(ends), fit and fit.with_dev(self._branches_of)))
        if isinstance(value.first, Tensor):
            return outputs | {"vector": value.map(Tensor.float)}
        return outputs | {"frames": value}

    def _branches_of(self, features: Mapping[str, Inputs]) -> Inputs:
        chains = zip(self.names, cast(Iterable[Iterable[Stage]], self.branches), strict=True)
        return _joined([_after(chain, features[name]) for name, chain in chains])


class Pipeline(Part, kind="pipeline"):
    """Waveforms to one score for each of `labels`, which name classes or ratings."""

    def __init__(self, features: dict[str, Feature], trunk: Trunk, head: Head, labels: list[str]) -> None:
        super().__init__()
        self.names = list(features)
        self.features = nn.ModuleList(features.values())
        self.trunk, self.head, self.labels = trunk, head, labels

    def forward(self, waves: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(clips, samples) at 16 kHz -> (clips, labels)."""
        return self.classify(self._features(waves, lengths))

    def embed(self, waves: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(clips, samples) -> (clips, width): the trunk's vectors, its mean frames, or a fusion's scores."""
        outputs = self.trunk(self._features(waves, lengths))
        value = next(outputs[form] for form in ("vector", "frames", "logits") if form in outputs)
        return value.reduce("mean") if isinstance(value, Frames) else value

    def _features(self, waves: Tensor, lengths: Tensor | None) -> dict[str, Value]:
        return {
            name: feature(waves, lengths) for name, feature in zip(self.names, self.features, strict=True)
        }

    def classify(self, features: Mapping[str, Value]) -> Tensor:
        """Each branch's feature -> (clips, labels)."""
        return self.head(self.trunk(features)[self.head.takes]).double()
