"""A front end and the CNN, trained together on waveforms."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ser.errors import UserError
from ser.features.batches import GPU_SAMPLES
from ser.features.waveform import as_waves
from ser.frames import Frames
from ser.parts import Feature, NetworkStage, TrainingRows
from ser.stages.cnn import CHUNK, CNN
from ser.stages.scaling import Log, Standardise
from ser.support.settings import Count, NonNegative, Positive
from ser.support.threads import side_by_side


def _groups(waves: Frames) -> Iterator[tuple[Tensor, Tensor]]:
    """Consecutive clips, padded (clips, samples), and their lengths. The CPU takes one at a time."""
    lengths = waves.lengths.tolist()
    clips = as_waves(waves)
    size = 1 if waves.device.type == "cpu" else max(1, GPU_SAMPLES // max(lengths))
    for first in range(0, len(clips), size):
        group = slice(first, first + size)
        yield pad_sequence(list(clips[group]), batch_first=True), waves.lengths[group]


class _Recomputed(torch.autograd.Function):
    """A front end's maps, without a graph: the gradient is found afterwards, a group of clips at a time.

    So the forward pass can use a fused kernel, and memory does not grow with the batch. It costs
    several forward passes, and a few filters need few clips: only every `step`th clip stands in for the rest.
    """

    @staticmethod
    def forward(context: Any, front_end: Feature, waves: Frames, step: int, *parameters: Tensor) -> Tensor:
        context.front_end, context.waves, context.step, context.parameters = (
            front_end,
            waves,
            step,
            parameters,
        )
        of_group = torch.no_grad()(lambda group: front_end(*group))
        return torch.cat(list(_each(waves.device)(of_group, _groups(waves))))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        sample = slice(None, None, context.step)
        groups, gradient = list(_groups(context.waves[sample])), gradient[sample] * context.step

        def of_group(pair: tuple[tuple[Tensor, Tensor], Tensor]) -> tuple[Tensor, ...]:
            with torch.enable_grad():
                maps = context.front_end(*pair[0])
            return torch.autograd.grad(maps, context.parameters, pair[1], materialize_grads=True)

        pairs = zip(groups, gradient.split([len(waves) for waves, _ in groups]), strict=True)
        totals = [torch.zeros_like(parameter) for parameter in context.parameters]
        for parts in _each(gradient.device)(of_group, pairs):  # added in one order, whatever the threads
            for total, part in zip(totals, parts, strict=True):
                total += part
        return None, None, None, *totals


def _each(device: torch.device) -> Any:
    return side_by_side if device.type == "cpu" else map


class LogMaps(nn.Module):
    """Waveforms -> the logarithm of a front end's maps, (clips, height, width)."""

    def __init__(self, front_end: Feature, floor: float, step: int = 1) -> None:
        super().__init__()
        self.front_end, self.log, self.step = front_end, Log(floor), step

    def forward(self, waves: Frames) -> Tensor:
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        chunks = (waves[first : first + CHUNK] for first in range(0, len(waves), CHUNK))
        return self.log(
            torch.cat([_Recomputed.apply(self.front_end, each, self.step, *parameters) for each in chunks])
        )


class LearnedFrontEnd(NetworkStage, kind="learned_front_end"):
    """Waveforms -> (clips, outputs): `front_end`, a logarithm, standardisation and `network`.

    The front end's parameters have their own `learning_rate`, and take their gradient from every
    `gradient_step`th clip of a batch. All other training settings are the network's.
    """

    takes = ("waves",)

    def __init__(
        self,
        front_end: Feature,
        network: CNN,
        floor: Positive = 1e-12,
        learning_rate: NonNegative = 1e-3,
        gradient_step: Count = 1,
    ) -> None:
        super().__init__()
        if front_end.gives != "map" or not any(p.requires_grad for p in front_end.parameters()):
            raise UserError("front_end must give a map and have parameters to train. Set its trainable=true.")
        self.maps, self.scale, self.network = LogMaps(front_end, floor, gradient_step), Standardise(), network
        self.learning_rate = learning_rate

    def fit(self, inputs: Frames, rows: TrainingRows) -> None:
        from ser.training import train

        with torch.no_grad():
            initial = self.maps(inputs)
        self.scale.fit(initial, rows)
        network = self.network.untrained(initial, rows)
        groups: list[dict[str, Any]] = [
            {"params": network.parameters()},
            {"params": self.maps.parameters(), "lr": self.learning_rate},
        ]
        train(
            "learned",
            nn.Sequential(self.maps, self.scale, nn.Unflatten(1, (1, -1)), network),
            inputs,
            rows,
            epochs=self.network.epochs,
            batch_size=self.network.batch_size,
            optimiser=lambda _: self.network.optimiser(groups),
            one_cycle=True,
            dev=rows.dev,
        )
        network.double()

    def forward(self, inputs: Frames) -> Tensor:
        return self.network(self.scale(self.maps(inputs)))

    def logits(self, outputs: Tensor) -> Tensor:
        return self.network.logits(outputs)
