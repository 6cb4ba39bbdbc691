"""The model file: tensors, and one JSON header. No pickle. The format is in docs/formats.md.

torch is imported late, since `read_info` does not need it.
"""

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import safetensors

from ser.errors import UserError
from ser.inference.ready import READY

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from ser.pipeline.trunk import Pipeline

FORMAT_VERSION = 3
PIPELINE, TRAINED_ON, PRINTS = "pipeline.", "trained_on", "fingerprints"


class TrainingClips(NamedTuple):
    """What recognises a model's training clips. Version 1 has no fingerprints."""

    contents: set[str]
    fingerprints: list["np.ndarray"]


def to_bytes(pipeline: "Pipeline", info: Mapping[str, Any], trained_on: TrainingClips) -> bytes:
    import numpy as np
    import torch
    from safetensors.torch import save

    from ser.audio.fingerprint import FINGERPRINT_BYTES
    from ser.parts.description import describe

    state = pipeline.state_dict(prefix=PIPELINE)
    tensors = {name: t.cpu().clone(memory_format=torch.contiguous_format) for name, t in state.items()}
    tensors[TRAINED_ON] = torch.tensor(
        [list(bytes.fromhex(c)) for c in sorted(trained_on.contents)], dtype=torch.uint8
    )
    prints = [each for each in trained_on.fingerprints if len(each)]
    tensors[PRINTS] = torch.from_numpy(np.array(prints, np.uint8).reshape(-1, FINGERPRINT_BYTES))
    header = json.dumps({"pipeline": describe(pipeline), "info": info})
    checksum = _checksum(header, safetensors.deserialize(save(tensors)))
    metadata = {"format_version": str(FORMAT_VERSION), "ser": header, "sha256": checksum}
    return save(tensors, metadata)


def read(path: Path, allow: Collection[str] = ()) -> tuple["Pipeline", dict[str, Any], TrainingClips]:
    """The arguments that `to_bytes` was given."""
    from safetensors.torch import load

    header, content = _open(path)
    tensors = load(content)
    try:
        pipeline = restore(header["pipeline"], tensors, allow)
    except (UserError, RuntimeError) as error:
        raise UserError(f"Cannot load {path}. {error}") from None
    contents = {row.tobytes().hex() for row in tensors[TRAINED_ON].numpy()}
    if lender := header["info"].get("fingerprints_in"):  # the ready models have the same clips
        tensors = load(_open(READY[lender])[1])
    prints = list(tensors[PRINTS].numpy()) if PRINTS in tensors else []
    return pipeline, header["info"], TrainingClips(contents, prints)


def restore(description: Any, tensors: Mapping[str, "Tensor"], allow: Collection[str]) -> "Pipeline":
    from ser.parts.description import rebuild

    pipeline = rebuild(description, allow)
    # Copied into torch's own memory, whose alignment can decide how a sum is rounded.
    state = {n.removeprefix(PIPELINE): t.clone() for n, t in tensors.items() if n.startswith(PIPELINE)}
    pipeline.load_state_dict(state)
    return pipeline.eval()


def read_info(path: Path) -> dict[str, Any]:
    """What the file says of itself. It builds no part, so it needs no user's class."""
    return _open(path)[0]["info"]


def _open(path: Path) -> tuple[dict[str, Any], bytes]:
    """The header and the bytes of a file that is whole."""
    if os.path.isdir(path):  # noqa: PTH112
        raise UserError(
            f"The folder {path} holds no model. If its training was stopped, run that again to finish it. "
            f"Otherwise name a finished run's folder, or {' or '.join(READY)}."
        )
    if not path.is_file():
        raise UserError(
            f"There is no model file {path}. Name a finished run's folder, its model.safetensors, "
            f"or a model that comes with ser: {' or '.join(READY)}."
        )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        content = path.read_bytes()
        tensors = safetensors.deserialize(content)
    except (safetensors.SafetensorError, OSError):
        raise UserError(f"{path} is damaged, or is not a model file.") from None
    version = metadata.get("format_version", "")
    if not version.isdecimal() or "ser" not in metadata:
        raise UserError(f"{path} is not a model of ser.")
    if int(version) > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade ser."
        )
    if metadata.get("sha256") != _checksum(metadata["ser"], tensors):
        raise UserError(f"{path} is damaged: its checksum is wrong. Copy it again.")
    header = json.loads(metadata["ser"])
    if version == "1":
        header["info"] |= {"needs_speech": not header["info"]["data"]["synthetic"], "telephone_band": False}
    header["info"].setdefault("target", "classes")  # which is all that versions 1 and 2 knew
    return header, content


def _checksum(header: str, tensors: list[tuple[str, dict[str, Any]]]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors):
        digest.update(f"{name}{tensor['shape']}".encode())
        digest.update(tensor["data"])
    return digest.hexdigest()
