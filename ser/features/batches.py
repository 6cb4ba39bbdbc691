"""Padded batches of waveforms: checked, standardised, and sent to a fused kernel or its torch definition."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Protocol, cast, runtime_checkable

import torch
from torch import Tensor

from ser.errors import UserError, in_one_line
from ser.frames import length_mask
from ser.support.progress import say
from ser.support.threads import side_by_side

Lengths = Tensor | Sequence[int] | None

# Samples that a definition sees at once. A CPU is fastest within its cache, a GPU with few launches.
CPU_SAMPLES, GPU_SAMPLES = 2**15, 2**21
GPU_KERNEL_SAMPLES = 2**24  # a kernel keeps nothing for each sample, and needs many clips to fill a GPU
TRITON_DEVICES = ("cuda",)
TRIAL_SAMPLES, TRIAL_TOLERANCE = 4_000, 1e-3
# A clip that deviates less than this is silence, and is not amplified further.
SILENCE = 1e-10


def checked_lengths(waves: Tensor, lengths: Lengths) -> list[int]:
    """Each clip's length in `waves` (batch, samples), or an error that says what is wrong with either."""
    if not isinstance(waves, Tensor) or not waves.is_floating_point():
        found = waves.dtype if isinstance(waves, Tensor) else type(waves).__name__
        raise UserError(f"waves must be a floating-point tensor, not {found}.")
    if waves.ndim != 2 or waves.numel() == 0:
        raise UserError(
            f"waves must be (batch, samples) and not empty, but has the shape {tuple(waves.shape)}. "
            "Pass one clip as wave[None]."
        )
    batch, samples = waves.shape
    if lengths is None:
        return [samples] * batch
    counts = lengths.tolist() if hasattr(lengths, "tolist") else lengths
    if not isinstance(counts, Sequence) or len(counts) != batch:
        raise UserError(f"lengths must hold one number for each of the {batch} clips.")
    for count in counts:
        if isinstance(count, bool) or not hasattr(count, "__index__") or not 1 <= count <= samples:
            raise UserError(f"lengths must be whole numbers of samples from 1 to {samples}, not {count!r}.")
    return [int(count) for count in counts]


def checked_batch(waves: Tensor, lengths: Lengths) -> tuple[Tensor, list[int]]:
    """`waves` in float32 or wider, and each clip's length."""
    counts = checked_lengths(waves, lengths)
    return waves.to(torch.promote_types(waves.dtype, torch.float32)), counts


def at_least(wave: Tensor, samples: int) -> Tensor:
    """(samples,), padded if it is shorter. An exported graph keeps both cases."""
    return torch.nn.functional.pad(wave, (0, cast(int, torch.sym_max(samples - wave.shape[0], 0))))


