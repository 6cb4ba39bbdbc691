"""Filters whose frequencies and widths can be trained, within bounds that keep them stable."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn


class Tunable(nn.Module):
    """A bank of filters, each with two shifts: parameters if `trainable`, else buffers.

    A shift of zero is the configured filter, so weight decay pulls towards it, and no value scales a
    frequency or a width by more than `octaves`.
    """

    octaves = 1.0
    frequency_shift: Tensor
    width_shift: Tensor

    def __init__(self, filters: int, trainable: bool) -> None:
        super().__init__()
        self.longest_stretch = 4**self.octaves if trainable else 1.0  # of a response, by both shifts
        for name in ("frequency_shift", "width_shift"):
            if trainable:
                self.register_parameter(name, nn.Parameter(torch.zeros(filters)))
            else:
                self.register_buffer(name, torch.zeros(filters))

    @property
    def frequency_scale(self) -> Tensor:
        """(filters,) in float64, as all filter design is."""
        return self._scale(self.frequency_shift)

    @property
    def width_scale(self) -> Tensor:
        """(filters,) in float64."""
        return self._scale(self.width_shift)

    def _scale(self, shift: Tensor) -> Tensor:
        return torch.exp2(self.octaves * shift.double().tanh())

    def remembered[Design](self, design: Callable[..., Design], *arguments: Hashable) -> Design:
        """`design(*arguments)` without a gradient, computed again only once the shifts have changed."""
        shifts = self.frequency_shift, self.width_shift
        return _design(design, arguments, (shifts[0].device, *shifts[0].tolist(), *shifts[1].tolist()))


@lru_cache(maxsize=32)
def _design(design: Callable[..., Any], arguments: tuple[Hashable, ...], state: tuple[Hashable, ...]) -> Any:
    with torch.no_grad():
        return design(*arguments)
