import logging
import re
import shutil
import sys

import pytest
import torch
from hydra.errors import InstantiationException
from omegaconf import OmegaConf

import capsnet
from capsnet.errors import InputError
from capsnet.runs.folder import RunFolder
from capsnet.runs.migrate import FORMAT
from tests.commands import ROOT, TINY, refusal, run
from tests.experiment import Experiment

DEFAULT_CALLBACKS = ROOT / "conf/callbacks/default.yaml"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_resume_without_a_test_leaves_no_table_of_the_earlier_weights(tiny_run, tmp_path):
    folder = RunFolder(shutil.copytree(tiny_run, tmp_path / "run"))
    printed = run("train", "resume=run", "trainer.max_epochs=2", "test=false", cwd=tmp_path)
    assert not folder.classes.exists()
    assert f"AUROC {folder.read_metrics()['val/auroc']:.2%}" in printed.stdout


def test_a_run_writes_its_folder_and_says_where(tmp_path):
    printed = run(
        "train", *TINY, "trainer.enable_progress_bar=true", "seed=7", cwd=tmp_path, fresh=True
    )
    (folder,) = RunFolder.below(tmp_path / "outputs")
    metrics, record = folder.read_metrics(), folder.read_record()
    assert (metrics["test/count"], metrics["val/count"], metrics["train/steps"]) == (1000, 500, 8)
    assert metrics["val/loss"] == pytest.approx(
        metrics["val/margin"] + 0.0005 * metrics["val/reconstruction"]
    )
    assert f"{metrics['test/accuracy']:.2%} on 1,000 images" in printed.stdout
    assert f"macro-F1 {metrics['test/macro_f1']:.2%}, balanced accuracy" in printed.stdout
    assert folder.classes.read_text().startswith("class,count,recall,precision,f1,auroc\n0,100,")
    assert f"tensorboard --logdir {folder.path}" in printed.stdout
    assert "8/8" not in printed.stdout  # no terminal, so no bar
    assert f"Epoch 0, step 8: validation accuracy {metrics['val/accuracy']:.2%}" in printed.stdout
    assert not printed.stderr
    assert "Test accuracy" in folder.log.read_text()
    assert (record["seed"], record["status"]) == (7, "finished")
    assert record["parameters"] == sum(p.numel() for p in capsnet.load(folder.path).parameters())
    assert record["launches"][0]["versions"]["torch"] in torch.__version__
    assert all(path.exists() for path in (folder.best, folder.last, folder.config))
    assert not {"=", ","} & set("".join(path.name for path in tmp_path.rglob("*")))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model.iterations=2"], "model.iterations"),
        (["model.routing.iterations=0"], "iterations must be a whole number of 1 or more, not 0"),
        (["resume=nowhere"], "nowhere is not a run folder"),
        (["resume=数字"], """'resume="数字"'"""),
        (["resume=my", "run"], """'resume="my run"'"""),
        (["optimizer.lr=1e30"], "NaN"),
        (["callbacks=null"], "callbacks=null names no callbacks. Choose from default, early_s"),
        (["-m", "model=cnn,1"], "names no model"),
        (["callbacks.best.monitor=val_loss"], "could not find the monitored key"),
        (["tf32=maybe"], "tf32 must be bool | None, not 'maybe'"),
    ],
    ids=str,
)
def test_bad_input_ends_in_a_short_error(tmp_path, arguments, message):
    error = refusal("train", *TINY, *arguments, cwd=tmp_path)
    assert message in error
    assert len(error.splitlines()) <= 8


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.stem_kernel=25", "28×28 image is too small for stem_kernel=25"),
        ("trainer.accelerator=gpu trainer.devices=99", "devices=99.*more GPUs"),
        ("trainer.devices=3", "3 devices cannot share data.batch_size=64.*63"),
        ("data.batch_size=4000", "4000"),
        ("optimizer.lr=-1", "learning rate: -1"),
        ("schedule.warmup=2", "warmup.*not 2"),
        ("trainer.precision=12", "12"),
        ("model.decoder=null", "reconstruction_weight=0"),
        ("trainer.max_epochs=-1", "needs the run's length"),
        ("test=maybe", "test must be bool, not 'maybe'"),
        ("model.primary_relu=2", "primary_relu must be bool, not 2"),
        ("compile=fast", "compile must be .*reduce-overhead.*not 'fast'"),
        ("model.routing=detached", "routing=NAME"),
        ("model.decoder=512", r"model.decoder must be Sequence\[int\] \| None, not 512"),
        ("trainer.max_epochs=1.5", "trainer.max_epochs must be .*int.*, not 1.5"),
        ("trainer.max_epochs=ten", "trainer.max_epochs must be .*int.*, not 'ten'"),
        ("trainer.max_time=5", "trainer setting is wrong.*DD:HH:MM:SS"),
        ("trainer.accumulate_grad_batches=null", "must be int, not None"),
        ("model.background=true", "model.background must be float .*, not True"),
        ("model.background=[true]", "model.background must be float"),
        ("optimizer.betas=[0.9]", "optimizer.betas must be tuple"),
        ("callbacks.last.dirpath=elsewhere", "would not find a last.ckpt in elsewhere"),
        ("optimizer.lr=fast", "optimizer.lr must be .*float.*, not 'fast'"),
        ("trainer.check_val_every_n_epoch=0", "greater than 0, not 0"),
        ("trainer.val_check_interval=0", "greater than 0, not 0"),
        ("trainer.strategy=ddp_spawn", "Use ddp"),
        ("trainer.val_check_interval=9", "more than the 8 batches"),
        ("callbacks.last=null", "callbacks.last"),
        ("callbacks.signals._target_=lightning.Callback", "needs callbacks.signals"),
        ("+module.normalize=[0.1,0.3]", "normalises in its model"),
        ("~callbacks.record", "needs callbacks.record"),
        ("seed=-1", "seed.*not -1"),
    ],
)
def test_a_bad_value_is_named_before_anything_is_written(config, tmp_path, overrides, message):
    with pytest.raises((InputError, InstantiationException), match=message):
        Experiment.build(config(*TINY, *overrides.split()))
    assert not list(tmp_path.glob("run/*"))


