"""`resume=RUN`: running a run folder's stored config in place of the defaults."""

import shlex
import sys
from pathlib import Path

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import QuotedString
from omegaconf import OmegaConf
from yaml import YAMLError

from capsnet.cli.command import CONF, override, read_overrides
from capsnet.errors import InputError
from capsnet.training.launch.run_folder import RunFolder


def prepare_resume() -> bool:
    """If the command line resumes a run, offer that run's config to `conf/resume.yaml`."""
    overrides = read_overrides()
    given = [each for each in overrides if each.key_or_group == "resume" and each.value()]
    if not given:
        return False
    if given[-1].is_sweep_override() or {"-m", "--multirun"} & set(sys.argv):
        raise InputError("resume= continues one run. Resume the runs of a sweep one at a time.")
    value = given[-1].value()
    path = Path(value.text if isinstance(value, QuotedString) else str(value))
    folder = RunFolder(path.absolute().parents[1] if path.name == "last.ckpt" else path)
    if not folder.config.exists():
        raise InputError(
            f"{folder.path} is not a run folder: it has no .hydra/config.yaml. "
            "Give resume= the folder that the run printed."
        )
    try:
        stored, first_overrides = OmegaConf.load(folder.config), folder.read_overrides()
    except YAMLError as error:
        raise InputError(f"The config in {folder.config.parent} is damaged: {error}") from error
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
            kept.append(line)
    flags = sys.argv[1 : -len(overrides)]
    sys.argv[1:] = [*flags, override("resume", folder.path), *kept]
    return True


def resume_command(folder: RunFolder) -> str:
    script = Path(sys.argv[0])
    if script.suffix != ".py":
        program = [str(script)]
    elif script.parent == Path(__file__).parent:  # a job of a sweep
        program = [sys.executable, "-m", "capsnet.cli.train"]
    else:
        program = [sys.executable, str(script)]
    path = str(folder.path)
    plain = path.isascii() and shlex.quote(path) == path and not {",", "="} & set(path)
    return shlex.join([*program, f"resume={path}" if plain else override("resume", path)])
