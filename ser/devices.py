"""Which processor does the work."""

import torch

from ser.errors import UserError, unknown

ACCELERATORS = ("auto", "cpu", "gpu", "cuda")


def choose_device(accelerator: str) -> torch.device:
    """ "auto" is a CUDA GPU when there is one. `CUDA_VISIBLE_DEVICES` says which."""
    if accelerator not in ACCELERATORS:
        raise unknown("accelerator", accelerator, ACCELERATORS)
    if accelerator != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if accelerator in ("gpu", "cuda"):
        raise UserError("A GPU was asked for, but torch finds none. Use 'auto' or 'cpu'.")
    return torch.device("cpu")
