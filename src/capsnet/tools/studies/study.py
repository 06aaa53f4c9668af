"""A study, as its file in studies/ defines it: the settings that it compares, and their seeds."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from omegaconf import MISSING, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from capsnet.errors import InputError
from capsnet.tools.studies import ROOT
from capsnet.tools.studies.record import METRICS


@dataclass
class StudySetting:
    overrides: str = ""
    label: str | None = None  # on the page; by default the name's last part
    published: float | None = None  # the paper's error, or without as_error its accuracy, in %


@dataclass
class Tuning:
    """Short runs that choose each setting's learning rate on validation accuracy."""

    overrides: str = MISSING
    start: float = MISSING  # the middle one of the first three learning rates


@dataclass
class Claim:
    """That one setting has a higher accuracy than another."""

    text: str = MISSING
    better: str = MISSING
    than: str = MISSING
    metric: str | None = None  # by default the study's


@dataclass
class Study:
    name: str = MISSING
    overrides: str = ""  # of all its settings
    # A * in a name, and in its overrides, stands for every routing in conf/routing.
    settings: dict[str, StudySetting] = MISSING
    seeds: list[int] = field(default_factory=lambda: [0, 1, 2])
    tuning: Tuning | None = None
    familiar: str | None = None  # capsnet-evaluate's data, for test images like the training ones
    # capsnet-robustness's keys, for each run. A point of a curve is then a metric, like pgd@0.1.
    robustness: str | None = None
    control: str | None = None  # makes it a leaderboard, whose entries are compared with this one
    claims: list[Claim] = field(default_factory=list)
    metric: str = "test/accuracy"
    as_error: bool = True  # show accuracies as errors
    columns: dict[str, str] = field(default_factory=dict)  # more of the record, by heading
    extra: list[str] = field(default_factory=list)  # overrides from the command line, which win

    @classmethod
    def load(cls, name: str) -> "Study":
        if name not in names():
            raise InputError(f"There is no study {name!r}. Choose from {', '.join(names())}.")
        path = ROOT / "studies" / f"{name}.yaml"
        try:
            merged = OmegaConf.merge(OmegaConf.structured(cls(name)), OmegaConf.load(path))
            study = cast(Study, OmegaConf.to_object(merged))
        except (OmegaConfBaseException, YAMLError, TypeError) as error:
            raise InputError(f"{path} is wrong: {error}") from error
        study.settings = _for_every_routing(study.settings)
        study._check(path)
        return study

    def only(self, entry: str) -> "Study":
        """The settings that are called `entry`, or have it as a part of their name."""
        parts = {name: [name, *name.split("/")] for name in self.settings}
        if not (chosen := [name for name in self.settings if entry in parts[name]]):
            known = ", ".join(dict.fromkeys(each[-1] for each in parts.values()))
            yours = " Or add your routing's YAML file to conf/routing." * bool(self.control)
            raise InputError(f"{self.name} has no setting {entry!r}. Choose from {known}.{yours}")
        return replace(self, settings={name: self.settings[name] for name in chosen})

    def overrides_of(self, setting: str, *more: str) -> tuple[str, ...]:
        """One override for each key: the last one given, in the place of the first."""
        texts = self.overrides, self.settings[setting].overrides, *more
        words = [word for text in texts for word in shlex.split(text)] + self.extra
        return tuple({word.partition("=")[0]: word for word in words}.values())

    def more_metrics(self) -> list[str]:
        """Those of the columns and the claims."""
        return [*self.columns.values(), *(claim.metric for claim in self.claims if claim.metric)]

    def require_free_keys(self, overrides: Iterable[str]) -> None:
        """Refuse the keys that the study sets for each run, since one of the two would be lost."""
        taken = {"seed": "lists its seeds", "hydra.run.dir": "names its folders below --folder"}
        taken |= {"optimizer.lr": "tunes the learning rate"} if self.tuning else {}
        for word in overrides:
            if reason := taken.get(word.partition("=")[0].lstrip("+")):
                raise InputError(f"Leave out {word}: studies/{self.name}.yaml {reason}.")

    def _check(self, path: Path) -> None:
        if not self.seeds or len(set(self.seeds)) < len(self.seeds):
            raise InputError(f"{path} must list one or more different seeds, not {self.seeds}.")
        if self.tuning and not self.tuning.start > 0:
            raise InputError(f"{path} needs a learning rate above 0 in tuning.start.")
        if self.control and self.control not in (name.rpartition("/")[2] for name in self.settings):
            raise InputError(f"{path} has the control {self.control}, but no such setting.")
        for claim in self.claims:
            for name in claim.better, claim.than:
                if name not in self.settings:
                    raise InputError(
                        f"{path} has a claim about {name}, which is none of its settings."
                    )
            if claim.better == claim.than:
                raise InputError(f"{path} has a claim that compares {claim.than} with itself.")
            if claim.metric and not is_accuracy(claim.metric):
                raise InputError(f"{path} has a claim about {claim.metric}, which is no accuracy.")
        for name in self.metric, *self.more_metrics():
            if self.robustness is not None and "@" in name and name != self.metric:
                continue  # the runner checks these, once it knows the points
            if name not in (known := [*METRICS, "parameters"]):
                raise InputError(f"{path} shows {name}, but a record has only {', '.join(known)}.")
        for name in self.settings:
            try:
                overrides = self.overrides_of(name, self.tuning.overrides if self.tuning else "")
            except ValueError as error:
                raise InputError(f"{path} has wrong quotes for {name}: {error}.") from error
            self.require_free_keys(overrides)


def is_accuracy(metric: str) -> bool:
    """The detector's points, which are no accuracies, have names like pgd/success@0.1."""
    return metric.endswith("accuracy") or ("@" in metric and "/" not in metric)


def names() -> list[str]:
    return sorted(path.stem for path in (ROOT / "studies").glob("*.yaml"))


def _for_every_routing(settings: dict[str, StudySetting]) -> dict[str, StudySetting]:
    routings = sorted(path.stem for path in (ROOT / "conf/routing").glob("*.yaml"))
    expanded = {}
    for name, setting in settings.items():
        for routing in routings if "*" in name else ["*"]:
            overrides = setting.overrides.replace("*", routing)
            expanded[name.replace("*", routing)] = replace(setting, overrides=overrides)
    return expanded
