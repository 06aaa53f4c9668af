"""The benchmark's instruments: time, peak memory and arithmetic."""

import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any

import psutil
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from capsnet.core.process import keep_freed_memory
from capsnet.errors import InputError
from capsnet.layers.fast.kernels import gpu
from capsnet.tools.bench.workload import Job, Setting, Workload

Maker = Callable[[], Job]  # which another process can be sent

WARM_UP = 3  # the heap grows for about this many steps, and fresh pages are slow


def prepare_process(setting: Setting) -> None:
    keep_freed_memory()
    torch.set_num_threads(setting.threads)
    os.environ.setdefault(gpu.SWITCH, "1")  # timing them is how to decide on them


def race(jobs: dict[str, Job], repeats: int, device: str) -> dict[str, dict[str, float]]:
    """Time the jobs in seconds. They take turns, so that a slow spell hits them all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for turn in range(WARM_UP + repeats):
        # Whichever job goes first inherits the other's cache, so they swap.
        for name in reversed(jobs) if turn % 2 else jobs:
            start = _clock(device)
            jobs[name]()
            times[name].append(_clock(device) - start)
    return {name: _summary(seconds[WARM_UP:]) for name, seconds in times.items()}


def matrix_rate(setting: Setting, repeats: int) -> float:
    """The device's operations a second, in a large matrix product or a convolution that is one.

    Different libraries run the two, and either may fall far short: on a GPU only one takes TF32.
    """
    size = 1536 if setting.device == "cpu" else 8192
    dtype = torch.bfloat16 if setting.bf16 else torch.float32
    x = torch.randn(size, size, dtype=dtype, device=setting.device)
    pixels, kernel = x.view(-1, 16, 16, size).permute(0, 3, 1, 2), x[:, :, None, None]
    jobs: dict[str, Job] = {
        "product": lambda: x @ x,
        "convolution": lambda: torch.conv2d(pixels, kernel),
    }
    timings = race(jobs, repeats, setting.device)
    return 2 * size**3 / min(timing["min"] for timing in timings.values())


def operations(job: Job) -> int:
    """The multiplications and additions in a job's matrix products and convolutions.

    A kernel's work cannot be seen, so under the counter its layer takes a form in torch.
    """
    with _Counter() as counter:
        job()
    return counter.total


def train_alone(setting: Setting, fast: bool) -> dict[str, float]:
    return alone(setting, partial(_training_step, setting, fast))


def alone(setting: Setting, make: Maker, warm_up: Maker | None = None) -> dict[str, float]:
    """A job a few times in a fresh process: its peak memory in bytes, and its least seconds.

    What a `warm_up` job takes, such as the libraries' code, is not counted.
    """
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload([__name__, "torch._dynamo"])  # an optimiser imports the latter
    try:
        with ProcessPoolExecutor(1, context) as process:
            return process.submit(_run, setting, make, warm_up).result()
    except (BrokenProcessPool, torch.OutOfMemoryError) as error:
        raise InputError(
            f"Training on batches of {[setting.batch_size, *setting.image_shape]} was cut short, "
            "most likely for lack of memory. Lower batch_size or scaling, or set scaling=null."
        ) from error


def _training_step(setting: Setting, fast: bool) -> Job:
    return Workload(setting, fast=fast).step


def _run(setting: Setting, make: Maker, warm_up: Maker | None) -> dict[str, float]:
    prepare_process(setting)
    if warm_up:
        warm_up()()
    idle = _peak_bytes(setting.device)
    timing = race({"job": make()}, 3, setting.device)["job"]
    return {"bytes": _peak_bytes(setting.device) - idle, "seconds": timing["min"]}


def _peak_bytes(device: str) -> int:
    if device == "cuda":
        return torch.cuda.max_memory_allocated()
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _clock(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def _summary(seconds: list[float]) -> dict[str, float]:
    return {"median": statistics.median(seconds), "min": min(seconds), "max": max(seconds)}


class _Counter(TorchDispatchMode):
    """Torch's own counter hooks every module, which would send the layers to their plain form."""

    total = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        aten, operator = torch.ops.aten, func.overloadpacket
        if count := flop_registry.get(aten.baddbmm if operator is aten.baddbmm_ else operator):
            self.total += count(*args, out_val=result)
        return result
