"""Network layers whose randomness comes from a given generator, so that folds can train side by side."""

import math

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """`initialise` gives it the generator for its masks."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.generator: torch.Generator | None = None

    def extra_repr(self) -> str:
        return f"rate={self.rate}"

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs * self.mask(inputs.shape, inputs.device) if self.training else inputs

    def mask(self, shape: torch.Size, device: torch.device) -> Tensor:
        draws = random_bytes(1, shape.numel(), self.generator, device)[0, : shape.numel()].view(shape)
        return (draws >= min(255, math.ceil(256 * self.rate))) / (1 - self.rate)


def random_bytes(rows: int, least: int, generator: torch.Generator | None, device: torch.device) -> Tensor:
    """(rows, at least `least`): a draw for each unit would take a twentieth of a step."""
    words = torch.empty(rows, -(-least // 8), dtype=torch.int64, device=device)
    return words.random_(-(2**63), None, generator=generator).view(torch.uint8)


def initialise(network: nn.Module, generator: torch.Generator) -> None:
    """Draw torch's default initial weights from `generator`, which is on the network's device."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            bound = layer.weight[0].numel() ** -0.5
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator=generator)
        elif isinstance(layer, Dropout):
            layer.generator = generator


def own_generators(network: nn.Module) -> list[torch.Generator]:
    return [layer.generator for layer in network.modules() if isinstance(layer, Dropout) and layer.generator]


def changing_state(network: nn.Module) -> dict[str, Tensor]:
    """Its `state_dict` without the frozen parameters."""
    frozen = {name for name, each in network.named_parameters() if not each.requires_grad}
    return {name: each for name, each in network.state_dict().items() if name not in frozen}
