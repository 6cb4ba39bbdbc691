"""The CNN's blocks: a convolution, a max-pool, batch normalisation and a rectifier.

On the CPU, fused kernels run them in float32, a clip at a time, so that no clip's sums depend on its batch.
"""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

BLOCK = 3  # layers


class PooledConvolution(nn.Conv2d):
    """A padded convolution without bias, then a 2 × 2 max-pool along the axes that are long enough."""

    def __init__(self, channels: int, filters: int, size: int) -> None:
        super().__init__(channels, filters, size, padding=size // 2, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        return functional.max_pool2d(super().forward(maps), [min(2, size) for size in maps.shape[2:]])


def block(channels: int, filters: int, size: int) -> list[nn.Module]:
    """Pooling comes first, so that the rest works on a quarter of the values."""
    return [PooledConvolution(channels, filters, size), nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]


class Encoder(nn.Sequential):
    """A 5 × 5 block of one channel, a 3 × 3 block, and any further layers."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self._suits_kernels(maps):
            return self.definition(maps)
        from ser.kernels import first_convolution, second_convolution

        layers: list[Any] = list(self)
        values = maps.float()
        for kernels in (first_convolution, second_convolution):
            (convolution, norm, _), layers = layers[:BLOCK], layers[BLOCK:]
            parameters = (each.float() for each in (convolution.weight, norm.weight, norm.bias))
            values = _FusedBlock.apply(kernels, norm, values, *parameters)
        values = values.to(maps.dtype)
        for layer in layers:
            values = layer(values)
        return values

    def definition(self, maps: Tensor) -> Tensor:
        return super().forward(maps)

    def _suits_kernels(self, maps: Tensor) -> bool:
        """They train in float32, or only predict."""
        if not maps.is_cpu or maps.requires_grad or min(maps.shape[2:]) < 4:
            return False
        from ser.kernels.pooling import MOST_FILTERS
        from ser.kernels.products import COLUMNS

        filters = len(next(self.parameters()))
        has_task = maps.dtype == torch.float32 if self.training else not torch.is_grad_enabled()
        return has_task and filters % COLUMNS == 0 and filters <= MOST_FILTERS


def _channels_last(tensor: Tensor) -> Any:
    return tensor.detach().permute(0, 2, 3, 1).contiguous().numpy()


def _channels_second(array: Any) -> Tensor | None:
    return None if array is None else torch.from_numpy(array.transpose(0, 3, 1, 2))


class _FusedBlock(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, kernels: ModuleType, norm: Any, maps: Tensor, weight: Tensor, gain: Tensor, bias: Tensor
    ) -> Tensor | None:
        from ser.kernels.normalisation import Normalisation, moments

        context.kernels, context.inputs = kernels, (_channels_last(maps), _channels_last(weight))
        pooled, context.winners = kernels.forward(*context.inputs)
        if norm.training:
            mean, variance = moments(pooled)
            cells = pooled.size // len(mean)
            norm.running_mean.lerp_(torch.from_numpy(mean), norm.momentum)
            norm.running_var.lerp_(torch.from_numpy(variance * (cells / max(cells - 1, 1))), norm.momentum)
            norm.num_batches_tracked.add_(1)
        else:
            mean, variance = norm.running_mean.float().numpy(), norm.running_var.float().numpy()
        context.norm = Normalisation(pooled, mean, variance + norm.eps, gain.numpy(), bias.numpy())
        return _channels_second(context.norm.output)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        of_pooled, *of_norm = context.norm.gradients(_channels_last(gradient))
        of_inputs = context.kernels.backward(*context.inputs, context.winners, of_pooled)
        return None, None, *map(_channels_second, of_inputs), *map(torch.from_numpy, of_norm)
