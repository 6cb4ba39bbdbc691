"""A model's features, stages and head, joined into one graph."""

import copy
import json
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import onnx_ir as ir
import torch
from torch import Tensor, nn

from ser import SAMPLE_RATE, __version__
from ser.errors import UserError, in_one_line
from ser.features.speech import Trimmed
from ser.inference.export.features import EXPORTED, SAMPLES, Features
from ser.inference.export.graph import Graph
from ser.inference.export.trials import trial_waves
from ser.parts import Feature, Head, NetworkStage, Stage
from ser.pipeline.trunk import Pipeline, Trunk
from ser.stages.finetuning import FineTuned

if TYPE_CHECKING:
    from ser.inference.model import Model

PRODUCER = "ser"
MOST_BYTES = 2**31 - 2**24  # of weights: protobuf's limit, less room for the graph


def unknown_parts(model: "Model") -> Iterator[nn.Module]:
    """The features, and the stages on waveforms, that there is no graph for."""
    pending: list[Any] = list(model.pipeline.features)
    for feature in pending:
        if type(feature) not in EXPORTED:
            yield feature
        pending += [feature.feature] if isinstance(feature, Trimmed) else []
    for part in model.pipeline.trunk.modules():
        if "waves" in getattr(part, "takes", ()) and type(part) is not FineTuned:
            yield part


def name_of(part: nn.Module) -> str:
    return f"'{getattr(part, 'kind', None) or type(part).__name__}'"


def converted(model: "Model") -> ir.Model:
    pipeline, tuned = model.pipeline, _fine_tuned(model)
    graph = Graph("wave", torch.from_numpy(next(trial_waves()))[None], SAMPLES)
    features, wires = Features(graph), []
    for name, feature in zip(pipeline.names, pipeline.features, strict=True):
        wire = features.of(cast(Feature, feature), graph.source)
        wires.append(features.fine_tuned(tuned[name], wire) if name in tuned else wire)
    stand_ins: dict[int, Any] = {id(stage): _AfterPooling(stage) for stage in tuned.values()}
    rest = copy.deepcopy(pipeline, stand_ins | {id(each): None for each in pipeline.features})

    def outputs(*values: Tensor) -> Tensor:
        return model.finished(rest.classify(dict(zip(pipeline.names, values, strict=True)))).float()

    try:
        result = graph.add(outputs, *wires, uses=rest)
    except Exception as error:  # the exporter raises whatever it meets, and a user's part may too
        cause = in_one_line(error)
        raise UserError(f"The part {name_of(_culprit(error, rest))} cannot be exported ({cause}).") from None
    whole = graph.model("ratings" if model.ratings else "probabilities", result)
    whole.producer_name, whole.producer_version = PRODUCER, __version__
    whole.metadata_props["labels"] = json.dumps(model.ratings or model.labels, ensure_ascii=False)
    whole.metadata_props["sample_rate"] = str(SAMPLE_RATE)
    weights = (each.const_value for each in whole.graph.initializers.values())
    if sum(each.nbytes for each in weights if each is not None) > MOST_BYTES:
        raise UserError("One ONNX file holds at most 2 GB. Train with fewer method.layers.")
    return whole


def _fine_tuned(model: "Model") -> dict[str, FineTuned]:
    """By the feature that each reads."""
    trunks = (each for each in model.pipeline.trunk.modules() if type(each) is Trunk)
    chains = (
        (name, [*own, *each.settings["stages"]])
        for each in trunks
        for name, own in each.settings["branches"].items()
    )
    return {name: chain[0] for name, chain in chains if chain and isinstance(chain[0], FineTuned)}


class _AfterPooling(NetworkStage):
    """The rest of a `FineTuned` stage."""

    def __init__(self, stage: FineTuned) -> None:
        super().__init__()
        self.scale, self.output = stage.scale, stage.output

    def forward(self, inputs: Tensor) -> Tensor:
        return self.scale(inputs)

    def logits(self, outputs: Tensor) -> Tensor:
        return self.output(outputs)


def _culprit(error: BaseException, pipeline: Pipeline) -> nn.Module:
    """The innermost part that was running, or else the head."""
    running = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    return [pipeline.head, *(each for each in running if isinstance(each, Stage | Head))][-1]
