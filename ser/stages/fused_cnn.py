"""The CNN by CPU kernels, on its own parameters: its convolutions, and a whole training step.

A step allocates nothing and builds no graph. By torch's modules, that overhead is half of its time.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from ser.kernels import dense
from ser.kernels.first_convolution import FirstConvolution
from ser.kernels.normalisation import Normalisation
from ser.kernels.pooling import MOST_FILTERS
from ser.kernels.products import COLUMNS
from ser.kernels.second_convolution import SecondConvolution
from ser.layers import Dropout

if TYPE_CHECKING:
    from ser.stages.cnn import CNN


def suits(cnn: "CNN", maps: Tensor) -> bool:
    """Whether the kernels take such filters, and such `maps` (clips, height, width)."""
    fits_vectors = cnn.filters % COLUMNS == 0 and cnn.filters <= MOST_FILTERS
    return fits_vectors and maps.is_cpu and len(maps) > 0 and min(maps.shape[1:]) >= 4


def _array(tensor: Tensor) -> np.ndarray:
    """A view of a float32 tensor, else a copy. Filters are (filters, height, width, channels)."""
    array = tensor.detach().float().numpy()
    return array.transpose(0, 2, 3, 1) if array.ndim == 4 else array


def _gradient(parameter: Tensor) -> np.ndarray:
    parameter.grad = torch.zeros_like(parameter)
    return _array(parameter.grad)


def _layers(network: nn.Module, kind: type) -> list[Any]:
    return [layer for layer in network.modules() if isinstance(layer, kind)]


class FusedBlocks:
    """Both convolutional blocks, for up to `shape` (clips, height, width). Each clip has its own sums."""

    def __init__(self, cnn: "CNN", shape: tuple[int, ...]) -> None:
        first, second = (_array(layer.weight) for layer in _layers(cnn, nn.Conv2d))
        self.first = FirstConvolution(shape, first)
        self.second = SecondConvolution(self.first.pooled.shape, second)
        self.modules = _layers(cnn, nn.BatchNorm2d)
        self.running = [(_array(norm.running_mean), _array(norm.running_var)) for norm in self.modules]
        self.norms = [
            Normalisation(pooled.shape, _array(norm.weight), _array(norm.bias), norm.eps)
            for pooled, norm in zip((self.first.pooled, self.second.pooled), self.modules, strict=True)
        ]

    def __call__(self, maps: np.ndarray, momentum: float = 0) -> np.ndarray:
        """(clips, height, width) -> (clips, filters, cells), a view that the next call overwrites."""
        values = self.norms[0].forward(self.first.forward(maps), self.running[0], momentum)
        values = self.norms[1].forward(self.second.forward(values), self.running[1], momentum)
        return _by_filter(values)


def _by_filter(values: np.ndarray) -> np.ndarray:
    """The kernels' (clips, rows, columns, filters) in the order that torch flattens."""
    return values.reshape(len(values), -1, values.shape[3]).swapaxes(1, 2)


class FusedStep:
    """Sets the gradient of every parameter of a float32 `cnn`, for batches of up to `clips`."""

    def __init__(self, cnn: "CNN", clips: int) -> None:
        shape = (clips, *cnn.sizes.tolist()[:2])
        self.blocks, self.rate = FusedBlocks(cnn, shape), np.float32(cnn.dropout)
        self.generator = _layers(cnn, Dropout)[0].generator
        self.of_filters = [_gradient(layer.weight) for layer in _layers(cnn, nn.Conv2d)]
        self.of_norms = [(_gradient(norm.weight), _gradient(norm.bias)) for norm in self.blocks.modules]
        wide, *small = (
            (_array(layer.weight), _array(layer.bias), _gradient(layer.weight), _gradient(layer.bias))
            for layer in _layers(cnn, nn.Linear)
        )
        self.wide, self.small = tuple(map(torch.from_numpy, wide)), tuple(small)
        units, width = wide[0].shape
        self.flat, self.hidden = torch.empty(clips, width), torch.empty(clips, units)
        self.draws = torch.empty(clips * (width + units))
        self.scratch = np.empty((4, max(units, *small[1][0].shape)), np.float32)

    def __call__(self, maps: Tensor, labels: Tensor, weights: Tensor) -> float:
        """(clips, 1, height, width), (clips,), (clips,) -> the mean weighted loss."""
        clips, blocks, (weight, bias, of_weight, of_bias) = len(maps), self.blocks, self.wide
        flat, hidden = self.flat[:clips], self.hidden[:clips]
        draws = self.draws[: flat.numel() + hidden.numel()].uniform_(generator=self.generator).numpy()

        convolved = blocks(maps.numpy()[:, 0], blocks.modules[0].momentum)
        kept, first_draws = (
            flat.numpy().reshape(convolved.shape),
            draws[: flat.numel()].reshape(convolved.shape),
        )
        dense.drop(convolved, first_draws, self.rate, kept)
        torch.addmm(bias, flat, weight.T, out=hidden)
        second_draws, targets = draws[flat.numel() :].reshape(hidden.shape), (labels.numpy(), weights.numpy())
        loss = dense.finish(hidden.numpy(), second_draws, self.rate, self.small, *targets, self.scratch)

        torch.sum(hidden, dim=0, out=of_bias)
        torch.mm(hidden.T, flat, out=of_weight)
        torch.mm(hidden, weight, out=flat)
        gradient = blocks.second.of_pooled[:clips]
        dense.drop(kept, first_draws, self.rate, _by_filter(gradient))
        blocks.norms[1].backward(gradient, *self.of_norms[1])
        gradient = blocks.second.backward(gradient, self.of_filters[1])
        blocks.norms[0].backward(gradient, *self.of_norms[0])
        blocks.first.backward(gradient, self.of_filters[0])
        for norm in blocks.modules:
            norm.num_batches_tracked.add_(1)
        return loss
