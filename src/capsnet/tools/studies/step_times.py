"""The time of a training step for each entry of a leaderboard, in a file beside the record.

The runs' own times would not do: they may share their cores, or come from several machines. So all
entries on a data set are timed together, on one thread of this machine.
"""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from hydra import compose, initialize_config_dir
from omegaconf import DictConfig, OmegaConf

from capsnet.tools.studies import ROOT
from capsnet.tools.studies.record import KeyedTable, Record
from capsnet.tools.studies.study import Study

REPEATS = 21


def read_step_times(study: Study, record: Record) -> dict[str, float]:
    rows = _table(study, record).rows.values()
    return {row["setting"]: float(row["milliseconds"]) for row in rows if row["milliseconds"]}


def time_steps(study: Study, settings: Iterable[str], record: Record) -> None:
    from capsnet.runs.provenance import cpu_name

    machine = {"processor": cpu_name(), "torch": version("torch")}
    _table(study, record).update(
        {"setting": name, "milliseconds": f"{1000 * seconds:.1f}"} | machine
        for name, seconds in step_seconds(study, settings, "cpu", 1, REPEATS).items()
    )


def step_seconds(
    study: Study, settings: Iterable[str], device: str, threads: int, repeats: int
) -> dict[str, float]:
    """The median of each setting."""
    # Here, so that a study with nothing to do need not load torch.
    import torch

    from capsnet.core.process import keep_freed_memory
    from capsnet.tools.bench.meters import race
    from capsnet.tools.bench.workload import Job, Setting, Workload
    from capsnet.training import build

    keep_freed_memory()
    torch.set_num_threads(threads)
    sizes, steps = {}, dict[str, Job]()
    for name in settings:
        config = config_of(study.overrides_of(name))
        if (key := str(config.data)) not in sizes:
            data = build.data(config)
            sizes[key] = data.splits.image_shape, len(data.splits.class_names), data.batch_size
        model: Any = OmegaConf.to_container(config.model, resolve=True)
        loss: Any = OmegaConf.to_container(config.loss, resolve=True)
        setting = Setting(model, *sizes[key], device=device, bf16=False, threads=threads, loss=loss)
        steps[name] = Workload(setting).step
    return {name: timing["median"] for name, timing in race(steps, repeats, device).items()}


def config_of(overrides: Iterable[str]) -> DictConfig:
    with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        return compose("train", list(overrides))


def _table(study: Study, record: Record) -> KeyedTable:
    path = record.path.with_name(f"{record.path.stem}_{study.name}_steps.csv")
    return KeyedTable(path, ["setting"], ["milliseconds", "processor", "torch"], ["milliseconds"])
