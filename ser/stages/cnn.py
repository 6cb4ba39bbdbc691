"""The main paper's network: two convolutions and two dense layers, from a map to a short vector."""

from functools import partial

import torch
from torch import Tensor, nn

from ser.layers import Dropout, initialise
from ser.parts import NetworkStage, TrainingRows
from ser.settings import Count, NonNegative, Positive, ProperFraction
from ser.stages.convolution import Encoder, block

CHUNK = 32  # clips at a time in `forward`, so that the activations stay in the processor's cache


class CNN(NetworkStage, kind="cnn"):
    """(clips, height, width) -> (clips, outputs), trained through a linear softmax layer."""

    takes = ("map",)
    sizes: Tensor  # height, width, classes

    def __init__(
        self,
        filters: Count = 32,
        hidden: Count = 128,
        outputs: Count = 50,
        dropout: ProperFraction = 0.3,
        epochs: Count = 30,
        batch_size: Count = 32,
        learning_rate: Positive = 3e-3,
        weight_decay: NonNegative = 1e-2,
    ) -> None:
        super().__init__()
        self.filters, self.hidden, self.outputs, self.dropout = filters, hidden, outputs, dropout
        self.epochs, self.batch_size = epochs, batch_size
        self.optimiser = partial(torch.optim.AdamW, lr=learning_rate, weight_decay=weight_decay, fused=True)

    def build(self) -> None:
        *shape, classes = self.sizes.tolist()
        height, width = (max(1, size // 4) for size in shape)  # after two pools
        self.encoder = Encoder(
            *block(1, self.filters, 5),
            *block(self.filters, self.filters, 3),
            nn.Flatten(),
            Dropout(self.dropout),
            nn.Linear(self.filters * height * width, self.hidden),
            nn.ReLU(inplace=True),
            Dropout(self.dropout),
            nn.Linear(self.hidden, self.outputs),
            nn.Tanh(),  # bounded, so that new speakers' outputs fall in the levels that training filled
        )
        self.classifier = nn.Linear(self.outputs, classes)
        # In float32 a clip's outputs vary with its batch, by enough to cross a quantiser's level.
        self.to(self.sizes.device, torch.float64)

    def untrained(self, maps: Tensor, rows: TrainingRows) -> nn.Module:
        """New layers for such maps, in float32: (clips, 1, height, width) -> (clips, classes).

        Call `double()` on them after training.
        """
        self.keep(sizes=torch.tensor([*maps.shape[1:], len(rows.classes)], device=maps.device))
        self.build()
        network = nn.Sequential(self.encoder, self.classifier).float()
        initialise(network, rows.generator(maps.device))
        return network.to(memory_format=torch.channels_last)

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        from ser.training import train

        network = self.untrained(inputs, rows)
        train(
            "cnn",
            network,
            inputs.float()[:, None],
            rows,
            epochs=self.epochs,
            batch_size=self.batch_size,
            optimiser=self.optimiser,
            one_cycle=True,
        )
        network.double()

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([self.encoder(chunk.double()[:, None]) for chunk in inputs.split(CHUNK)])

    def logits(self, outputs: Tensor) -> Tensor:
        return self.classifier(outputs)
