"""Stand-ins for the torch operations that ONNX lacks, or that its runtimes do slowly."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ser.features.pitch import autocorrelation

GATES = (0, 3, 1, 2)  # torch's, in ONNX's order


def _matrix(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))


def _rfft(frames: Tensor, n: int | None = None) -> Tensor:
    spectra = np.fft.rfft(np.eye(frames.shape[-1]), n)
    return torch.complex(frames @ _matrix(spectra.real), frames @ _matrix(spectra.imag))


def _autocorrelation(frames: Tensor, lags: int) -> Tensor:
    size = frames.shape[-1] + lags
    spectra, inverse = _rfft(frames, size), np.fft.irfft(np.eye(size // 2 + 1), size)
    return (spectra.real.square() + spectra.imag.square()) @ _matrix(inverse[:, : lags + 1])


def _stft(waves: Tensor, n_fft: int, hop_length: int, window: Tensor, **_: Any) -> Tensor:
    frames = functional.pad(waves, (n_fft // 2, n_fft // 2), "reflect").unfold(1, n_fft, hop_length)
    return _rfft(frames * window).transpose(1, 2)


def _lstm(inputs: Tensor, state: Any, weights: list[Tensor], *_: Any) -> tuple[Tensor, ...]:
    """One layer from rest, on (steps, 1, width). torch's own would be traced for one number of steps."""
    of_inputs, of_state, *biases = (
        torch.cat([each.chunk(4)[gate] for gate in GATES])[None] for each in weights
    )
    width = of_state.shape[2]
    outputs = torch.onnx.ops.symbolic(
        "LSTM",
        (inputs, of_inputs, of_state, torch.cat(biases, dim=1)),
        {"hidden_size": width},
        dtype=inputs.dtype,
        shape=(inputs.shape[0], 1, 1, width),
    )
    return outputs[:, 0], *state


STAND_INS: dict[Any, Callable[..., Any]] = {
    torch.fft.rfft: _rfft,
    autocorrelation: _autocorrelation,
    torch.stft: _stft,
    torch.lstm: _lstm,
}


class Portable(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return STAND_INS.get(function, function)(*args, **(kwargs or {}))
