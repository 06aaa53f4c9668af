"""The presets learn. These take minutes."""

import pytest

from capsnet.training.launch.run_folder import RunFolder
from tests.commands import run

ON_SAMPLE = ["data=mnist_sample", "trainer.max_epochs=4"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "least"),
    [
        (["experiment=demo"], 0.97),
        (ON_SAMPLE, 0.85),
        (["experiment=shared_routing", *ON_SAMPLE], 0.85),
        (["experiment=relu_primary", *ON_SAMPLE], 0.85),
        (["model=cnn_small", "data=mnist_sample", "trainer.max_epochs=5"], 0.93),
        (["model=efficient_capsnet", "data=mnist_sample", "trainer.max_epochs=5"], 0.93),
    ],
    ids=str,
)
def test_a_preset_reaches_its_accuracy(tmp_path, monkeypatch, overrides, least):
    monkeypatch.delenv("OMP_NUM_THREADS")
    run("train", *overrides, "hydra.run.dir=run", cwd=tmp_path, fresh=True)
    assert RunFolder(tmp_path / "run").read_metrics()["test/accuracy"] >= least
