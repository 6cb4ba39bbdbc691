"""A model's parts joined into one graph, which is checked against the model before it is kept."""

import copy
import json
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import onnx_ir as ir
import onnxruntime
import torch
from torch import Tensor, nn

from ser import SAMPLE_RATE, __version__
from ser.errors import UserError
from ser.inference.export.features import EXPORTED, SAMPLES, Features
from ser.inference.export.graph import Graph
from ser.inference.export.trials import trial_waves
from ser.parts import Feature, Head, NetworkStage, Stage
from ser.pipeline.trunk import Pipeline, Trunk
from ser.stages.finetuning import FineTuned
from ser.support.files import refuse_anothers, writing_whole
from ser.support.progress import say

if TYPE_CHECKING:
    from ser.inference.model import Model

PRODUCER = "ser"
SIGNATURE = rb"\A\x08.\x12\x03ser\x1a"  # protobuf: the format's version, then the producer's name
MOST_BYTES = 2**31 - 2**24  # of weights: protobuf's limit, less room for the graph
TOLERANCE = 0.05
LEAST_PROBABILITY, LEAST_SPREAD = 1e-30, 1e-3
FATAL = 4  # of onnxruntime's levels of logging
CAN = "ser export takes auditory, the encoder methods and finetune."


def export(model: "Model", path: Path) -> float:
    """Returns the file's largest difference from the model, as a share of its outputs' spread."""
    if path.suffix.lower() != ".onnx":
        raise UserError(f"Cannot export to {path}. End its name with .onnx.")
    refuse_anothers(path, SIGNATURE, "Choose another name.")
    if model.device.type != "cpu":
        raise UserError("Export a model that is on the CPU: load it without a device.")
    for part in _unknown_parts(model):
        raise UserError(f"The part {_name(part)} cannot be exported. {CAN}")
    say("Exporting. This takes a minute or two.")
    with writing_whole(path) as draft:
        draft.touch()  # so that a folder that cannot be written is refused at once
        ir.save(_converted(model), draft, "protobuf")
        if not (difference := _difference(model, draft)) <= TOLERANCE:
            raise UserError(
                f"{path} is not written: its outputs differ from the model's by {difference:.0%}."
            )
    return difference


def _unknown_parts(model: "Model") -> Iterator[nn.Module]:
    """The features, and the stages on waveforms, that there is no graph for."""
    pending: list[Any] = list(model.pipeline.features)
    for feature in pending:
        if type(feature) not in EXPORTED:
            yield feature
        pending += [
            each for each in feature.children() if isinstance(each, Feature) and feature.kind == "trimmed"
        ]
    for part in model.pipeline.trunk.modules():
        if "waves" in getattr(part, "takes", ()) and type(part) is not FineTuned:
            yield part


def _name(part: nn.Module) -> str:
    return f"'{getattr(part, 'kind', None) or type(part).__name__}'"


def _converted(model: "Model") -> ir.Model:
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
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"The part {_name(_culprit(error, rest))} cannot be exported ({cause}).") from None
    converted = graph.model("ratings" if model.ratings else "probabilities", result)
    converted.producer_name, converted.producer_version = PRODUCER, __version__
    converted.metadata_props["labels"] = json.dumps(model.ratings or model.labels, ensure_ascii=False)
    converted.metadata_props["sample_rate"] = str(SAMPLE_RATE)
    if (
        sum(each.const_value.nbytes for each in converted.graph.initializers.values() if each.const_value)
        > MOST_BYTES
    ):
        raise UserError(
            "One ONNX file holds at most 2 GB. Train with fewer method.layers, or a smaller encoder."
        )
    return converted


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


def _difference(model: "Model", path: Path) -> float:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL
    waves = list(trial_waves())
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        theirs = np.concatenate([session.run(None, {"wave": wave[None]})[0] for wave in waves])
    except Exception as error:  # its errors share no base
        cause = " ".join(str(error).split())[:200]
        raise UserError(
            f"The part {_name(model.pipeline.head)} or one before it cannot be exported ({cause})."
        ) from None
    both = np.stack([np.array([model.hear("", wave).values for wave in waves]), theirs])
    if model.labels:  # as logits, which differ even where the model is sure
        both = np.log(both.clip(LEAST_PROBABILITY))
        both -= both.mean(axis=2, keepdims=True)
    spread = np.abs(both[0] - (both[0].mean(axis=0) if model.ratings else 0)).max(
        axis=0 if model.ratings else None
    )
    return float((np.abs(both[0] - both[1]) / np.maximum(spread, LEAST_SPREAD)).max())
