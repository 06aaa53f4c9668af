"""`capsnet-report`: tabulate a sweep, or any folders of runs."""

from pathlib import Path

from omegaconf import DictConfig, ListConfig

from capsnet.analysis.report import Report, Run
from capsnet.cli.command import run_command
from capsnet.errors import InputError
from capsnet.files import write_atomically
from capsnet.spreadsheet import write_csv
from capsnet.training.launch.run_folder import RunFolder


def main() -> None:
    run_command(report, "report")


def report(config: DictConfig) -> None:
    if not config.input:
        raise InputError("Name a folder of runs: capsnet-report input=outputs")
    named = config.input if isinstance(config.input, ListConfig) else [config.input]
    folders = [Path(str(name)).expanduser() for name in named]
    runs: dict[Path, Run] = {}
    for folder in folders:
        if not (found := RunFolder.below(folder)):
            raise InputError(f"There are no runs in {folder}. Name a sweep's or a run's folder.")
        runs |= {run.path.resolve(): Run.read(run) for run in found}

    metrics = config.metrics if isinstance(config.metrics, ListConfig) else [config.metrics]
    table = Report(list(runs.values()), metrics)
    if not table.metrics and (known := {name for run in runs.values() for name in run.metrics}):
        raise InputError(f"No run has metrics={metrics}. Choose from {', '.join(sorted(known))}.")
    print(table.text())
    output = Path(str(config.output)).expanduser() if config.output else folders[0]
    write_atomically(output / "report.md", table.text(markdown=True).encode())
    write_csv(output / "report.csv", table.settings_table())
    write_csv(output / "runs.csv", table.runs_table())
    print(f"Wrote report.md, report.csv, runs.csv to {output}")


if __name__ == "__main__":
    main()
