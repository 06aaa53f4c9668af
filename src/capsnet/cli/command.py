"""What all commands share: finding the configs, starting Hydra, and short errors."""

import functools
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, InstantiationException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from capsnet.cli.keys import CONF, require_choice
from capsnet.core.internals import command_line_overrides
from capsnet.core.process import print_any_name
from capsnet.core.quoting import command_line, override
from capsnet.errors import InputError

PATH_KEYS = {"input", "output", "ckpt_path", "resume", "data.path", "paths.data_dir"}
PATH_KEYS |= {"init_from", "hydra.run.dir", "hydra.sweep.dir"}
NETWORK_SHARE = re.compile(r"\\\\[^\\,]+\\[^,]*$")  # one, and no sweep over several

UNKNOWN_SETTING = re.compile(r"(\w+)\.__init__\(\) got an unexpected keyword argument ('\w+')")

Task = Callable[[DictConfig], Any]


def start_hydra(task: Task, config_name: str, flags: list[str], overrides: list[Override]) -> None:
    """The flags go first: Lightning starts a rank by adding overrides, which fails after a flag."""
    lines = [str(each.input_line) for each in overrides]
    sys.argv[1:] = [*flags, "--", *lines] if flags and lines else [*flags, *lines]
    tidy = functools.wraps(task)(functools.partial(_tidily, task))  # Hydra looks at its module
    short_errors(hydra.main(str(CONF), config_name, version_base="1.3")(short_errors(tidy)))()


class MakeFolder(Callback):
    """Hydra would report a folder that it cannot make with a traceback."""

    def on_run_start(self, config: DictConfig, **_: Any) -> None:
        short_errors(Path(str(config.hydra.run.dir)).mkdir)(parents=True, exist_ok=True)

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        short_errors(Path(str(config.hydra.sweep.dir)).mkdir)(parents=True, exist_ok=True)


def _tidily(task: Task, config: DictConfig) -> Any:
    """Hydra makes a folder even for a run that is refused. Remove it if it stays empty."""
    settings = HydraConfig.get()
    folder = Path(settings.runtime.output_dir)
    named = any(each.startswith("hydra.run.dir=") for each in settings.overrides.hydra)
    try:
        return task(config)
    finally:
        if not named and folder != Path.cwd():
            with suppress(OSError):
                folder.rmdir()


def entry_point(main: Callable[[], None]) -> Callable[[], None]:
    """What a command's process begins with."""

    @functools.wraps(main)
    def started() -> None:
        print_any_name()
        short_errors(main)()

    return started


def short_errors(function: Callable[..., Any]) -> Callable[..., Any]:
    """End with a message, not a traceback, on an error that a user can put right."""

    @functools.wraps(function)
    def guarded(*args: Any, **options: Any) -> Any:
        try:
            return function(*args, **options)
        except KeyboardInterrupt:
            sys.exit(130)
        except (InputError, OSError, InstantiationException, OmegaConfBaseException) as error:
            if os.environ.get("HYDRA_FULL_ERROR") == "1":
                raise
            fail(explain(error))

    return guarded


def explain(error: BaseException) -> str:
    while isinstance(error, InstantiationException) and error.__cause__:
        error = error.__cause__
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path, its rights and the disk."
    if unknown := UNKNOWN_SETTING.match(str(error)):
        return (
            f"{unknown[1]} has no setting {unknown[2]}. Check its spelling, or leave out the "
            "override that adds it, which may be an experiment=, routing= or squash=."
            + " Pretrained weights and freezing are set as in finetune.frozen=true."
            * unknown[1].startswith("Backbone")
        )
    return str(error)


def fail(message: str) -> NoReturn:
    sys.exit(f"Error: {message}")


def _is_run(word: str) -> bool:
    """Whether this is the path of a run folder or a checkpoint."""
    return any(map(os.path.exists, [f"{word}/checkpoints", f"{word.removesuffix('.ckpt')}.ckpt"]))


def read_command_line() -> tuple[list[str], list[Override]]:
    """Its flags and its overrides. Hydra's own answer to a mistake in those is a parser's."""
    lines = command_line_overrides()
    flags = [word for word in sys.argv[1:] if word not in lines and word != "--"]
    parser, overrides = OverridesParser.create(), []
    for index, line in enumerate(lines):
        try:
            parsed = parser.parse_override(line)
        except HydraException:
            if _is_run(line):
                fail(f"Name a checkpoint with {command_line(override('ckpt_path', line))}")
            if "=" not in line and index:  # the shell split a value at a space
                line = f"{lines[index - 1]} {line}"
            key, _, value = line.partition("=") if "=" in line else ("input", "", line)
            fail(
                f"Hydra cannot read {line!r}. Write key=value, and quote a value that has spaces, "
                f"punctuation or non-Latin letters like this: {command_line(override(key, value))}"
            )
        key, _, value = line.partition("=")
        # A folder named 2024_01_15 is no number, and \\server\share begins with no escape.
        if parsed.key_or_group in PATH_KEYS and (
            isinstance(parsed.value(), int | float) or NETWORK_SHARE.match(value)
        ):
            parsed = parser.parse_override(override(key, value))
        if parsed.input_line == "logger=null":  # as other templates spell it
            parsed = parser.parse_override("logger=none")
        if parsed.is_delete() and key.rpartition(".")[2].isdigit():
            fail(f"Hydra cannot take an entry out of a list, as in {line}. Edit the YAML file.")
        require_choice(parsed)
        overrides.append(parsed)
    keys = {each.key_or_group for each in overrides}
    if "data.path" in keys and not keys & {"data", "experiment", "resume"} and not flags:
        fail("data.path needs its kind, such as experiment=photos, data=folder or data=signals.")
    return flags, overrides
