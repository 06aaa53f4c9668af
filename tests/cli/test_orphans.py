"""A run that is killed before its ranks have connected takes them with it."""

import sys
import time

import psutil
import pytest

from tests.commands import TINY, start, survivors

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's prctl")


def has_started(child):
    return any("train_ddp_process" in word for word in child.cmdline())


def is_loading_torch(child):
    return has_started(child) and any("libtorch" in each.path for each in child.memory_maps())


def ranks_that(reached, launcher):
    try:
        return list(filter(reached, psutil.Process(launcher.pid).children()))
    except psutil.Error:  # imports start short-lived programs of their own
        return []


@pytest.mark.parametrize(
    ("reached", "reaped"), [(has_started, True), (has_started, False), (is_loading_torch, True)]
)
def test_no_rank_waits_for_a_dead_launcher(tmp_path, reached, reaped):
    with start("train", *TINY, "trainer.devices=2", cwd=tmp_path, fresh=True) as launcher:
        while not (ranks := ranks_that(reached, launcher)):
            assert launcher.poll() is None, launcher.communicate()
            time.sleep(0.02)
        launcher.kill()
        if reaped:  # otherwise it lingers as a zombie
            launcher.wait()
        assert not survivors(ranks)
