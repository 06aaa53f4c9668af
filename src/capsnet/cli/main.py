"""The commands' entry points, but for training's, which is in train.py."""

from collections.abc import Callable
from importlib import import_module

from omegaconf import DictConfig

from capsnet.cli.command import entry_point, read_command_line, start_hydra
from capsnet.cli.keys import check_added_keys
from capsnet.core.process import quick_imports


def command(name: str) -> Callable[[], None]:
    """Composes conf/NAME.yaml with the command line, for the function NAME of cli/NAME.py."""

    def run(config: DictConfig) -> None:
        check_added_keys(config, name)
        with quick_imports():  # only now, so that --help and a typo need not load torch
            module = import_module(f"capsnet.cli.{name}")
        getattr(module, name)(config)

    return entry_point(lambda: start_hydra(run, name, *read_command_line()))


bench = command("bench")
calibrate = command("calibrate")
doctor = command("doctor")
evaluate = command("evaluate")
explore = command("explore")
export = command("export")
figures = command("figures")
predict = command("predict")
report = command("report")
robustness = command("robustness")
