"""The folder that a run writes. It loads without torch, for sweeps and reports."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from capsnet.errors import InputError
from capsnet.files import write_atomically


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
        self.record = self.path / "run.json"

    @classmethod
    def below(cls, folder: Path) -> list["RunFolder"]:
        """The runs in `folder`, at any depth."""
        return [cls(record.parent) for record in sorted(folder.rglob("run.json"))]

    def require_unused(self) -> None:
        if any(path.exists() for path in (self.config, self.last.parent, self.metrics)):
            fix = "Continue it with resume=" if self.last.exists() else "Remove it"
            raise InputError(
                f"{self.path} already holds a run. {fix}, or choose another hydra.run.dir."
            )

    def save_config(self, config: DictConfig, hydra: Any, overrides: list[str]) -> None:
        """Write what Hydra would, but only once the run is known to be allowed this folder."""
        write_atomically(self.config, OmegaConf.to_yaml(config).encode())
        write_atomically(self.overrides, OmegaConf.to_yaml(overrides).encode())
        if not self.hydra_config.exists():  # a resume knows nothing of the groups first chosen
            write_atomically(self.hydra_config, OmegaConf.to_yaml({"hydra": hydra}).encode())

    def read_overrides(self) -> list[str]:
        return [str(override) for override in OmegaConf.load(self.overrides)]

    def read_metrics(self) -> dict[str, float]:
        return _read_json(self.metrics)

    def write_metrics(self, metrics: Mapping[str, float]) -> None:
        _write_json(self.metrics, dict(sorted(metrics.items())))

    def read_record(self) -> dict[str, Any]:
        """`status` (running, stopped, failed or finished), `error`, `seed` and `launches`."""
        return _read_json(self.record)

    def update_record(self, **values: Any) -> None:
        _write_json(self.record, self.read_record() | values)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it or delete it.") from error


def _write_json(path: Path, values: Mapping[str, Any]) -> None:
    write_atomically(path, f"{json.dumps(values, indent=2)}\n".encode())
