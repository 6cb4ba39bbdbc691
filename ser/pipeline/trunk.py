"""Features, stages and a head as one module. Cross-validation and prediction run the same object."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from torch import Tensor, nn

from ser.errors import UserError
from ser.frames import Value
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

        def through(stages: nn.Module, value: Inputs) -> Inputs:
            for stage in cast(Iterable[Stage], stages):
                value = value if "map" in stage.takes else _as_vectors(value)
                if fit is not None:
                    fit_on(stage, value, fit)
                value = value.map(stage)
                if isinstance(stage, NetworkStage):
                    outputs["logits"] = value.map(stage.logits)
            return value

        ends = [through(chain, features[name]) for name, chain in zip(self.names, self.branches, strict=True)]
        joined = ends[0] if len(ends) == 1 else Inputs.joined(list(map(_as_vectors, ends)))
        value = _as_vectors(through(self.stages, joined))
        if isinstance(value.first, Tensor):
            return outputs | {"vector": value.map(Tensor.float)}
        return outputs | {"frames": value}


class Pipeline(Part, kind="pipeline"):
    """Waveforms to one score for each of `labels`."""

    def __init__(self, features: dict[str, Feature], trunk: Trunk, head: Head, labels: list[str]) -> None:
        super().__init__()
        self.names = list(features)
        self.features = nn.ModuleList(features.values())
        self.trunk, self.head, self.labels = trunk, head, labels

    def forward(self, waves: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(clips, samples) at 16 kHz -> (clips, labels)."""
        values = (feature(waves, lengths) for feature in self.features)
        return self.classify(dict(zip(self.names, values, strict=True)))

    def classify(self, features: Mapping[str, Value]) -> Tensor:
        """Each branch's feature -> (clips, labels)."""
        return self.head(self.trunk(features)[self.head.takes]).double()
