"""`capsnet-report`: tabulate a sweep, or any folders of runs."""

from pathlib import Path

from omegaconf import DictConfig, ListConfig

from capsnet.analysis.report import Report
from capsnet.analysis.sweep import sweep_plot
from capsnet.cli.main import command
from capsnet.cli.outputs import figure_formats, write_figure, writing
from capsnet.core.files import write_atomically
from capsnet.core.spreadsheet import write_csv
from capsnet.errors import InputError
from capsnet.runs.folder import RunFolder


def report(config: DictConfig) -> None:
    if not config.input:
        raise InputError("Name a folder of runs: capsnet-report input=outputs")
    formats = figure_formats(config.format)
    named = config.input if isinstance(config.input, ListConfig) else [config.input]
    folders = [Path(str(name)).expanduser() for name in named]
    runs: dict[Path, RunFolder] = {}
    for folder in folders:
        if not (found := RunFolder.below(folder)):
            raise InputError(f"There are no runs in {folder}. Name a sweep's or a run's folder.")
        runs |= {run.path.resolve(): run for run in found}

    metrics = config.metrics if isinstance(config.metrics, ListConfig) else [config.metrics]
    table = Report(runs.values(), metrics)
    known = sorted(table.results)
    if known and not table.metrics:
        raise InputError(f"No run has metrics={metrics}. Choose from {', '.join(known)}.")
    if known and config.plot_metric not in [None, *known]:
        raise InputError(
            f"No run has plot_metric={config.plot_metric}. Choose one of {', '.join(known)}."
        )
    print(table.text())
    output = Path(str(config.output)).expanduser() if config.output else folders[0]
    files = ["report.md", "report.csv", "runs.csv", "report.tex"]
    usual = "val/dice" if "val/dice" in table.results else "val/accuracy"
    metric = str(config.plot_metric or usual)
    if plotted := table.setting[table.values(metric).index].nunique() > 1:
        files += [f"sweep.{each}" for each in formats]
    elif table.keys or config.plot_metric or formats != ["png"]:
        print(f"There is no plot, since fewer than two settings have plot_metric={metric}.")
    with writing(output / name for name in files):
        write_atomically(output / "report.md", table.text(markdown=True).encode())
        write_csv(output / "report.csv", table.settings_table())
        write_csv(output / "runs.csv", table.runs_table())
        write_atomically(output / "report.tex", table.latex().encode())
        if plotted:
            write_figure(sweep_plot(table, metric), output, "sweep", formats)
    print(f"Wrote {', '.join(files)} to {output}")


if __name__ == "__main__":
    command("report")()
