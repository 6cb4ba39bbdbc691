"""Which processor does the work."""

import os
import shutil
import subprocess
import warnings

import torch

from ser.errors import UserError, unknown
from ser.support.progress import say

ACCELERATORS = ("auto", "cpu", "gpu", "cuda")


def choose_device(accelerator: str, index: int | None = None) -> torch.device:
    """ "auto" is a usable CUDA GPU, if any. `index` chooses among those of `CUDA_VISIBLE_DEVICES`."""
    if accelerator not in ACCELERATORS:
        raise unknown("accelerator", accelerator, ACCELERATORS)
    if accelerator == "cpu":
        return torch.device("cpu")
    with warnings.catch_warnings(action="ignore"):  # torch's own run to many lines
        if torch.cuda.is_available():
            if index is not None:
                if index >= (count := torch.cuda.device_count()):
                    raise UserError(f"trainer.devices asks for more GPUs than the {count} that torch finds.")
                torch.cuda.set_device(index)
            device = torch.device("cuda", torch.cuda.current_device())
            if (fault := _why_no_kernel_runs(device)) is None:
                return device
        else:
            fault = _why_unseen()
    if accelerator != "auto":
        raise UserError(fault or "A GPU was asked for, but torch finds none. Use 'auto' or 'cpu'.")
    if fault:
        say(f"Using the CPU. {fault}")
    return torch.device("cpu")


def _why_no_kernel_runs(device: torch.device) -> str | None:
    """torch lists a GPU that is older than its build, and fails at the first kernel."""
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            cause = str(error).splitlines()[0]
            return f"The GPU does not work ({cause}). Choose another with CUDA_VISIBLE_DEVICES."
        return (
            f"torch {torch.__version__} has no code for the {torch.cuda.get_device_name(device)}. "
            "Install torch and torchaudio for an older CUDA, such as 12.6, from pytorch.org."
        )
    return None


def _why_unseen() -> str | None:
    """None unless the driver lists a GPU that nobody has hidden."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1") or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    if answer.returncode or "," not in answer.stdout:
        return None
    name, _, driver = answer.stdout.splitlines()[0].rpartition(", ")
    build = f"is for CUDA {torch.version.cuda}" if torch.version.cuda else "is without CUDA"
    return (
        f"torch {torch.__version__} {build}, and cannot use the {name} with driver {driver}. "
        "Update it, or install torch and torchaudio for the CUDA that nvidia-smi shows, from pytorch.org."
    )


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} ({device})"
    return f"{device.type.upper()}, {torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)}"
