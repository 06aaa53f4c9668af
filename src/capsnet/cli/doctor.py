"""`capsnet-doctor`: report versions and devices, and try each kind of device."""

import textwrap

from omegaconf import DictConfig

from capsnet.cli.main import command
from capsnet.core.devices import idle_gpu
from capsnet.errors import InputError, require_between
from capsnet.tools.doctor.checks import CheckError, SkipError, checks
from capsnet.tools.doctor.system import describe, kinds_of_device


def doctor(config: DictConfig) -> None:
    require_between(1, timeout=config.timeout)

    kinds = kinds_of_device()
    if config.device not in (None, *kinds):
        fix = idle_gpu() or f"Choose {' or '.join(kinds)}."
        raise InputError(f"torch finds no device={config.device}. {fix}")
    for name, value in describe().items():
        print(f"{name:14}{value}")
    failed = 0
    for kind in [config.device] if config.device else kinds:
        print(f"\n{kind}")
        for name, check in checks(kind, kinds[kind], config.timeout):
            try:
                outcome, found = "ok", check()
            except SkipError as reason:
                outcome, found = "skipped", str(reason)
            except Exception as error:  # whatever it is, the other checks still tell something
                expected = isinstance(error, CheckError | InputError)
                outcome, found = "FAILED", str(error) if expected else repr(error)
                failed += 1
            found = textwrap.indent(found, " " * 12).lstrip()
            print(f"  {outcome:9}{name}: {found}", flush=True)
    if failed:
        raise InputError(f"{failed} checks failed. Put all of this output in a bug report.")
    print(f"\nNo check failed. {idle_gpu()}".rstrip())


if __name__ == "__main__":
    command("doctor")()
