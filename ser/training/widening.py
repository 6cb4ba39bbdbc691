"""A network run for all members of a stack at once."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from ser.support.seeded_layers import Dropout

KNOWN = (nn.Conv2d, nn.BatchNorm2d, nn.Flatten, nn.Linear, Dropout, nn.ReLU, nn.Tanh, nn.Hardtanh)


def run_widened(network: nn.Module, tensors: Mapping[str, Tensor], inputs: Tensor) -> Tensor:
    """(batch, members, ...) -> (members, batch, classes). `tensors` have the members first.

    `vmap` takes any network, but twice the operations: it moves the members' axis about at every layer.
    """
    layers = {name: each for name, each in network.named_modules() if not isinstance(each, nn.Sequential)}
    if not all(isinstance(layer, KNOWN) for layer in layers.values()):
        of_member = vmap(lambda own, rows: functional_call(network, own, rows), (0, 1), randomness="same")
        return of_member(dict(tensors), inputs)
    members = inputs.shape[1]
    # Maps have the members' channels side by side, and vectors have the members first.
    values = inputs.flatten(1, 2) if inputs.ndim > 3 else inputs.transpose(0, 1)
    for name, layer in layers.items():
        own = {
            key.removeprefix(f"{name}."): each for key, each in tensors.items() if key.startswith(f"{name}.")
        }
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
            wide = copy.copy(layer)
            vars(wide)["groups"] = members
            values = functional_call(
                wide, {key: each.flatten(0, min(1, each.ndim - 1)) for key, each in own.items()}, values
            )
        elif isinstance(layer, nn.Flatten):
            values = values.reshape(len(values), members, -1).transpose(0, 1)
        elif isinstance(layer, nn.Linear):
            values = torch.baddbmm(own["bias"][:, None], values, own["weight"].mT)
        elif isinstance(layer, Dropout):
            values = values * layer.mask(values.shape[1:], values.device)
        else:
            values = layer(values)
    return values
