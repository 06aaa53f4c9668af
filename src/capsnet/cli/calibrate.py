"""`capsnet-calibrate`: fit a checkpoint's probabilities on images that it was not trained on."""

import sys
from dataclasses import replace

import torch
from omegaconf import DictConfig

from capsnet.analysis.selection import select
from capsnet.cli.data_choice import choose_data
from capsnet.cli.main import command
from capsnet.cli.model_choice import read_checkpoint
from capsnet.cli.outputs import output_path, writing
from capsnet.errors import InputError, require_one_of
from capsnet.models.running import infer
from capsnet.runs.checkpoint import write_checkpoint
from capsnet.runs.stored_split import union
from capsnet.tasks.task import task_of

FEW = 100


def calibrate(config: DictConfig) -> None:
    require_one_of(["val", "all"], "split", config.split)
    output = output_path("output", config.output, [".ckpt"])
    checkpoint, model = read_checkpoint(config)
    if checkpoint.description.task == "segmentation":
        raise InputError("This model gives masks, which have no probability to calibrate.")

    data = select(choose_data(config, checkpoint, mnist=True), config.split, checkpoint)
    if config.split == "all" and (seen := int(data.seen.sum())):
        raise InputError(
            f"The model has met {seen:,} of these {len(data.seen):,} images, which would make it "
            "too sure. Use split=val, or other data=."
        )
    with writing([output], inputs=[checkpoint.path]):
        parts = [(infer(model, [images]).scores, labels) for images, labels, _ in data.batches]
        scores, labels = map(torch.cat, zip(*parts, strict=True))
        if (fitted := (task := task_of(labels)).calibration.fit(scores, labels)) is None:
            raise InputError(f"{checkpoint.path} gives scores that are no numbers. Did it diverge?")
        if not (task.decide(scores, labels, fitted) == labels).any():
            raise InputError("The model reads none of these images rightly. Check their labels.")
        # These count as validation images, which cannot test the model.
        met = union(checkpoint.description.inherited, {"val": data.hashes.flatten()})
        description = replace(checkpoint.description, inherited=met)
        new = {"calibration": vars(fitted), "capsnet": description.stored()}
        write_checkpoint(checkpoint.contents | new, output)
    print(
        f"Wrote {output}, calibrated on {fitted.images:,} images. An answer is unsure below a "
        f"probability of {fitted.unsure_below:.4f}."
    )
    if fitted.images < FEW:
        data.warnings.append(f"so few images give only rough probabilities. Use {FEW} or more.")
    for message in data.messages():
        print(message, file=sys.stderr)
    if data.skipped:
        raise InputError(f"The calibration leaves out the {len(data.skipped):,} skipped above.")


if __name__ == "__main__":
    command("calibrate")()
