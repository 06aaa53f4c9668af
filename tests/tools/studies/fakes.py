"""Studies whose runs take no time: a function of the overrides stands in for the training."""

from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from capsnet.analysis.attack_curves import Detection
from capsnet.core.spreadsheet import write_csv
from capsnet.runs.folder import RunFolder
from capsnet.tools.studies.record import Record
from capsnet.tools.studies.runner import Runner
from capsnet.tools.studies.study import Study, StudySetting

LAUNCH = {
    "commit": "abc",
    "versions": {"torch": "2.9.0"},
    "hardware": {"cpu": "A processor", "device": "cpu", "threads": 2},
}


@dataclass
class Pretending(Runner):
    """`score` gives a run's accuracy, None if it diverges, or False if it fails otherwise."""

    score: object = None
    trained: list = field(default_factory=list)

    def _succeeds(self, script, *words):
        if script == "-m":
            return self._attack(*words)
        keys = {o.key_or_group: o.value() for o in OverridesParser.create().parse_overrides(words)}
        folder = RunFolder(keys.pop("hydra.run.dir"))
        self.trained.append(keys)
        if "typo" in keys:  # Hydra refuses it before there is a folder
            return False
        accuracy = self.score(keys)
        folder.last.parent.mkdir(parents=True)
        folder.last.touch()
        folder.update_record(launches=[LAUNCH], parameters=1234, diverged=accuracy is None)
        folder.save_config(OmegaConf.create(), None, list(words[:-1]))
        if accuracy:
            tested = {"test/accuracy": accuracy} if keys.get("test", True) else {}
            folder.write_metrics({"val/accuracy": accuracy} | tested)
        return bool(accuracy)

    def _attack(self, module, *words):
        """PGD halves the run's accuracy, and the detector misses a quarter."""
        keys = {o.key_or_group: o.value() for o in OverridesParser.create().parse_overrides(words)}
        accuracy = RunFolder(keys["ckpt_path"]).read_metrics()["test/accuracy"]
        (output := Path(keys["output"])).mkdir()
        points = [["run", "pgd", 0, accuracy], ["run", "pgd", 0.1, accuracy / 2]]
        write_csv(output / "robustness.csv", [["model", "change", "amount", "accuracy"], *points])
        write_csv(output / "detection.csv", [Detection._fields, ["pgd", 0.1, 0.5, 0.25, 0.05, 4]])
        return True


def study(*settings, **options):
    return Study(
        "trial", "a=1", {name: StudySetting(f"model={name}") for name in settings}, **options
    )


def runner(study, home, score=lambda keys: 0.9, jobs=1):
    return Pretending(study, Record(home / "runs.csv"), home / "runs", jobs, score=score)
