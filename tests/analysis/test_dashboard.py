import random
import time
from types import SimpleNamespace

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from capsnet.analysis import dashboard, figures
from capsnet.models import CapsNet
from capsnet.runs.checkpoint import Checkpoint, write_checkpoint
from capsnet.training.callbacks import stopwatch
from tests import commands
from tests.analysis.examples import EVERY_FIGURE
from tests.experiment import Experiment

ON = [*commands.TINY, "callbacks.dashboard.enabled=true", "callbacks.dashboard.max_images=64"]


@pytest.fixture
def train(config):
    def run(*overrides, run="run"):
        experiment = Experiment.build(config(*ON, *overrides, run=run))
        experiment.fit()
        return experiment

    return run


@pytest.fixture
def drawn(monkeypatch):
    """Note what each round of figures is given, and draw only what a test adds to `figures`."""
    spy = SimpleNamespace(seen=[], history=[], figures={})

    def gallery(seen, health, history):
        spy.seen.append(seen)
        spy.history.append(history)
        return spy.figures

    monkeypatch.setattr(figures, "gallery", gallery)
    return spy


def events(folder):
    return EventAccumulator(str(folder / "tensorboard"), {"images": 0, "histograms": 0}).Reload()


def pictures(folder):
    return {path.stem for path in (folder / "figures").glob("*.png")}


def test_two_ranks_in_mixed_precision_fill_every_tab(tmp_path):
    options = ["trainer.precision=bf16-mixed", "hydra.run.dir=run"]
    options += ["callbacks.dashboard.max_images=5000", "optimizer.lr=0.004"]
    assert "skips" not in commands.train_on_two_nodes(*ON, *options, folders=[tmp_path] * 2)
    run = tmp_path / "run"
    assert pictures(run) == EVERY_FIGURE

    logged = events(run)
    tags = logged.Tags()
    assert set(tags["images"]) == {f"figures/{name}" for name in EVERY_FIGURE}
    assert {"lengths/primary", "lengths/true_class", "couplings/iteration_3"} < {
        *tags["histograms"]
    }
    assert sorted(tags["scalars"])[:5] == [  # the columns that HPARAMS starts with
        "epoch",
        *(f"result/{x}" for x in ("accuracy_test", "accuracy_val", "loss_val", "seconds_train")),
    ]
    distances = [logged.Scalars(f"routing/distance_from_uniform/iteration_{n}") for n in (1, 3)]
    assert [[(x.step, x.value > 1e-6) for x in each] for each in distances] == [
        [(8, False)],
        [(8, True)],
    ]
    assert b"lr: 0.004" in logged.Tensors("config/text_summary")[0].tensor_proto.string_val[0]
    (content,) = logged.PluginTagToContent("hparams").values()
    hparams = parse_session_start_info_plugin_data(content).hparams
    assert hparams["optimizer.lr"].number_value == 0.004
    assert hparams["model"].string_value == "CapsNet"
    assert hparams["trainer.devices"].string_value == "1"  # or it would clash with a run's "auto"
    assert "trainer.max_time" not in hparams
    assert str(run) not in str(dict(hparams))  # or the folder would pass for a swept setting
    points = (run / "tensorboard/00000/class_capsules/tensors.tsv").read_text().splitlines()
    assert (len(points), len(points[0].split())) == (500, 160)  # not one rank's 250


def test_drawing_changes_no_weight_mode_or_random_state(train, drawn):
    def meddle():
        torch.rand(1), random.random()
        for weight in drawn.seen[-1].model.parameters():
            weight.data.zero_()
        return figures.strip(torch.zeros(1, 1, 2, 2), ["dark"], "Meddling")

    drawn.figures["meddle"] = meddle
    outcomes = []
    for enabled in True, False:
        options = ["callbacks.dashboard.every_minutes=0", "trainer.val_check_interval=4"]
        run = train(*options, f"callbacks.dashboard.enabled={enabled}", run=str(enabled))
        model = run.module.model
        outcomes.append((model.state_dict(), model.training, torch.rand(1), random.random()))
    assert len(drawn.seen) == 3  # at two validations and at the end, and never when disabled
    torch.testing.assert_close(*outcomes, rtol=0, atol=0)


