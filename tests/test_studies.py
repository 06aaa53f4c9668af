"""The make targets of the studies, on runs cut down to seconds."""

import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from capsnet.training.launch.run_folder import RunFolder
from tests.commands import ROOT

SHORT = (
    "data=mnist_sample data.batch_size=4 trainer.accelerator=cpu trainer.max_epochs=2 "
    "trainer.limit_train_batches=30 trainer.limit_val_batches=1 trainer.limit_test_batches=1 "
    "callbacks.dashboard.enabled=false logger=none"
)


def test_a_stopped_study_goes_on_and_repeats_nothing(tmp_path):
    make = ["make", "study-fashion", "ENV=", f"BIN={Path(sys.executable).parent}"]
    make += [f"STUDIES={tmp_path}", f"ARGS={SHORT}"]
    options = {"cwd": ROOT, "env": os.environ | {"MAKEFLAGS": ""}, "stdout": subprocess.DEVNULL}
    first, second = (RunFolder(tmp_path / "fashion" / name) for name in ("capsnet", "cnn"))
    with subprocess.Popen(make, start_new_session=True, **options) as study:
        while not second.last.exists():
            assert study.poll() is None
            time.sleep(0.02)
        os.killpg(study.pid, signal.SIGKILL)
    assert [run.read_record()["status"] == "finished" for run in (first, second)] == [True, False]

    subprocess.run(make, check=True, **options)
    assert [len(run.read_record()["launches"]) for run in (first, second)] == [1, 2]
    rows = list(csv.DictReader((tmp_path / "fashion/runs.csv").read_text().splitlines()))
    assert [(row["study"], row["train/steps"]) for row in rows] == [("fashion", "60")] * 2
