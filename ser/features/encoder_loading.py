"""A checkpoint's weights into its network, in the wanted precision, without holding any of them twice."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor, nn

from ser.errors import UserError, unknown
from ser.features.encoder_files import Checkpoint
from ser.features.int8 import Int8Linear, suits_int8
from ser.support.threads import side_by_side

if TYPE_CHECKING:
    from ser.features.encoder_networks import Network

Precision = Literal["float32", "bfloat16", "int8"]
# By `model_type`, the entries of config.json that give the depth and the width.
SIZES = {
    "whisper": ("encoder_layers", "d_model"),
    **dict.fromkeys(("wav2vec2", "hubert", "wavlm"), ("num_hidden_layers", "hidden_size")),
}
# torch has stored a normalised kernel under two pairs of names.
OLDER_NAMES = {
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}


@cache
def depth_and_width(checkpoint: Checkpoint) -> tuple[int, int]:
    config = checkpoint.config()
    if (kind := config.get("model_type")) not in SIZES:
        raise UserError(f"Cannot use {checkpoint.name}. {unknown('kind of encoder', kind, SIZES)}")
    if missing := [key for key in SIZES[kind] if key not in config]:
        raise UserError(f"The encoder {checkpoint.name} is incomplete: it lacks '{missing[0]}'.")
    return config[SIZES[kind][0]], config[SIZES[kind][1]]


def load_network(
    checkpoint: Checkpoint,
    depth: int | None,
    precision: Precision,
    device: torch.device,
    int8_layer: Callable[[Tensor, Tensor | None], nn.Module] = Int8Linear,
) -> "Network":
    """Frozen, with its first `depth` layers. Only their linear maps have the reduced `precision`."""
    available, _ = depth_and_width(checkpoint)
    if depth is not None and depth > available:
        raise UserError(
            f"The encoder {checkpoint.name} has {available} layers, so it has no layer {depth}. "
            "Set method.layers, or method.layers=null for all."
        )
    config, tensors = checkpoint.config(), checkpoint.tensors()
    from ser.features.encoder_networks import NETWORKS

    with torch.random.fork_rng(devices=[]):  # transformers draws initial weights even where it keeps none
        network = NETWORKS[config["model_type"]](config, depth or available)
    model, read = network.model, _reader(checkpoint.name, tensors, network.prefixes)
    replaceable = {module for parent in network.replaceable() for module in parent.modules()}
    linear = {n: m for n, m in model.named_modules() if isinstance(m, nn.Linear) and m in replaceable}

    def to_int8(name: str) -> None:
        bias = None if linear[name].bias is None else read(f"{name}.bias", linear[name].bias)
        model.set_submodule(name, int8_layer(read(f"{name}.weight", linear[name].weight), bias))

    if precision == "int8":
        list(side_by_side(to_int8, [name for name in linear if suits_int8(linear[name].in_features)]))
    reduced = linear if precision == "bfloat16" else ()
    state = {
        name: read(name, empty).to(
            device, torch.bfloat16 if name.rpartition(".")[0] in reduced else torch.float32, copy=True
        )
        for name, empty in model.state_dict().items()
    }
    model.load_state_dict(state, assign=True)
    network.loaded()
    return network.to(device).requires_grad_(False).eval()


def _reader(
    encoder: str, tensors: Mapping[str, Callable[[], Tensor]], prefixes: tuple[str, ...]
) -> Callable[[str, Tensor], Tensor]:
    """A checkpoint with a decoder or a task's head keeps the encoder under a prefix."""

    def read(name: str, like: Tensor) -> Tensor:
        older = [name.removesuffix(new) + old for new, old in OLDER_NAMES.items() if name.endswith(new)]
        spellings = (prefix + each for prefix in prefixes for each in (name, *older))
        if (stored := next(filter(tensors.__contains__, spellings), None)) is None:
            raise UserError(f"The encoder {encoder} is incomplete: it lacks '{name}'.")
        if (tensor := tensors[stored]()).shape != like.shape:
            raise UserError(
                f"The encoder {encoder} does not fit its config.json: '{name}' has another shape."
            )
        return tensor

    return read
