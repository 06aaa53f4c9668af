"""The folder that a run writes. It loads without torch, for sweeps and reports."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from omegaconf import DictConfig, OmegaConf
from yaml import YAMLError

from capsnet.core.files import remove, write_atomically
from capsnet.core.settings import flatten, is_below
from capsnet.errors import InputError
from capsnet.runs.migrate import upgrade_config

log = logging.getLogger(__name__)

WHERE = ["resume", "trust_code", "paths", "data.path"]
WHERE += ["trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy"]


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.config = self.path / ".hydra/config.yaml"
        self.hydra_config = self.path / ".hydra/hydra.yaml"
        self.overrides = self.path / ".hydra/overrides.yaml"
        self.best = self.path / "checkpoints/best.ckpt"
        self.last = self.path / "checkpoints/last.ckpt"
        self.tensorboard = self.path / "tensorboard"
        self.figures = self.path / "figures"
        self.log = self.path / "train.log"
        self.metrics = self.path / "metrics.json"
        self.classes = self.path / "classes.csv"
        self.cases = self.path / "cases.csv"
        self.split = self.path / "split.csv"
        self.left_out = self.path / "left_out.csv"
        self.card = self.path / "model_card.md"
        self.record = self.path / "run.json"

    @classmethod
    def below(cls, folder: Path) -> list["RunFolder"]:
        """The runs in `folder`, at any depth."""
        return [cls(record.parent) for record in sorted(folder.rglob("run.json"))]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. The system holds the lock, so it ends with the process."""
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout as error:
            raise InputError(
                f"Another process is training in {self.path}. "
                "Wait for it or stop it, or choose another hydra.run.dir."
            ) from error
        except NotImplementedError:  # as on some clusters' shared disks
            log.warning(f"The disk has no locks, so nothing keeps a second run out of {self.path}.")
        for each in self.last.parent.glob(".*.ckpt.*.part"):  # of a run that was killed
            remove(each)
        try:
            yield
        finally:
            if not self.record.exists():  # a refused run leaves nothing behind
                with suppress(OSError):
                    Path(lock.lock_file).unlink()
            lock.release()

    @property
    def has_results(self) -> bool:
        """False of a run that ended before its first save, and so has nothing to lose."""
        return self.metrics.exists() or any(self.last.parent.glob("*.ckpt"))

    def require_unused(self) -> None:
        if self.has_results or (self.config.exists() and not self.record.exists()):
            fix = "Continue it with resume=" if self.last.exists() else "Remove it"
            raise InputError(
                f"{self.path} already holds a run. {fix}, or choose another hydra.run.dir."
            )
        written = [self.split, self.left_out, self.classes, self.cases, self.card]
        for path in [] if self.record.exists() else [*written, *self.figures.glob("*")]:
            if path.exists():
                raise InputError(f"{path} would be overwritten. Choose another hydra.run.dir.")

    def save_config(self, config: DictConfig, hydra: Any | None, overrides: list[str]) -> None:
        """Write what Hydra would, but only once the run is known to be allowed this folder."""
        if hydra is not None:
            write_atomically(self.hydra_config, OmegaConf.to_yaml({"hydra": hydra}).encode())
        write_atomically(self.overrides, OmegaConf.to_yaml(overrides).encode())
        stored: Any = OmegaConf.to_container(config)
        stored.pop("trust_code", None)  # only the command line may say that
        write_atomically(self.config, OmegaConf.to_yaml(stored | {"resume": None}).encode())

    def read_config(self) -> dict[str, Any]:
        return upgrade_config(_read_yaml(self.config))

    def read_choices(self) -> dict[str, Any]:
        """What was chosen in each config group."""
        match _read_yaml(self.hydra_config):
            case {"hydra": {"runtime": {"choices": dict(choices)}}}:
                return choices
        raise InputError(f"{self.hydra_config} is damaged: it has no hydra.runtime.choices.")

    def read_overrides(self) -> list[str]:
        return [str(override) for override in _read_yaml(self.overrides)]

    def was_started_with(self, overrides: Sequence[str]) -> bool:
        return self.config.exists() and self.read_overrides() == list(overrides)

    def changed_keys(self, config: DictConfig) -> list[str]:
        """What `config` sets otherwise than the stored one, apart from `WHERE` it runs."""
        old, new = (dict(flatten(c)) for c in (self.read_config(), OmegaConf.to_container(config)))
        changed = [key for key in new | old if old.get(key) != new.get(key)]
        return [key for key in changed if not is_below(key, WHERE)]

    def read_metrics(self) -> dict[str, float]:
        return _read_json(self.metrics)

    def write_metrics(self, metrics: Mapping[str, float]) -> None:
        _write_json(self.metrics, dict(sorted(metrics.items())))

    def read_record(self) -> dict[str, Any]:
        """`status` (running, stopped, failed or finished), `error`, `seed`, `launches` and more."""
        return _read_json(self.record)

    def update_record(self, **values: Any) -> None:
        _write_json(self.record, self.read_record() | values)


def _read_yaml(path: Path) -> Any:
    """As plain values. In a stranger's folder, `${oc.env:TOKEN}` must stay text."""
    try:
        return OmegaConf.to_container(OmegaConf.load(path), resolve=False)
    except YAMLError as error:
        raise InputError(f"The config in {path.parent} is damaged: {error}") from error


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it or delete it.") from error


def _write_json(path: Path, values: Mapping[str, Any]) -> None:
    write_atomically(path, f"{json.dumps(values, indent=2)}\n".encode())
