"""`resume=RUN`: running a run folder's stored config in place of the defaults."""

import sys
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, read_write

from capsnet.cli.keys import CONF
from capsnet.core.quoting import command_line, override, path_override
from capsnet.errors import InputError
from capsnet.runs.folder import RunFolder
from capsnet.runs.trust import foreign_code, require_trusted
from capsnet.training.launch import slurm


def resuming(flags: list[str], overrides: list[Override]) -> list[Override] | None:
    """If these resume a run, offer its config to `conf/resume.yaml`, and return those to apply."""
    given = [each for each in overrides if each.key_or_group == "resume" and each.value()]
    if not given:
        return None
    if given[-1].is_sweep_override() or {"-m", "--multirun"} & set(flags):
        raise InputError("resume= continues one run. Resume the runs of a sweep one at a time.")
    path = Path(str(given[-1].value()))
    folder = RunFolder(path.absolute().parents[1] if path.name == "last.ckpt" else path)
    if not folder.config.exists():
        raise InputError(
            f"{folder.path} is not a run folder: it has no .hydra/config.yaml. "
            "Give resume= the folder that the run printed."
        )
    first_overrides, stored = folder.read_overrides(), folder.read_config()
    for key in "hydra", "defaults":  # no run stores them, and they could name code in other ways
        stored.pop(key, None)
    if not any(each.key_or_group == "trust_code" and each.value() is True for each in overrides):
        require_trusted(stored, folder.config)
    ConfigStore.instance().store("stored_run", stored)

    kept = []
    for each in overrides:
        key, line = each.key_or_group, str(each.input_line)
        if key == "ckpt_path" and each.value() is not None:
            raise InputError(
                "resume= goes on in a run's own folder, and ckpt_path= in a new one. Give one."
            )
        if (CONF / key).is_dir():  # a group: only repeating the first command's choice is harmless
            if line not in first_overrides:
                raise InputError(
                    f"A resume keeps the run's own {key}, so it cannot take {line}. "
                    "Change single keys, such as trainer.max_epochs, or start a new run."
                )
        elif key not in ("resume", "hydra.run.dir"):
            kept.append(each)
    return [OverridesParser.create().parse_override(override("resume", folder.path)), *kept]


def resume_if_requeued(config: DictConfig) -> None:
    """A job that SLURM starts again repeats its command. Point that at the run that it began."""
    hydra: Any = HydraConfig.get()
    run = slurm.run_before_requeue(RunFolder(config.paths.run_dir), list(hydra.overrides.task))
    if run is not None and not config.resume:
        with read_write(hydra):
            hydra.run.dir = hydra.runtime.output_dir = config.resume = str(run.path)


def resume_command(folder: RunFolder) -> str:
    script = Path(sys.argv[0])
    if script.suffix != ".py":
        program = [str(script)]
    elif script.parent == Path(__file__).parent:  # a job of a sweep
        program = [sys.executable, "-m", "capsnet.cli.train"]
    else:
        program = [sys.executable, str(script)]
    trust = ["trust_code=true"] * any(foreign_code(folder.read_config()))
    return command_line(*program, path_override("resume", folder.path), *trust)
