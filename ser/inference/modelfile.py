"""The model file: tensors, and one JSON header. No pickle. The format is in docs/formats.md.

torch is imported late, since `read_info` does not need it.
"""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors

from ser.errors import UserError

if TYPE_CHECKING:
    from ser.pipeline.trunk import Pipeline

FORMAT_VERSION = 1
PIPELINE, TRAINED_ON = "pipeline.", "trained_on"


def to_bytes(pipeline: "Pipeline", info: Mapping[str, Any], trained_on: Collection[str]) -> bytes:
    """`trained_on` holds the content digests of the training clips."""
    import torch
    from safetensors.torch import save

    from ser.parts.description import describe

    state = pipeline.state_dict(prefix=PIPELINE)
    tensors = {name: t.cpu().clone(memory_format=torch.contiguous_format) for name, t in state.items()}
    tensors[TRAINED_ON] = torch.tensor(
        [list(bytes.fromhex(c)) for c in sorted(trained_on)], dtype=torch.uint8
    )
    header = json.dumps({"pipeline": describe(pipeline), "info": info})
    checksum = _checksum(header, safetensors.deserialize(save(tensors)))
    metadata = {"format_version": str(FORMAT_VERSION), "ser": header, "sha256": checksum}
    return save(tensors, metadata)


def read(path: Path, allow: Collection[str] = ()) -> tuple["Pipeline", dict[str, Any], set[str]]:
    """The arguments that `to_bytes` was given."""
    from safetensors.torch import load

    from ser.parts.description import rebuild

    header, content = _open(path)
    # Copied into torch's own memory, whose alignment can decide how a sum is rounded.
    tensors = {name: tensor.clone() for name, tensor in load(content).items()}
    try:
        pipeline = rebuild(header["pipeline"], allow)
        pipeline.load_state_dict({n.removeprefix(PIPELINE): t for n, t in tensors.items() if n != TRAINED_ON})
    except (UserError, RuntimeError) as error:
        raise UserError(f"Cannot load {path}. {error}") from None
    trained_on = {row.tobytes().hex() for row in tensors[TRAINED_ON].numpy()}
    return pipeline.eval(), header["info"], trained_on


def read_info(path: Path) -> dict[str, Any]:
    """What the file says of itself. It builds no part, so it needs no user's class."""
    return _open(path)[0]["info"]


def _open(path: Path) -> tuple[dict[str, Any], bytes]:
    """The header and the bytes of a file that is whole."""
    if not path.is_file():
        raise UserError(f"There is no model file {path}. A run saves its model as model.safetensors.")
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
    return json.loads(metadata["ser"]), content


def _checksum(header: str, tensors: list[tuple[str, dict[str, Any]]]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors):
        digest.update(f"{name}{tensor['shape']}".encode())
        digest.update(tensor["data"])
    return digest.hexdigest()
