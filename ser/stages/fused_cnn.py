"""The CNN by CPU kernels, which work in place on its own parameters and on its optimiser's state."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from ser.kernels import dense, first_convolution, network, normalisation, second_convolution
from ser.kernels.alignment import aligned
from ser.kernels.pooling import MOST_FILTERS
from ser.kernels.products import COLUMNS, ROWS
from ser.support.seeded_layers import Dropout, random_bytes

if TYPE_CHECKING:
    from ser.training.plan import Plan


def suits(filters: int, hidden: int, maps: Tensor) -> bool:
    """Whether the kernels take such layers, and such `maps` (clips, height, width)."""
    fits_vectors = filters % COLUMNS == 0 and filters <= MOST_FILTERS and hidden % ROWS == 0
    return fits_vectors and maps.is_cpu and len(maps) > 0 and min(maps.shape[1:]) >= 4


def convolved(cnn: nn.Module, chunks: Sequence[Tensor]) -> Iterator[Tensor]:
    """Each of `chunks` (clips, height, width) -> (clips, inputs of the dense layers), until the next."""
    blocks = _blocks(cnn, chunks[0].shape)
    for chunk in chunks:
        network.convolve(blocks, _array(chunk.contiguous()), np.arange(len(chunk)), False)
        yield torch.from_numpy(blocks.output[: len(chunk)]).permute(0, 3, 1, 2).flatten(1)


class FusedSteps:
    """Trains a float32 CNN as autograd and its AdamW would."""

    def __init__(self, plan: "Plan", optimiser: Optimizer, schedule: LRScheduler) -> None:
        cnn, maps, labels, clips = plan.network, plan.inputs.whole(), plan.rows.labels, plan.order.batch_size
        assert (
            len(labels) == len(maps) and labels.max() < _layers(cnn, nn.Linear)[-1].out_features
        )  # no kernel checks
        self.data = _array(maps[:, 0].contiguous()), labels.contiguous().numpy(), _array(plan.rows.weights)
        self.schedule, (self.settings,) = schedule, optimiser.param_groups
        optimiser.zero_grad()
        optimiser.step()  # this changes nothing, but tells the schedule that it has an optimiser at work
        parameters = []
        for parameter in self.settings["params"]:
            parameter.grad, state = torch.zeros_like(parameter), optimiser.state[parameter]
            state.setdefault("step", torch.zeros(()))
            averages = [state.setdefault(name, parameter.grad.clone()) for name in ("exp_avg", "exp_avg_sq")]
            flat = (_array(each).ravel("K") for each in (parameter, parameter.grad, *averages))
            parameters.append(network.Parameter(*flat))
        self.parameters = tuple(parameters)
        self.counters = [state["step"] for state in optimiser.state.values()]
        self.counters += [norm.num_batches_tracked for norm in _layers(cnn, nn.BatchNorm2d)]

        self.blocks = _blocks(cnn, (clips, *maps.shape[2:]))
        wide, narrow, classifier = (dense.Linear(*_with_gradients(each)) for each in _layers(cnn, nn.Linear))
        self.layers = dense.layers(clips, wide, narrow, classifier, _layers(cnn, Dropout)[0].rate)
        self.generator, self.dropped_units = _layers(cnn, Dropout)[0].generator, sum(wide.weight.shape)

    def __call__(self, batches: Tensor) -> float:
        """Take a step on each of `batches` (batches, size), rows of the data. Returns their summed loss."""
        from ser.training.adamw import step_factors

        factors, taken = np.empty((len(batches), 5), np.float32), int(self.counters[0])
        for step in range(len(batches)):
            factors[step] = step_factors(self.settings, taken + step + 1)
            self.schedule.step()
        for counter in self.counters:
            counter += len(batches)
        draws = random_bytes(
            len(batches), batches.shape[1] * self.dropped_units, self.generator, batches.device
        ).numpy()
        return network.train(
            self.blocks, self.layers, self.parameters, self.data, batches.numpy(), draws, factors
        )


def _layers(cnn: nn.Module, kind: type) -> list[Any]:
    return [layer for layer in cnn.modules() if isinstance(layer, kind)]


def _array(tensor: Tensor) -> np.ndarray:
    """A view of a float32 tensor, else a copy."""
    return tensor.detach().float().numpy()


def _with_gradients(layer: nn.Module) -> list[np.ndarray]:
    """Each parameter and its gradient. Prediction needs none, and gets zeros."""
    tensors = []
    for parameter in layer.parameters():
        tensors += [parameter, torch.zeros_like(parameter) if parameter.grad is None else parameter.grad]
    return list(map(_array, tensors))


def _norm(norm: Any) -> normalisation.Layer:
    arrays = *_with_gradients(norm), _array(norm.running_mean), _array(norm.running_var)
    return normalisation.Layer._make([*arrays, norm.momentum, norm.eps, *aligned((3, norm.num_features))])


def _blocks(cnn: nn.Module, shape: tuple[int, ...]) -> network.Blocks:
    first_weights, second_weights = map(_with_gradients, _layers(cnn, nn.Conv2d))
    first_norm, second_norm = map(_norm, _layers(cnn, nn.BatchNorm2d))
    first = first_convolution.layer(shape, *first_weights)
    second = second_convolution.layer(first.of_pooled, *second_weights)
    return network.Blocks(first, first_norm, second, second_norm, aligned(second.pooled.shape))
