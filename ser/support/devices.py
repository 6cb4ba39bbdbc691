"""Which processor does the work."""

import os

import torch

from ser.errors import UserError, unknown

ACCELERATORS = ("auto", "cpu", "gpu", "cuda")


def uses_gpu_kernels(device: torch.device) -> bool:
    """Triton kernels and CUDA graphs have never run on a GPU, so they wait to be asked for."""
    return device.type == "cuda" and os.environ.get("SER_GPU_KERNELS") == "1"


def choose_device(accelerator: str, index: int | None = None) -> torch.device:
    """ "auto" is a CUDA GPU when there is one. `CUDA_VISIBLE_DEVICES` says which, and `index` among those."""
    if accelerator not in ACCELERATORS:
        raise unknown("accelerator", accelerator, ACCELERATORS)
    if accelerator != "cpu" and torch.cuda.is_available():
        if index is not None:
            if index >= (count := torch.cuda.device_count()):
                raise UserError(f"trainer.devices asks for more GPUs than the {count} that torch finds.")
            torch.cuda.set_device(index)
        return torch.device("cuda", torch.cuda.current_device())
    if accelerator in ("gpu", "cuda"):
        raise UserError("A GPU was asked for, but torch finds none. Use 'auto' or 'cpu'.")
    return torch.device("cpu")
