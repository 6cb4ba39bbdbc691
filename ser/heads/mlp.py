"""A perceptron with one hidden layer, trained by back-propagation with momentum."""

from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from ser.parts import Head, TrainingRows
from ser.stages.scaling import Standardise
from ser.support.memory import check_memory
from ser.support.seeded_layers import initialise
from ser.support.settings import Count, Positive, ProperFraction, Width

ACTIVATIONS = {"tanh": nn.Tanh, "ramp": nn.Hardtanh}


class MLP(Head, kind="mlp"):
    """`learning_rate` is for one row, as in on-line back-propagation: a batch's gradients are summed."""

    has_network = True
    learns = ("classes", "votes", "ratings")
    sizes: Tensor  # inputs and outputs

    def __init__(
        self,
        units: Width = 40,
        activation: Literal["tanh", "ramp"] = "tanh",
        learning_rate: Positive = 0.01,
        momentum: ProperFraction = 0.1,
        epochs: Count = 50,
        batch_size: Count = 32,
    ) -> None:
        super().__init__()
        self.units, self.activation = units, activation
        self.learning_rate, self.momentum = learning_rate, momentum
        self.epochs, self.batch_size = epochs, batch_size
        self.standardise = Standardise()

    def build(self) -> None:
        width, classes = self.sizes.tolist()
        layers = nn.Linear(width, self.units), ACTIVATIONS[self.activation](), nn.Linear(self.units, classes)
        self.network = nn.Sequential(*layers).to(self.sizes.device)

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        from ser.training import train

        check_memory(f"An MLP with units={self.units}", 8 * self.units * inputs.shape[1])  # and gradients
        self.standardise.fit(inputs, rows)
        self.keep(sizes=torch.tensor([inputs.shape[1], len(rows.target.names)], device=inputs.device))
        self.build()
        initialise(self.network, rows.generator(inputs.device))
        step = self.learning_rate * min(self.batch_size, len(inputs))  # the trainer's loss is a mean
        if rows.target.kind == "ratings":
            step /= self.units  # unlike a softmax's, their error's gradient has no bound
        train(
            "mlp",
            self.network,
            self.standardise(inputs),
            rows,
            epochs=self.epochs,
            batch_size=self.batch_size,
            optimiser=partial(torch.optim.SGD, lr=step, momentum=self.momentum, fused=True),
            dev=rows.dev and rows.dev.map(self.standardise),
            is_small=True,
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """(rows, width) -> (rows, classes)"""
        return self.network(self.standardise(inputs))
