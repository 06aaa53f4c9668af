"""Choosing a device, making sure that it works, and how it is to compute."""

import os
import subprocess
from collections.abc import Callable

import torch

from capsnet.core.cgroups import cpu_quota
from capsnet.core.messages import warn
from capsnet.errors import InputError


def choose_device(name: object) -> torch.device:
    """What a command's `device=` names. `auto` is CUDA if there is any, and else the CPU."""
    if name == "auto":
        warn_of_idle_gpu()
    if name in ("auto", "gpu"):
        other = "cpu" if name == "auto" else "mps" if torch.backends.mps.is_available() else "cuda"
        name = "cuda" if torch.cuda.is_available() else other
    try:
        device = torch.device(str(name))
    except RuntimeError as error:
        raise InputError(f"device={name} is none of auto, cpu, cuda, cuda:N and mps.") from error
    require_usable(device, "device=cpu")
    return device


def require_usable(device: torch.device, use_cpu: str) -> None:
    """torch counts a GPU whose driver is too old for it, or for which it was not compiled."""
    try:
        torch.ones(1, device=device).add(1).item()
    except Exception as error:  # of a different class for each reason
        reason = str(error).strip().partition("\n")[0][:300]
        fix = f"Use {use_cpu}, or for a GPU, update its driver or install a torch that suits it."
        raise InputError(
            f"torch {torch.__version__} cannot compute on {device}: {reason}\n{idle_gpu() or fix}"
        ) from error


def idle_gpu() -> str:
    """What to do, if there is an NVIDIA GPU and torch has no CUDA, as PyPI's for Windows."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if torch.version.cuda or torch.version.hip or is_hidden:
        return ""
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]  # comes with the driver
    try:
        names = subprocess.check_output(query, stderr=subprocess.DEVNULL, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return ""
    name = names.decode(errors="replace").partition("\n")[0].strip()
    return name and (
        f"This machine's {name} is not used, since torch {torch.__version__} is built without "
        "CUDA. Run `pip uninstall torch torchvision`, and then the command for CUDA that "
        "https://pytorch.org/get-started/locally/ gives."
    )


def warn_of_idle_gpu() -> None:
    if advice := idle_gpu():
        warn(f"Warning: {advice}")


def keep_to_cpu_quota(processes: int = 1) -> None:
    """In a container, torch and Lightning would start a thread for each of the host's cores."""
    quota = cpu_quota()
    if quota and quota < (os.cpu_count() or 1) and "OMP_NUM_THREADS" not in os.environ:
        threads = max(min(quota, torch.get_num_threads()) // processes, 1)
        os.environ["OMP_NUM_THREADS"] = str(threads)  # which Lightning and the other ranks respect
        torch.set_num_threads(threads)


def allow_tf32(tf32: bool | None, device: torch.device) -> None:
    """None leaves torch's choice, which is TF32 in convolutions and not in matrix products."""
    if tf32 is not None and device.type == "cuda":  # older torches would relax the CPU's too
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32


def capture(job: Callable[[], object]) -> torch.cuda.CUDAGraph:
    """Record `job` as a CUDA graph, which reads and writes the same tensors at each replay."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):  # what is compiled, compared or allocated at first must not be recorded
            job()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        job()
    return graph


def send(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """As `values.to(device)`, which first waits for all the work that the device has queued."""
    if device.type in ("cpu", "mps"):  # neither has pinned memory
        return values.to(device)
    return values.pin_memory().to(device, non_blocking=True)
