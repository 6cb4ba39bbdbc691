"""The auditory spectrogram in one loop over the samples, with a channel in each thread of a warp.

As on the CPU, a group's first thread repeats the last filter of the group before, and gives no output.
"""

# ruff: noqa: ANN001, ANN202
# mypy: disable-error-code="no-untyped-def"
# Triton reads annotations as its own types, so kernels have only those.

import torch
import triton
import triton.language as tl
from torch import Tensor

from ser.kernels import tanh

WARP = 32
LIMIT, LINEAR = tl.constexpr(tanh.LIMIT), tl.constexpr(tanh.LINEAR)
P1, P0, Q2, Q1, Q0 = map(tl.constexpr, (tanh.P1, tanh.P0, tanh.Q2, tanh.Q1, tanh.Q0))


def spectrogram(
    velocity: Tensor, frames: Tensor, sections: Tensor, membrane: float, leak: float, hop: int
) -> Tensor:
    """Differenced clips (batch, whole hops) -> (batch, channels, frames), zero past each one's `frames`.

    `sections` (filters, 4) are the filterbank's, and `membrane` and `leak` the poles of the two low-passes.
    """
    (clips, samples), channels = velocity.shape, len(sections) - 1
    output = velocity.new_zeros(clips, channels, samples // hop)
    scale = tanh.SCALE / 2 * (1 - membrane) * (1 - leak) / hop
    tensors = velocity.contiguous(), frames, sections.float().contiguous(), output
    with torch.cuda.device_of(velocity):
        _run_group[clips, triton.cdiv(channels, WARP - 1)](
            *tensors, channels, samples // hop, membrane, leak, scale, hop, WARP, num_warps=1
        )
    return output


@triton.jit
def _advance(keep, feedback, change, value, added_change, added_value):
    return keep * change + (feedback * value + added_change), (value + added_value) + change


@triton.jit
def _run_group(
    velocity,
    frames,
    sections,
    output,
    channels,
    width,
    membrane,
    leak,
    scale,
    hop: tl.constexpr,
    warp: tl.constexpr,
):
    clip, lane = tl.program_id(0).to(tl.int64), tl.arange(0, warp)
    upper = tl.program_id(1) * (warp - 1) + lane  # of the two filters whose difference is a channel
    own = sections + 4 * tl.minimum(upper, channels)
    enter_change, enter_value = tl.load(own), tl.load(own + 1)
    keep, feedback = tl.load(own + 2), tl.load(own + 3)
    velocity += clip * width * hop
    output += (clip * channels + upper - 1) * width
    has_output, below = (lane > 0) & (upper <= channels), tl.maximum(lane - 1, 0)

    zero = tl.zeros([warp], tl.float32)
    change_1, value_1, change_2, value_2 = zero, zero, zero, zero
    change_3, value_3, change_4, value_4 = zero, zero, zero, zero
    potential, level = zero, zero
    for frame in range(tl.load(frames + clip).to(tl.int32)):
        total = zero
        for step in tl.static_range(hop):
            sample = tl.load(velocity + frame * hop + step)
            change_1, value_1 = _advance(
                keep, feedback, change_1, value_1, enter_change * sample, enter_value * sample
            )
            change_2, value_2 = _advance(keep, feedback, change_2, value_2, change_1, value_1)
            change_3, value_3 = _advance(keep, feedback, change_3, value_3, change_2, value_2)
            change_4, value_4 = _advance(keep, feedback, change_4, value_4, change_3, value_3)
            x = tl.minimum(tl.maximum(value_4, -LIMIT), LIMIT)
            square = x * x
            ratio = ((square + P1) * square + P0) / (((square + Q2) * square + Q1) * square + Q0)
            potential = potential * membrane + x * (ratio + LINEAR)
            level = level * leak + tl.maximum(potential - tl.gather(potential, below, 0), 0.0)
            total += level
        tl.store(output + frame, total * scale, has_output)
