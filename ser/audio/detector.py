"""Silero VAD (Silero Team, MIT licence): the probability that each 32 ms of a 16 kHz waveform is speech.

The weights are read from the makers' package. It is not imported, since that limits torch to one thread,
and its own call takes one frame at a time.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

FRAME = 512
CONTEXT = 64  # samples before a frame that the network sees too, and as many mirrored after it
STRIDES = (1, 2, 2, 1)

State = tuple[Tensor, Tensor]  # the LSTM's


def weights_folder() -> Path:
    package = find_spec("silero_vad")
    assert package is not None and package.origin is not None
    return Path(package.origin).with_name("data")


class _Unset:
    """For layers whose weights are loaded: drawing any would use up the global generator's numbers."""

    def reset_parameters(self) -> None:
        pass


class _Linear(_Unset, nn.Linear): ...


class _LSTM(_Unset, nn.LSTM): ...


class Detector(nn.Module):
    """Four short spectra of each frame, four convolutions along them, and an LSTM along the frames."""

    window: Tensor

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.register_buffer("window", weights["stft_conv.weight"][0, 0].clone())
        # Over so few spectra a convolution is faster as the one matrix that it amounts to.
        self.encoder, spectra = nn.Sequential(), 4
        for number, stride in enumerate(STRIDES, start=1):
            kernel, bias = weights[f"conv{number}.weight"], weights[f"conv{number}.bias"]
            impulses = torch.eye(spectra * kernel.shape[1]).unflatten(1, (spectra, -1)).mT
            responses = functional.conv1d(impulses, kernel, stride=stride, padding=1).mT
            spectra = responses.shape[1]
            self.encoder.extend(
                [_linear(responses.flatten(1).T, bias.repeat(spectra)), nn.ReLU(inplace=True)]
            )
        self.memory = _LSTM(len(bias), len(bias))
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        self.memory.load_state_dict(
            {f"{name}_l0": weights[f"lstm_cell.{name}"] for name in names}, assign=True
        )
        self.output = _linear(weights["final_conv.weight"][..., 0], weights["final_conv.bias"])
        self.requires_grad_(False)

    def forward(self, frames: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """(frames, CONTEXT + FRAME) -> probabilities (frames,), and the state to go on from."""
        size = len(self.window)
        pieces = functional.pad(frames, (0, CONTEXT), "reflect").unfold(1, size, size // 2)
        spectra = torch.fft.rfft(pieces * self.window)
        magnitudes = (spectra.real.square() + spectra.imag.square()).sqrt()  # `abs` is slower
        remembered, after = self.memory(self.encoder(magnitudes.flatten(1)), state)
        return self.output(remembered.relu())[:, 0].sigmoid(), after


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = _Linear(weight.shape[1], len(weight))
    layer.load_state_dict({"weight": weight.contiguous(), "bias": bias}, assign=True)
    return layer


@cache
def detector() -> Detector:
    with torch.autocast("cpu", enabled=False):
        return Detector(load_file(weights_folder() / "silero_vad_16k.safetensors")).eval()
