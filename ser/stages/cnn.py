"""The main paper's network: two convolutions and two dense layers, from a map to a short vector."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from ser.parts import NetworkStage, TrainingRows
from ser.support.memory import check_memory
from ser.support.seeded_layers import Dropout, initialise
from ser.support.settings import Count, NonNegative, Positive, ProperFraction, Size, Width

CHUNK = 32  # clips at a time in `forward`, so that the activations stay in the processor's cache
GPU_CHUNK = 1024
CONVOLUTIONAL_LAYERS = 7  # two blocks, and the flattening


class PooledConvolution(nn.Conv2d):
    """A padded convolution without bias, then a 2 × 2 max-pool along the axes that are long enough."""

    def __init__(self, channels: int, filters: int, size: int) -> None:
        super().__init__(channels, filters, size, padding=size // 2, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        return max_pool2d(super().forward(maps), [min(2, size) for size in maps.shape[2:]])


def _block(channels: int, filters: int, size: int) -> list[nn.Module]:
    """Pooling comes first, so that the rest works on a quarter of the values."""
    return [PooledConvolution(channels, filters, size), nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]


class CNN(NetworkStage, kind="cnn"):
    """(clips, height, width) -> (clips, outputs), trained through a linear softmax layer."""

    takes = ("map",)
    sizes: Tensor  # height, width, classes

    def __init__(
        self,
        filters: Size = 32,
        hidden: Width = 128,
        outputs: Width = 50,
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
        self._check_size(cells=1, bytes_each=8)

    def _check_size(self, cells: int, bytes_each: int) -> None:
        """`cells` is the size of a pooled map, which only the features can tell."""
        weights = 9 * self.filters**2 + self.hidden * (self.filters * cells + self.outputs)
        sizes = f"filters={self.filters}, hidden={self.hidden} and outputs={self.outputs}"
        check_memory(f"A CNN with {sizes}", bytes_each * weights)

    def build(self) -> None:
        *shape, classes = self.sizes.tolist()
        height, width = (max(1, size // 4) for size in shape)  # after two pools
        self.encoder = nn.Sequential(
            *_block(1, self.filters, 5),
            *_block(self.filters, self.filters, 3),
            nn.Flatten(),
            Dropout(self.dropout),
            nn.Linear(self.filters * height * width, self.hidden),
            nn.ReLU(inplace=True),
            Dropout(self.dropout),
            nn.Linear(self.hidden, self.outputs),
            nn.Tanh(),  # bounded, so that new speakers' outputs fall in the levels that training filled
        )
        self.classifier = nn.Linear(self.outputs, classes)
        # By torch in float32, a clip's outputs vary with its batch by enough to cross a quantiser's level.
        self.to(self.sizes.device, torch.float64)

    def untrained(self, maps: Tensor, rows: TrainingRows) -> nn.Module:
        """New layers for such maps, in float32: (clips, 1, height, width) -> (clips, classes).

        Call `double()` on them after training.
        """
        # Each weight has a gradient and two moments.
        self._check_size(math.prod(max(1, size // 4) for size in maps.shape[1:]), bytes_each=16)
        self.keep(sizes=torch.tensor([*maps.shape[1:], len(rows.target.names)], device=maps.device))
        self.build()
        network = nn.Sequential(self.encoder, self.classifier).float()
        initialise(network, rows.generator(maps.device))
        return network.to(memory_format=torch.channels_last)

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        from ser.stages import fused_cnn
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
            dev=rows.dev and rows.dev.map(lambda maps: maps.float()[:, None]),
            is_small=self._is_plain,
            fused=fused_cnn.FusedSteps if self._suits_kernels(inputs) else None,
        )
        network.double()

    def forward(self, inputs: Tensor) -> Tensor:
        from ser.stages import fused_cnn

        chunks = inputs.split(CHUNK if inputs.is_cpu else GPU_CHUNK)
        if self.training or torch.is_grad_enabled() or not self._suits_kernels(inputs):
            return torch.cat([self.encoder(chunk.double()[:, None]) for chunk in chunks])
        dense = self.encoder[CONVOLUTIONAL_LAYERS:]
        return torch.cat([dense(values.double()) for values in fused_cnn.convolved(self, chunks)])

    @property
    def _is_plain(self) -> bool:
        """False for a subclass with layers or an optimiser of its own."""
        return type(self).build is CNN.build and getattr(self.optimiser, "func", None) is torch.optim.AdamW

    def _suits_kernels(self, maps: Tensor) -> bool:
        from ser.stages import fused_cnn

        return self._is_plain and fused_cnn.suits(self.filters, self.hidden, maps)

    def logits(self, outputs: Tensor) -> Tensor:
        return self.classifier(outputs)
