"""Device selection, batch sizes that fit a device, and its description for the summary."""

import os
import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock

import torch

from mfn3d.core.errors import InputError

BATCH_MEMORY_FRACTION = 0.125  # of total memory, not of free memory, so that batch sizes are reproducible
UNIFIED_MEMORY_BYTES = 8e9  # assumed for a device that uses the host's memory
MIN_CUDA_VERSION, MIN_COMPUTE_CAPABILITY = 13, (7, 5)  # those of the toolkit that compiles the CUDA kernels
CUDA_KERNELS_VARIABLE = "MFN3D_CUDA_KERNELS"  # 1 enables them: they have not been measured on a GPU
DEVICE_NAMES = ("auto", "cpu", "cuda", "mps")
# The Linux driver creates this file only when it finds a card. Checking it is faster than running nvidia-smi.
NVIDIA_DEVICE_FILE = Path("/dev/nvidiactl")

device_batch_lock = Lock()  # serializes threads that each size their batches to fill one device


def choose_device(name: str = "auto") -> torch.device:
    """The device called `name`. `auto` is CUDA if torch can use it, and otherwise the CPU."""
    if name not in DEVICE_NAMES:
        raise InputError(f"There is no device called {name!r}. Choose one of {', '.join(DEVICE_NAMES)}.")
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cuda" and not torch.cuda.is_available():
        cause = _explain_missing_cuda() if _has_nvidia_card() else "no NVIDIA card or driver was found"
        raise InputError(f"--device cuda is not available: {cause}. Omit the option to run on the CPU.")
    if name == "mps" and not torch.backends.mps.is_available():
        raise InputError(
            "--device mps is not available: it needs macOS on Apple silicon. "
            "Omit the option to run on the CPU."
        )
    return torch.device(name)


def get_memory_bytes(device: torch.device) -> float:
    """The total memory of `device`."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return UNIFIED_MEMORY_BYTES


def choose_batch_size(device: torch.device, bytes_per_row: float) -> int:
    """The number of rows in a batch on `device`, if each needs `bytes_per_row` of working memory."""
    return max(int(BATCH_MEMORY_FRACTION * get_memory_bytes(device) / bytes_per_row), 1)


def has_kernels(device: torch.device) -> bool:
    """Whether portable kernels run on `device`. Otherwise, operations use their PyTorch references."""
    return device.type == "cpu" or has_cuda_kernels(device)


def has_cuda_kernels(device: torch.device) -> bool:
    """Whether `device` is a CUDA device on which portable kernels run."""
    return device.type == "cuda" and _find_missing_requirement(device) is None


def describe_device(device: torch.device) -> str:
    """One line for the summary. It reports an NVIDIA card that this build of torch cannot use."""
    if device.type == "cuda":
        description = f"cuda ({torch.cuda.get_device_name(device)})"
        requirement = _find_missing_requirement(device)
        return f"{description}; the fast kernels need {requirement}" if requirement else description
    if device.type != "cpu":
        return device.type
    thread_count = torch.get_num_threads()
    description = f"cpu ({thread_count} thread{'s' if thread_count > 1 else ''})"
    if _has_nvidia_card() and not torch.cuda.is_available():
        return f"{description}; an NVIDIA card is present, but {_explain_missing_cuda()}"
    return description


def _find_missing_requirement(device: torch.device) -> str | None:
    """What the CUDA kernels need and the CUDA `device` or this installation lacks, if anything."""
    if os.environ.get(CUDA_KERNELS_VARIABLE) != "1":
        return f"{CUDA_KERNELS_VARIABLE}=1"
    if int((torch.version.cuda or "0").partition(".")[0]) < MIN_CUDA_VERSION:
        return f"a build of torch for CUDA {MIN_CUDA_VERSION} or later"
    if torch.cuda.get_device_capability(device) < MIN_COMPUTE_CAPABILITY:
        return "compute capability {}.{} or later".format(*MIN_COMPUTE_CAPABILITY)
    return None if _has_cuda_compiler() else "the package numba-cuda-mlir[cu13]"


@cache
def _has_cuda_compiler() -> bool:
    return find_spec("numba_cuda_mlir") is not None


def _has_nvidia_card() -> bool:
    # Windows and WSL have no device file, but their driver puts nvidia-smi on PATH.
    return NVIDIA_DEVICE_FILE.exists() or shutil.which("nvidia-smi") is not None


def _explain_missing_cuda() -> str:
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA (install a CUDA build from pytorch.org)"
    return f"torch cannot access it (check that it is visible and its driver runs CUDA {torch.version.cuda})"