def test_processes_that_would_each_train_alone_are_refused(config, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "run")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(InputError, match="2 processes were launched"):
        Experiment.build(config(*TINY))


def test_more_gpus_than_exist_are_refused_under_auto(config, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match="more GPUs than the 1"):
        Experiment.build(config("trainer.devices=2"))


@pytest.mark.parametrize(("std", "word"), [(300, "saturated"), (0, "died"), (None, None)])
def test_a_run_says_when_its_capsules_have_saturated_or_died(config, caplog, std, word):
    weights = f"model.class_std={'null' if std is None else std}"
    rate = "optimizer.lr=1e-9" if word else "optimizer.lr=1e-3"
    Experiment.build(config(*TINY, "model=capsnet_small", weights, rate)).fit()
    assert f"have {word}" in caplog.text if word else "All class capsules" not in caplog.text


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
@pytest.mark.filterwarnings("ignore:.*AMP with fp16 is not supported on CPU")
def test_mixed_precision_follows_fp32(config, precision):
    losses = []
    for each in "32-true", precision:
        short = ["data.batch_size=16", "trainer.limit_val_batches=4", f"trainer.precision={each}"]
        short.append("trainer.gradient_clip_val=5")
        experiment = Experiment.build(config(*TINY, *short, run=each))
        experiment.fit()
        losses.append(experiment.history.results["val/loss"])
    assert losses[1] != losses[0]
    assert losses[1] == pytest.approx(losses[0], rel=0.05)


def test_the_callbacks_are_those_of_the_yaml_in_its_order(config):
    experiment = Experiment.build(settings := config(*TINY))
    experiment.fit()
    listed = [each._target_.rpartition(".")[2] for each in settings.callbacks.values() if each]
    listed.remove("TQDMProgressBar")  # there is no terminal
    assert [type(each).__name__ for each in experiment.trainer.callbacks] == listed


def test_the_seed_decides_the_starting_weights(config):
    a, b, c = (
        Experiment.build(config(*TINY, f"seed={seed}")).module.model.classes.weight
        for seed in (0, 0, 1)
    )
    assert torch.equal(a, b)
    assert not torch.equal(a, c)


