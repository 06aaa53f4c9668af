"""Every classifier through train, resume, load, evaluate, figures, the explorer and export."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from capsnet import load
from capsnet.cli.evaluate import evaluate
from capsnet.cli.export import export
from capsnet.cli.figures import figures
from capsnet.data import SampleDataModule
from capsnet.runs.folder import RunFolder
from tests.commands import CLASSIFIERS, narrowing
from tests.experiment import Experiment
from tests.explorer.serving import served, subjects_of
from tests.inference.checkpoints import configured

CHOICES = [f"model={name}" for name in CLASSIFIERS]
CHOICES += [f"model=matrix routing={name}" for name in ("self", "inverted_attention", "random")]
SHORT = ["data=table", "data.path=digits.npz", "data.batch_size=8", "logger=none"]
SHORT += ["trainer.accelerator=cpu", "trainer.limit_train_batches=2", "~callbacks.dashboard"]


@pytest.mark.parametrize("choice", CHOICES)
def test_a_model_from_training_to_export(config, tmp_path, monkeypatch, choice):
    monkeypatch.chdir(tmp_path)
    digits = SampleDataModule().splits.test[:200]
    digits = digits[digits.labels < 3]
    np.savez("digits.npz", x=digits.images[:, 0], y=digits.labels)
    composed = config(*choice.split())
    keys = [*choice.split(), *narrowing(composed.model), *SHORT]

    Experiment.build(config(*keys, "trainer.max_epochs=1")).fit()
    resumed = Experiment.build(config(*keys, "trainer.max_epochs=2", "resume=run"))
    resumed.fit()
    metrics = resumed.test_best()
    assert metrics["train/steps"] == 4

    images = digits.images / 255
    with torch.no_grad():
        scores = resumed.module.eval()(images).scores
        torch.testing.assert_close(load("run")(images).scores, scores)

    evaluate(configured("evaluate", "ckpt_path=run", "paths.run_dir=scored"))
    assert RunFolder("scored").read_metrics()["test/accuracy"] == metrics["test/accuracy"]

    figures(configured("figures", "ckpt_path=run", "output=drawn", "max_images=6"))
    drawn = {path.stem for path in Path("drawn").iterdir()}
    assert {"learning_curves", "confusion_matrix"} <= drawn
    assert ("perturbations" in drawn) == bool(composed.loss.reconstruction_weight)
    routed = sum(hasattr(each, "routing") for each in resumed.module.model.modules())
    for figure in "routing_map", "routing_health":
        assert sum(name.startswith(figure) for name in drawn) == routed

    with served(subjects_of("ckpt_path=run")) as client:
        (outline,) = client.ask("about")["models"]
        assert len(outline["layers"]) == routed
        assert ("decoder" in outline["without"]) != ("perturbations" in drawn)
        assert client.mistakes()["wrong"] == round(
            (1 - metrics["val/accuracy"]) * metrics["val/count"]
        )
        (answer,) = client.ask("example", row=0)["answers"]
        views = [("pose", {}), ("overlap", {}), *(("routing", {"layer": n}) for n in range(routed))]
        for view, query in views:
            found = client.ask(view, image=answer["image"], **query)
            assert found["answer"]["scores"] == pytest.approx(answer["scores"], abs=1e-4)

    export(configured("export", "ckpt_path=run", "output=model.onnx"))
    (exported,) = onnxruntime.InferenceSession("model.onnx").run(
        ["scores"], {"images": images.numpy()}
    )
    np.testing.assert_allclose(exported, scores, atol=1e-4)
