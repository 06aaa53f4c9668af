import gc
import os
import re
import shutil
import signal
import sys
from copy import deepcopy
from functools import cache
from unittest.mock import patch

import pytest
import torch
from hydra import compose, initialize_config_dir
from tensorboard.summary.writer import event_file_writer

from capsnet.cli.command import CONF
from capsnet.core.process import freeze_until_exit, keep_freed_memory
from capsnet.layers.fast import agreement, convolution, patches, rounds, shared
from capsnet.layers.fast.kernels import compiler, library, primary, stem
from capsnet.training.launch import signals
from capsnet.training.launch.notices import quieten_lightning
from tests import commands

# Tests run side by side, and so do the processes that they start.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_OFFLINE"] = "1"
for name in [name for name in os.environ if name.startswith(("CAPSNET_", "SLURM_"))]:
    del os.environ[name]
os.environ["CAPSNET_CACHE_DIR"] = str(commands.ROOT / ".pytest_cache")
torch.set_num_threads(1)
keep_freed_memory()
gc.disable()  # until the tests are imported
# TensorBoard reads event files in the order of their names, which end in this count. Only tests
# resume a run within one process and one second, where file 10 would come before file 9.
event_file_writer._global_uid = event_file_writer.AtomicCounter(10**6)


def pytest_configure(config):
    """Only `-m gpu` sees a GPU. The other tests fork, and expect the CPU's results bit for bit."""
    if not re.search(r"(?<!not )\bgpu\b", config.option.markexpr):
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    config.addinivalue_line("markers", "only_on(system): needs posix (Linux or macOS), or linux")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("only_on"):
        if mark.args[0] not in (os.name, sys.platform):
            pytest.skip(f"needs {mark.args[0]}")


def pytest_collection_finish():
    freeze_until_exit()  # or each full collection would walk through all of torch


@pytest.fixture(autouse=True)
def like_a_command():
    torch.manual_seed(0)
    quieten_lightning()
    handlers = {number: signal.getsignal(number) for number in signals.STOPS.values()}
    with patch.dict(os.environ):  # libraries leave variables there, which later commands would get
        yield
    signals.received = 0
    for number, handler in handlers.items():
        signal.signal(number, handler)


@cache
def _composed(overrides):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose("train", list(overrides))


@pytest.fixture
def config(tmp_path):
    """Compose the training config from overrides, for a run in `tmp_path / run`."""

    def make(*overrides, run="run"):
        config = deepcopy(_composed(overrides))
        config.paths.run_dir, config.paths.data_dir = str(tmp_path / run), str(tmp_path / "data")
        return config

    return make


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """The folder of a finished run of `commands.TINY`. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("tiny")
    commands.run("train", *commands.TINY, "hydra.run.dir=run", cwd=folder)
    return folder / "run"


@pytest.fixture(scope="module")
def browser():
    from tests.browsers import launch  # here, since most runs need no playwright

    with launch() as launched:
        yield launched


@pytest.fixture
def compiled(request, monkeypatch):
    """Whether there are kernels. `compare.with_and_without_kernels` also takes them away."""
    if not getattr(request, "param", True):
        monkeypatch.setattr(library, "_load", lambda *_, **sizes: None)
        return False
    if not (os.environ.get("CC") or shutil.which(compiler.command()[0])):
        pytest.skip("needs a C compiler")
    return True


@pytest.fixture
def went_fast(monkeypatch, compiled):
    """The set of layers that have taken their fast form, so that no test passes on a fallback."""
    layers = set()

    def watch(layer, module, name):
        original = getattr(module, name)

        def watched(*args, **named):
            layers.add(layer)
            return original(*args, **named)

        monkeypatch.setattr(module, name, watched)

    def compare_unwatched(*args, compare=agreement._difference):
        before = set(layers)
        difference = compare(*args)
        layers.intersection_update(before)
        return difference

    watch("stem", stem if compiled else patches, "convolve_and_relu")
    watch("primary", primary if compiled else convolution, "convolve")
    watch("primary, few", patches, "convolve_few")
    watch("dense", rounds, "route")
    watch("dense", shared, "route")
    monkeypatch.setattr(agreement, "_difference", compare_unwatched)
    return layers
