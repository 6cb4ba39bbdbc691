"""A linear layer whose products are of 8-bit integers, which x86 processors take twice as fast."""

import torch
from torch import Tensor, nn

INPUT_LEVELS = 127
WEIGHT_LEVELS = 63  # AVX2 adds two products in 16 bits, and more would saturate
MULTIPLE, NARROWEST = 64, 256  # of inputs: the rotation's size, and where it begins to pay


def has_int8(device: torch.device) -> bool:
    wide = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and wide and torch.backends.mkldnn.is_available()


def suits_int8(inputs: int) -> bool:
    return inputs % MULTIPLE == 0 and inputs >= NARROWEST


def quantised_weights(weight: Tensor) -> tuple[Tensor, Tensor]:
    """(outputs, inputs) -> its rotated rows in int8, and what a step of each adds to an output."""
    from ser.kernels.quantisation import GROUP, ZERO, quantise

    codes, steps = map(torch.from_numpy, quantise(weight.float().contiguous().numpy(), WEIGHT_LEVELS))
    return codes.bitwise_xor_(ZERO).view(torch.int8), steps / GROUP


class Int8Linear(nn.Module):
    """Each output's weights and each frame's inputs have a scale of their own, so batches change nothing.

    Both are first rotated alike (Ashkboos et al., 2024), or a few large inputs would set every step.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        from ser.kernels.quantisation import ZERO

        super().__init__()
        signed, self.steps = quantised_weights(weight)
        self.packed = torch.ops.onednn.qlinear_prepack(signed, None)
        # The inputs' zero point is faster taken off here than by oneDNN.
        self.excess = -ZERO * signed.sum(dim=1, dtype=torch.int32) * self.steps
        self.zeros = torch.zeros(len(signed), dtype=torch.long)
        self.bias = torch.zeros_like(self.steps) if bias is None else bias.float().clone()

    def forward(self, inputs: Tensor) -> Tensor:
        """(..., inputs) -> (..., outputs), in float32."""
        from ser.kernels.quantisation import quantise

        rows = inputs.flatten(0, -2).contiguous().numpy()
        codes, steps = map(torch.from_numpy, quantise(rows, INPUT_LEVELS))
        outputs = torch.ops.onednn.qlinear_pointwise(
            codes,
            1.0,
            0,
            self.packed,
            self.steps,
            self.zeros,
            self.excess,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        return torch.addcmul(self.bias, outputs, steps[:, None], out=outputs).unflatten(0, inputs.shape[:-1])