def test_drawing_is_off_the_clock(train, drawn, monkeypatch):
    def slow():
        drawn.hours += 1
        return figures.strip(torch.zeros(1, 1, 2, 2), ["dark"], "Slow")

    drawn.hours, drawn.figures["slow"] = 0, slow
    clock = SimpleNamespace(perf_counter=lambda: time.perf_counter() + 3600 * drawn.hours)
    monkeypatch.setattr(stopwatch, "time", clock)
    metrics = train("callbacks.dashboard.every_minutes=0").test_best(test=False)
    assert drawn.hours == 2
    assert metrics["train/seconds"] < 3600


def test_one_failed_figure_is_one_warning_and_spares_the_others(train, drawn, caplog):
    drawn.figures["broken"] = lambda: 1 / 0
    drawn.figures["fine"] = lambda: figures.strip(torch.zeros(1, 1, 2, 2), ["dark"], "Fine")
    run = train("callbacks.dashboard.every_minutes=0")
    assert caplog.text.count("skips broken.png: ZeroDivisionError") == 1
    assert pictures(run.folder.path) == {"fine"}


def test_a_failure_to_look_at_the_model_does_not_lose_the_run(train, monkeypatch, caplog):
    monkeypatch.setattr(dashboard, "observe", lambda *arguments: 1 / 0)
    assert train().test_best()["test/count"] == 1000
    assert "skips the routing health" in caplog.text
    assert "skips the figures" in caplog.text


def test_a_resume_draws_the_best_weights_and_the_whole_history(train, drawn, capsys, caplog):
    # With mode=min the first epoch stays the best.
    options = ["callbacks.best.mode=min", "schedule=constant"]
    folder = train(*options).folder
    best = Checkpoint.read(folder.best)
    best.weights["classes.weight"].fill_(0.125)
    write_checkpoint(best.contents, folder.best)

    train(*options, f"resume='{folder.path}'", "trainer.max_epochs=2")
    assert (drawn.seen[-1].model.classes.weight == 0.125).all()
    assert [step for step, _ in drawn.history[-1]["val/loss"]] == [8, 16]
    logged = events(folder.path)
    assert [x.step for x in logged.Scalars("routing/dead_capsules")] == [8, 16]
    accuracy = best.contents["results"]["val/accuracy"]
    assert logged.Scalars("result/accuracy_val")[-1].value == pytest.approx(accuracy)
    assert "warning" not in capsys.readouterr().out
    assert "skips" not in caplog.text


def test_figures_need_no_logger_no_decoder_and_no_compiling(config, monkeypatch):
    experiment = Experiment.build(config(*ON, "logger=none", "loss.reconstruction_weight=0"))
    graphs = []
    experiment.module.model.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    draw = dashboard.Dashboard.on_fit_end

    def on_fit_end(*arguments):
        assert graphs
        graphs.clear()
        draw(*arguments)

    monkeypatch.setattr(dashboard.Dashboard, "on_fit_end", on_fit_end)
    experiment.fit()
    assert not graphs
    assert pictures(experiment.folder.path) == EVERY_FIGURE - {"reconstructions", "perturbations"}
    assert not experiment.folder.tensorboard.exists()


def test_no_batch_is_larger_than_the_runs(train, drawn, monkeypatch):
    sizes, forward = set(), CapsNet.forward
    monkeypatch.setattr(CapsNet, "forward", lambda *call: sizes.add(len(call[1])) or forward(*call))
    train("data.batch_size=8", "trainer.limit_val_batches=1")
    assert drawn.seen[-1].origin == "Validation split: a random 64 of 500 images"
    assert max(sizes) == 8
