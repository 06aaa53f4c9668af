"""The earlier names of modules, which programs and stored configs still use."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


def _into(package: str, folder: str, names: str) -> dict[str, str]:
    return {f"{package}.{name}": f"{package}.{folder}.{name}" for name in names.split()}


MOVED = {
    **_into("data", "sets", "affine affnist continental framed mnist multimnist"),
    **_into("data", "sets", "vision"),
    **_into("data", "user", "pictures"),
    **_into("inference", "handwriting", "card ink strokes"),
    **_into("layers", "routing", "attention"),
    **_into("training", "callbacks", "health progress stopwatch"),
    **_into("training", "launch", "devices memory notices process provenance ranks run_folder"),
    **_into("training", "launch", "signals"),
    "training.saving": "training.callbacks",
    "analysis.bench": "bench.comparison",
    "analysis.bench_meters": "bench.meters",
    "analysis.bench_workload": "bench.workload",
}


class Aliases(MetaPathFinder, Loader):
    """Imports a module of `MOVED` under its earlier name, when that name is asked for."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        return ModuleSpec(name, self) if package == "capsnet" and rest in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        new = MOVED[module.__name__.removeprefix("capsnet.")]
        sys.modules[module.__name__] = import_module(f"capsnet.{new}")
