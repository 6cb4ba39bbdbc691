"""The CNN's convolution with its pooling. On the CPU a fused kernel trains the first one."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class PooledConvolution(nn.Conv2d):
    """A padded convolution without bias, then a 2 × 2 max-pool along the axes that are long enough."""

    def __init__(self, channels: int, filters: int, size: int) -> None:
        super().__init__(channels, filters, size, padding=size // 2, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        if maps.is_cpu and maps.dtype == torch.float32 and not maps.requires_grad and min(maps.shape[2:]) > 1:
            from ser.kernels.convolution import LANES, SIZE

            if self.weight.shape[1:] == (1, SIZE, SIZE) and self.out_channels % LANES == 0:
                return _FusedPooledConvolution.apply(maps, self.weight)
        return self.definition(maps)

    def definition(self, maps: Tensor) -> Tensor:
        return functional.max_pool2d(super().forward(maps), [min(2, size) for size in maps.shape[2:]])


class _FusedPooledConvolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor) -> Tensor:
        from ser.kernels.convolution import SIZE, convolve_and_pool

        clips, _, height, width = maps.shape
        context.maps = functional.pad(maps[:, 0], [SIZE // 2] * 4).contiguous().numpy()
        pooled, winners = (maps.new_empty(clips, height // 2, width // 2, len(weight)) for _ in range(2))
        context.winners = winners.numpy()
        filters = weight.detach()[:, 0].permute(1, 2, 0).contiguous()
        convolve_and_pool(context.maps, filters.numpy(), pooled.numpy(), context.winners)
        return pooled.permute(0, 3, 1, 2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        from ser.kernels.convolution import SIZE, add_filter_gradient

        total = gradient.new_zeros(SIZE, SIZE, gradient.shape[1])
        by_cell = gradient.permute(0, 2, 3, 1).contiguous()
        add_filter_gradient(context.maps, by_cell.numpy(), context.winners, total.numpy())
        return None, total.permute(2, 0, 1)[:, None]
