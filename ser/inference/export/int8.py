"""`Int8Linear` in ONNX's standard operators: the same weights, in a quarter of the bytes."""

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

from ser.features.int8 import INPUT_LEVELS, quantised_weights
from ser.kernels.quantisation import GROUP, ZERO

ROTATION = torch.from_numpy(hadamard(GROUP)).float()
LEAST_PEAK = 1e-30


class PortableInt8Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        signed, self.steps = quantised_weights(weight)
        self.codes = signed.T.contiguous()
        self.bias = torch.zeros_like(self.steps) if bias is None else bias.float().clone()

    def forward(self, inputs: Tensor) -> Tensor:
        rotated = (inputs.unflatten(-1, (-1, GROUP)) @ ROTATION).flatten(-2)
        steps = rotated.abs().amax(dim=-1, keepdim=True).clamp_min(LEAST_PEAK) / INPUT_LEVELS
        codes = (rotated / steps + (ZERO + 0.5)).to(torch.uint8)
        if torch.compiler.is_exporting():
            operands = codes, self.codes, torch.tensor(ZERO, dtype=torch.uint8)
            shape = (*inputs.shape[:-1], len(self.bias))
            sums = torch.onnx.ops.symbolic("MatMulInteger", operands, dtype=torch.int32, shape=shape)
        else:
            sums = (codes.float() - ZERO) @ self.codes.float()
        return sums.float() * self.steps * steps + self.bias
