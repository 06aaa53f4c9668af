import runpy
import sys

from capsnet.runs import checkpoint


def test_the_shipped_checkpoint_names_no_folder(tiny_run, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SHIPPED", tmp_path / "shipped.ckpt")
    monkeypatch.setattr(sys, "argv", ["ship", str(tiny_run)])
    runpy.run_module("capsnet.tools.ship", run_name="__main__")
    shipped = checkpoint.Checkpoint.read(tmp_path / "shipped.ckpt")
    assert shipped.weights.keys() == checkpoint.Checkpoint.read(tiny_run).weights.keys()
    assert str(tiny_run.parent) not in str(shipped.description.config)
