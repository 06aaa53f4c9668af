"""Running a compiled file's tasks on tensors."""

import ctypes
import logging
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from capsnet.layers.fast.guard import ops_are_unwatched
from capsnet.layers.fast.kernels import compiler, threads

log = logging.getLogger(__name__)

REALS = {torch.float32: "float", torch.float64: "double"}
GAP = 2**15  # elements after each thread's scratch, or its prefetcher takes the next one's away
MOST_COPIES, FEWEST_COPIES, COPIED_WEIGHTS = 32, 4, 2**21
failures: list[str] = []  # why kernels are missing in this process


class Library:
    """One C file, compiled for one dtype and one set of sizes. See common.h for its side."""

    def __init__(self, name: str, dtype: torch.dtype, **sizes: int) -> None:
        constants = {"real": REALS[dtype], "REAL_BYTES": dtype.itemsize, **sizes}
        self._code = compiler.load(Path(__file__).with_name(f"{name}.c"), constants)
        self.dtype = dtype
        self.lanes = ctypes.c_int64.in_dll(self._code, "lanes").value
        self.block = 2 * self.lanes  # product.h's

    def run(self, name: str, tasks: int, *arguments: Tensor | int | None, scratch: int = 0) -> None:
        """Run `TASK(name, ...)`, with `scratch` elements for each thread."""
        # Even for few tasks the team is whole, since OpenMP ends the threads that it leaves out.
        count, scratch = torch.get_num_threads(), scratch and ceil(scratch, 64) * 64 + GAP
        space = torch.empty(count * scratch, dtype=self.dtype, device="cpu") if scratch else None
        task, taken = _address(self._code, name), (ctypes.c_int64 * (16 * count))()
        job = task, tasks, count, ctypes.addressof(taken), space, scratch, 0, *arguments
        threads.run(self._code, (ctypes.c_int64 * len(job))(*map(self._word, job)), count)

    def _word(self, value: Tensor | int | None) -> int:
        if value is None or isinstance(value, int):
            return value or 0
        if not (value.is_contiguous() and value.is_cpu and value.dtype in (self.dtype, torch.long)):
            raise TypeError(f"This kernel takes contiguous CPU tensors of {self.dtype}.")
        return value.data_ptr()


def find(name: str, dtype: torch.dtype, **sizes: int) -> Library | None:
    """The library for `name`.c, or None if the torch forms must run."""
    return _load(name, dtype, **sizes) if ops_are_unwatched() else None


def need(library: Library | None) -> Library:
    """For a form that was chosen because its library loads, and is then tried in another dtype."""
    if library is None:
        raise compiler.BuildError("its kernel did not compile")
    return library


@cache
def _load(name: str, dtype: torch.dtype, **sizes: int) -> Library | None:
    try:
        return Library(name, dtype, **sizes)
    except compiler.BuildError as error:
        if not failures:
            log.warning(f"Running without compiled CPU kernels, which is slower: {error}.")
        failures.append(str(error))
        return None


def copies_of(weight: Tensor) -> int:
    """How many tasks may sum its gradient, each in a copy of its own."""
    return min(max(COPIED_WEIGHTS // weight.numel(), FEWEST_COPIES), MOST_COPIES)


def ceil(count: int, size: int) -> int:
    """How many parts of `size` hold `count`."""
    return -(-count // size)


@cache
def _address(code: ctypes.CDLL, function: str) -> int:
    return ctypes.cast(code[function], ctypes.c_void_p).value or 0
