"""The exported file, which is checked against the model before it is kept."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx_ir as ir

from ser.errors import UserError, in_one_line
from ser.inference.export.pipeline import PRODUCER, converted, name_of, unknown_parts
from ser.inference.export.trials import trial_waves
from ser.support.files import refuse_anothers, writing_whole
from ser.support.progress import say

if TYPE_CHECKING:
    from ser.inference.model import Model

SIGNATURE = rb"\A\x08.\x12\x03%s\x1a" % PRODUCER.encode()  # protobuf: the format's version, then the producer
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
    for part in unknown_parts(model):
        raise UserError(f"The part {name_of(part)} cannot be exported. {CAN}")
    with writing_whole(path) as draft:
        draft.touch()  # so that a folder that cannot be written is refused at once
        say("Exporting. This takes a minute or two.")
        ir.save(converted(model), draft, "protobuf")
        if not (difference := _difference(model, draft)) <= TOLERANCE:
            raise UserError(
                f"{path} is not written: its outputs differ from the model's by {difference:.0%}."
            )
    return difference


def _difference(model: "Model", path: Path) -> float:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it calls home
    import onnxruntime

    waves, options = list(trial_waves()), onnxruntime.SessionOptions()
    options.log_severity_level = FATAL
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        theirs = np.concatenate([session.run(None, {"wave": wave[None]})[0] for wave in waves])
    except Exception as error:  # its errors share no base
        cause, head = in_one_line(error), name_of(model.pipeline.head)
        raise UserError(f"The part {head}, or one before it, cannot be exported ({cause}).") from None
    ours = np.array([model.hear("", wave).values for wave in waves])
    if model.ratings:
        spread = abs(ours - ours.mean(axis=0)).max(axis=0).clip(LEAST_SPREAD)
        return float((abs(ours - theirs) / spread).max())
    logits = np.log(np.stack([ours, theirs]).clip(LEAST_PROBABILITY))  # these differ even where it is sure
    logits -= logits.mean(axis=2, keepdims=True)
    return float(abs(logits[0] - logits[1]).max() / max(abs(logits[0]).max(), LEAST_SPREAD))