def centre(waves: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """(batch, samples) -> in float64, the clips less their means, zero-padded, and deviations (batch, 1)."""
    inside = None if lengths is None else length_mask(lengths, waves.shape[1])
    count = waves.shape[1] if lengths is None else lengths[:, None].double()

    def own(values: Tensor) -> Tensor:
        return values if inside is None else values.where(inside, 0)

    # Less the first sample to begin with, so that a constant clip becomes exactly zero.
    waves = own(waves.to(torch.float64, copy=True).sub_(waves[:, :1]))
    waves = own(waves.sub_(waves.sum(dim=1, keepdim=True) / count))
    deviation = torch.linalg.vector_norm(waves, dim=1, keepdim=True) / count**0.5
    if not (waves.is_meta or torch.compiler.is_exporting()):
        check_finite(deviation.detach().sum().item())
    return waves, deviation


def check_finite(deviation: float) -> None:
    if not math.isfinite(deviation):
        raise UserError("A clip in waves holds NaN or infinite samples. Remove it, or repair them.")


def standardise(waves: Tensor, lengths: Tensor | None = None) -> Tensor:
    """(batch, samples) -> each clip with zero mean and unit variance, and zeros for its padding."""
    centred, deviation = centre(waves, lengths)
    return (centred * deviation.clamp(min=SILENCE).reciprocal()).to(waves.dtype)


def needs_gradient(tensors: Iterable[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


class Paths(Protocol):
    """The ways to compute one feature."""

    def definition(self, waves: Tensor, lengths: Tensor) -> Tensor:
        """A padded group by torch alone: differentiable, on any device."""

    def fused(self, wave: Tensor) -> Tensor:
        """One clip (1, samples) without padding, by CPU kernels."""

    def parameters(self) -> Iterable[Tensor]: ...


@runtime_checkable
class GPUPaths(Paths, Protocol):
    def fused_on_gpu(self, waves: Tensor, lengths: Tensor) -> Tensor:
        """A padded group by Triton kernels, without a gradient."""


def fused_or_defined(
    paths: Paths, waves: Tensor, lengths: Lengths, fused_dtypes: tuple[torch.dtype, ...] = (torch.float32,)
) -> list[Tensor]:
    """A feature of `waves` (batch, samples) by the fastest path, as results for consecutive groups."""
    waves, counts = checked_batch(waves, lengths)
    can_fuse = waves.dtype in fused_dtypes and not needs_gradient([waves])
    is_training = needs_gradient(paths.parameters())
    is_on_gpu = can_fuse and not is_training and waves.device.type in TRITON_DEVICES
    if is_on_gpu and isinstance(paths, GPUPaths) and has_gpu_kernel(paths, waves.device):
        return in_groups(paths.fused_on_gpu, waves, counts, GPU_KERNEL_SAMPLES)
    if not (can_fuse and waves.is_cpu):
        return in_groups(paths.definition, waves, counts)
    clips = [waves.detach()[row : row + 1, :count] for row, count in enumerate(counts)]
    if is_training:  # on one thread, so that the clips' gradients add up in one order
        with _full_precision(waves):
            return list(map(paths.fused, clips))
    return list((side_by_side if len(clips) > 1 else map)(torch.no_grad()(paths.fused), clips))


def has_gpu_kernel(paths: GPUPaths, device: torch.device) -> bool:
    """A kernel is used once it has matched the definition on this very GPU, with these settings."""
    with _checking:
        verdicts = vars(paths).setdefault("_kernel_matches", {})
        if device not in verdicts:
            if fault := _kernel_fault(paths, device):
                _say_once(f"The Triton cochlea is not used on this GPU: {fault}. The torch module is slower.")
            verdicts[device] = not fault
        return verdicts[device]


@torch.no_grad()
def _kernel_fault(paths: GPUPaths, device: torch.device) -> str | None:
    waves = torch.randn(2, TRIAL_SAMPLES, generator=torch.Generator().manual_seed(0)).cumsum(dim=1).to(device)
    counts = [TRIAL_SAMPLES, TRIAL_SAMPLES // 3]
    expected = torch.cat(in_groups(paths.definition, waves, counts, GPU_SAMPLES))
    try:
        error = (torch.cat(in_groups(paths.fused_on_gpu, waves, counts, GPU_SAMPLES)) - expected).abs().max()
    except Exception as failure:  # Triton needs a C compiler and a recent GPU, and raises what it meets
        return f"it failed ({in_one_line(failure)})"
    return None if error <= TRIAL_TOLERANCE * expected.abs().max() else "it does not match the torch module"


_checking = threading.Lock()
_say_once = cache(say)


def in_groups(
    feature: Callable[[Tensor, Tensor], Tensor], waves: Tensor, counts: list[int], samples: int | None = None
) -> list[Tensor]:
    """`feature(clips, lengths)` of consecutive groups of clips, each of about `samples` with its padding."""
    size = max((samples or (CPU_SAMPLES if waves.is_cpu else GPU_SAMPLES)) // max(counts), 1)
    groups = [counts[first : first + size] for first in range(0, len(counts), size)]
    with _full_precision(waves):
        return [
            feature(clips[:, : max(group)], torch.tensor(group, device=waves.device))
            for clips, group in zip(waves.split(size), groups, strict=True)
        ]


def _full_precision(waves: Tensor) -> AbstractContextManager:
    """Half precision would drown the small differences between neighbouring channels."""
    return nullcontext() if waves.is_meta else torch.autocast(waves.device.type, enabled=False)
