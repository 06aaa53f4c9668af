"""The kernels' tests again with clang and Zig, and their values on 64-bit ARM under QEMU."""

import os
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from capsnet.layers import recheck_fast_forms
from capsnet.layers.fast.kernels import compiler, library
from tests.layers import test_grid_kernel as grid
from tests.layers import test_mixture_kernel as mixture
from tests.layers.compare import error, images, network, results
from tests.layers.test_kernels import in_float64

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
ARM_GCC, QEMU = "aarch64-linux-gnu-gcc", ["qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu"]
FOR_ARM = {"gcc": [ARM_GCC], "clang": ["clang", "--target=aarch64-linux-gnu"]}


def need(*programs):
    if missing := [each for each in programs if not shutil.which(each)]:
        pytest.skip(f"needs {missing[0]}")


@pytest.mark.parametrize("name", ["clang", "zig"])
def test_the_kernels_tests_pass(name):
    if name == "clang":
        need(name)
    elif not find_spec("ziglang"):
        pytest.skip("needs the extra `compiler`")
    files = HERE / "test_kernels.py", HERE / "test_mixture_kernel.py", HERE / "test_grid_kernel.py"
    environment = os.environ | {"CC": "clang" if name == "clang" else ""}
    subprocess.run([sys.executable, "-m", "pytest", "-q", *files], env=environment, check=True)


@pytest.fixture(params=FOR_ARM.values(), ids=FOR_ARM)
def ran_on_arm(request, tmp_path, monkeypatch):
    """Sends every kernel's tasks to an emulated ARM, and holds the names of those kernels."""
    need(request.param[0], ARM_GCC, QEMU[0])
    subprocess.run([ARM_GCC, HERE / "emulated.c", "-o", tmp_path / "emulated"], check=True)
    ran = set()

    class Emulated(library.Library):
        def __init__(self, name, dtype, **sizes):
            sizes |= {"real": library.REALS[dtype], "REAL_BYTES": dtype.itemsize}
            flags = [each for each in compiler.FLAGS if "native" not in each]
            flags += [*compiler.LINKING, *(f"-D{key}={value}" for key, value in sizes.items())]
            source = Path(library.__file__).with_name(f"{name}.c")
            built = tmp_path / f"{hash((name, *flags))}.so"
            subprocess.run([*request.param, source, "-o", built, *flags], check=True)
            self.name, self.dtype, self.command = name, dtype, [*QEMU, tmp_path / "emulated", built]
            self.lanes = int(subprocess.check_output(self.command))
            self.block = 2 * self.lanes

        def run(self, name, tasks, *arguments, scratch=0):
            ran.add(self.name)
            tensors = [each for each in arguments if torch.is_tensor(each)]
            rooms = [library.ceil(each.nbytes, 64) * 64 for each in tensors]
            file = tmp_path / "tensors"
            memory = torch.from_file(str(file), shared=True, size=sum(rooms), dtype=torch.uint8)
            copies = {
                id(x): room.view(x.dtype)[: x.numel()].view(x.shape).copy_(x.detach())
                for x, room in zip(tensors, memory.split(rooms), strict=True)
            }
            words = [
                f"@{copies[id(x)].storage_offset() * x.itemsize}"
                if id(x) in copies
                else int(x or 0)
                for x in arguments
            ]
            job = name, file, tasks, scratch * self.dtype.itemsize, *words
            subprocess.run([*self.command, *map(str, job)], check=True)
            for x in tensors:
                x.data.copy_(copies[id(x)])

    monkeypatch.setattr(library, "_load", cache(Emulated))
    recheck_fast_forms()
    yield ran
    recheck_fast_forms()


def test_the_values_are_right_on_arm(ran_on_arm, caplog):
    layers, x = network(bias=0.1), images(9)
    assert error(results(layers, x), in_float64(layers, x)) < 1e-3
    fast, plain, inputs = mixture.pair(dtype=torch.float32)
    assert error(mixture.results(fast, inputs), mixture.results(plain, inputs)) < 1e-3
    for name in "per place", "summed, up":
        fast, plain, u = grid.pair(name, torch.float32)
        assert error(results(fast, u), results(plain, u)) < 1e-3
    assert ran_on_arm == {each.stem for each in Path(library.__file__).parent.glob("*.c")}
    assert not caplog.messages
