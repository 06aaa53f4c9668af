"""What `python src/train.py` does with its config, conf/train.yaml."""

from lightning import seed_everything
from omegaconf import DictConfig

from capsnet.training import build, checks
from capsnet.training.callbacks import RunRecord
from capsnet.training.config import check_config
from capsnet.training.initial_weights import initialize
from capsnet.training.loggers import finish_runs, open_runs
from capsnet.training.memory import require_room
from capsnet.training.resuming import Start


def train(config: DictConfig) -> None:
    """Train a model, test its best weights once, and write the run folder.

    The training step is in module.py. All else that happens during `fit` is done by a callback
    that conf/callbacks/default.yaml lists.
    """
    check_config(config)
    seed_everything(config.seed, verbose=False)
    start = Start.of(config)  # the checkpoint of resume=, ckpt_path= or init_from=, if any

    data = build.data(config, start)  # it reads and splits the images when first asked for them
    loss = build.loss(config, data)
    callbacks = build.callbacks(config, loss)
    trainer = build.trainer(config, callbacks, build.loggers(config, start))

    record = RunRecord.of(trainer)
    with record.recording(trainer, config, start):  # locks the folder, and writes how the run ended
        require_room(config, data, trainer)  # before the images and the model take any memory
        model, description = build.model(config, data, loss, start)
        initialize(model, config, start)  # with pretrained weights, or those of init_from=
        module = build.module(config, model, loss, description, trainer)
        checks.require_trainable(trainer, module, data, config)
        start.require_resumable(trainer, module, data, config)

        open_runs(trainer.loggers)
        with checks.explaining_failures(trainer):
            trainer.fit(module, data, ckpt_path=start.path, weights_only=True)
        record.load_best_weights(trainer)
        if config.test:
            trainer.test(module, data, verbose=False)
    finish_runs(trainer.loggers)  # last, since an upload may take long
