"""Network layers whose randomness comes from a given generator, so that folds can train side by side."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """`initialise` gives it the generator for its masks."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.generator: torch.Generator | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training:
            return inputs
        draws = torch.rand(inputs.shape, generator=self.generator, device=inputs.device)
        return inputs * draws.ge_(self.rate).div_(1 - self.rate)


def initialise(network: nn.Module, generator: torch.Generator) -> None:
    """Draw torch's default initial weights from `generator`, which is on the network's device."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            bound = layer.weight[0].numel() ** -0.5
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator=generator)
        elif isinstance(layer, Dropout):
            layer.generator = generator
