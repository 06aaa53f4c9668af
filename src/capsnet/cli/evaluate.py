"""`capsnet-evaluate`: score a checkpoint on a data set."""

import sys

from omegaconf import DictConfig

from capsnet.analysis.evaluation import Evaluation, score
from capsnet.analysis.segmentation import CaseEvaluation
from capsnet.analysis.selection import select
from capsnet.cli.data_choice import choose_data
from capsnet.cli.main import command
from capsnet.cli.model_choice import read_checkpoint
from capsnet.cli.outputs import writing
from capsnet.core.files import write_atomically
from capsnet.core.spreadsheet import write_csv
from capsnet.errors import InputError
from capsnet.models.cost import Cost
from capsnet.runs.folder import RunFolder


def evaluate(config: DictConfig) -> None:
    folder = RunFolder(config.paths.run_dir)
    if folder.record.exists() or folder.last.parent.exists():
        raise InputError(
            f"{folder.path} holds a training run, whose metrics would be overwritten. "
            "Choose another hydra.run.dir."
        )
    checkpoint, model = read_checkpoint(config)

    module = choose_data(config, checkpoint, mnist=True)
    data = select(module, config.split, checkpoint, config.preparation)
    description, names = checkpoint.description, checkpoint.description.class_names
    if description.task == "segmentation":
        evaluation: Evaluation | CaseEvaluation = CaseEvaluation(model, data.batches, names)
    else:
        noun = description.input.noun
        evaluation = score(model, data.batches, names, checkpoint.calibration, noun)

    part = "all" if data.split == "all" else f"the {data.split} split"
    source = getattr(module, "path", None) or type(module).__name__.removesuffix("DataModule")
    cost = Cost.of(model, description.image_shape)
    report = f"Model: {checkpoint.path}\nCost:  {cost}\nData:  {part} of {source}\n\n{evaluation}\n"
    warnings = data.messages()
    if (seen := int(data.seen.sum())) and config.split in ("train", "all"):
        warnings.append(
            f"Warning: the data overlaps what the model was trained on. {seen:,} of these "
            f"{len(data.seen):,} images were in its training or validation set, so this accuracy "
            "overstates how it does on new ones."
        )

    stage = "test" if data.split == "all" and not seen else data.split
    metrics = evaluation.metrics() | {"overlap": seen, "skipped": len(data.skipped)}
    tables = {folder.path / f"{name}.csv": table for name, table in evaluation.tables.items()}
    with writing([folder.metrics, *tables, text := folder.path / "report.txt"], "hydra.run.dir"):
        folder.write_metrics({f"{stage}/{name}": value for name, value in metrics.items()})
        for path, table in tables.items():
            write_csv(path, table)
        write_atomically(text, "\n".join([report, *warnings, ""]).encode(errors="backslashreplace"))

    print(f"{report}Saved in: {folder.path}", flush=True)
    for warning in warnings:
        print(warning, file=sys.stderr)
    if data.skipped:
        raise InputError(f"The accuracy leaves out the {len(data.skipped):,} skipped above.")


if __name__ == "__main__":
    command("evaluate")()