def test_compiling_leaves_the_checkpoint_keys_alone(config):
    plain, compiled = (Experiment.build(config(*TINY, f"compile={on}")) for on in (False, True))
    assert compiled.module.model._compiled_call_impl is not None
    assert list(compiled.module.state_dict()) == list(plain.module.state_dict())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*TINY, "hydra.run.dir=run"], "already holds a run"),
        (["resume=run", "model.stem_channels=9"], "shape differs"),
        (["resume=run", "model=capsnet"], "keeps the run's own model"),
        (["resume=run", "optimizer.lr=0.1"], "optimizer.lr would change nothing.*max_epochs=1"),
        (["resume=run", "trainer.max_steps=99"], "max_steps would change nothing.*max_epochs=1"),
        (["resume=run", "test=false"], "test would change nothing"),
    ],
    ids=["new run", "new shape", "new group", "no training", "another limit", "no test"],
)
def test_a_refusal_leaves_an_existing_run_as_it_was(tmp_path, tiny_run, arguments, message):
    before = contents(shutil.copytree(tiny_run, tmp_path / "run"))
    assert re.search(message, refusal("train", *arguments, cwd=tmp_path))
    assert contents(tmp_path / "run") == before


@pytest.mark.parametrize("same", [[], ["trainer.max_epochs=1", "paths.data_dir=moved"]], ids=str)
def test_a_finished_run_is_not_tested_again(tmp_path, tiny_run, same):
    before = contents(shutil.copytree(tiny_run, tmp_path / "run"))
    assert "has finished" in run("train", "resume=run", *same, cwd=tmp_path).stdout
    assert contents(tmp_path / "run") == before


def test_a_run_without_a_test_can_be_tested_later(tmp_path):
    run("train", *TINY, "test=false", "logger=null", "hydra.run.dir=run", cwd=tmp_path)
    folder = RunFolder(tmp_path / "run")
    assert not folder.tensorboard.exists()
    before = folder.read_metrics()
    run("train", "resume=run", "test=true", cwd=tmp_path)
    after = folder.read_metrics()
    assert (after["test/count"], after["val/loss"]) == (1000, before["val/loss"])


def test_a_setting_of_ones_own_may_be_keyed_by_numbers(config):
    settings = config(*TINY)
    OmegaConf.update(settings, "weights", {0: 1.5}, force_add=True)
    assert Experiment.build(settings).module.description.config["weights"] == {0: 1.5}


def test_numbers_may_be_typed_as_people_type_them(config):
    typed = config(*TINY, "trainer.max_steps=1e1", "trainer.detect_anomaly=0", "test=no")
    assert repr(Experiment.build(typed).trainer.max_steps) == "10"
    assert typed.trainer.detect_anomaly is typed.test is False


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_run_of_each_format_trains_on(tmp_path, version):
    stored = ROOT / f"tests/fixtures/format_{version}"
    folder = RunFolder(shutil.copytree(stored, tmp_path / "数 字"))
    assert folder.read_config()["callbacks"].keys() == OmegaConf.load(DEFAULT_CALLBACKS).keys()
    before = folder.read_metrics()
    run("train", 'resume="数 字"', "trainer.max_epochs=4", cwd=tmp_path)
    after = folder.read_metrics()
    assert after["train/steps"] == before["train/steps"] + 54
    assert after["train/seconds"] > before["train/seconds"]
    assert not (tmp_path / "outputs").exists()


def test_a_setting_of_another_model_is_named(tmp_path):
    cnn = "data=mnist_sample", "model=cnn_small", "routing=uniform"
    assert "CNN has no setting 'routing'" in refusal("train", *cnn, cwd=tmp_path)


def test_a_terminal_gets_a_progress_bar_and_a_line_for_each_epoch(
    config, capsys, caplog, monkeypatch
):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    caplog.set_level(logging.INFO, "capsnet")
    shown = ["trainer.enable_progress_bar=true", "trainer.check_val_every_n_epoch=2"]
    Experiment.build(config(*TINY, *shown, "trainer.max_epochs=2")).fit()
    assert "8/8" in capsys.readouterr().out
    assert [line.partition(" accuracy")[0] for line in caplog.messages if "Epoch" in line] == [
        "Epoch 0, step 8: training",
        "Epoch 1, step 16: validation",
    ]


def test_what_a_lightning_callback_says_is_printed_once(tmp_path):
    keys = "callbacks=early_stopping", "+callbacks.early_stopping.verbose=true"
    done = run("train", *TINY, *keys, cwd=tmp_path, fresh=True)
    assert (done.stdout + done.stderr).count("New best score") == 1
