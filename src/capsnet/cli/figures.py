"""`capsnet-figures`: draw the figures of any checkpoint."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from omegaconf import DictConfig

from capsnet.analysis.figures import gallery, omissions
from capsnet.analysis.figures.overlays import case_gallery
from capsnet.analysis.observations import Observations, classes_of, observe
from capsnet.analysis.routing import routing_health
from capsnet.cli.data_choice import choose_data, choose_images, choose_some
from capsnet.cli.main import command
from capsnet.cli.model_choice import read_checkpoint
from capsnet.cli.outputs import figure_formats, output_folder, write_figure, writing
from capsnet.data.user.datamodule import UserDataModule
from capsnet.errors import InputError, require_counts
from capsnet.runs.checkpoint import Checkpoint
from capsnet.runs.folder import RunFolder


def figures(config: DictConfig) -> None:
    require_counts(max_images=config.max_images)
    formats = figure_formats(config.format)
    checkpoint, model = read_checkpoint(config)
    data, history = choose_data(config, checkpoint), _history(config, checkpoint)
    names, fitted = checkpoint.description.class_names, checkpoint.calibration
    if checkpoint.description.task == "segmentation":
        if config.example_class is not None:
            raise InputError("The overlays show the worst cases, of any class. Drop example_class.")
        part, source = choose_some(config, data, checkpoint)
        count, skipped, notes = len(part.seen), 0, []
        chosen = case_gallery(model, part.batches, names, source.describe(count), history)
    else:
        split, source, *_, skipped = choose_images(config, data, checkpoint)
        # A user's files have no turns, and need not make whole splits.
        turns = None if isinstance(data, UserDataModule) else data.splits.turns
        seen = observe(model, split, names, data.batch_size, turns, source, fitted)
        label = _label(config.example_class, seen)
        health = routing_health(model, split, 256, data.batch_size, source, fitted)
        chosen = gallery(replace(seen, data=data), health, history, label)
        count, notes = len(seen), omissions(seen, chosen)
    output = output_folder(config.output)
    with writing(output / f"{name}.{each}" for name in chosen for each in formats):
        files = [write_figure(draw(), output, name, formats) for name, draw in chosen.items()]
    print(f"Drew {count:,} {source.input.noun} (split={source.split}) into {output}:")
    print(*(f"  {', '.join(each)}" for each in files), *notes, sep="\n")
    if skipped:
        raise InputError(f"The figures leave out the {skipped:,} skipped above.")


def _label(name: object, seen: Observations) -> int | None:
    if name is None:
        return None
    present = {seen.class_names[j]: j for j in classes_of(seen.marks.any(dim=0))}
    if str(name) not in present:
        raise InputError(
            f"No image here is of example_class={name}. Choose one of: {', '.join(present)}."
        )
    return present[str(name)]


def _history(config: DictConfig, checkpoint: Checkpoint) -> Any:
    """A run's curves go on after its best checkpoint, so take them from its last."""
    if config.ckpt_path is not None:
        with suppress(InputError):  # not a run folder, or one that was pruned
            checkpoint = Checkpoint.read(RunFolder(str(config.ckpt_path)).last)
    return checkpoint.contents.get("history")


if __name__ == "__main__":
    command("figures")()
