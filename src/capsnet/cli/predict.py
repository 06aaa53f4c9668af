"""`capsnet-predict`: classify or segment files of the kinds that training reads."""

import sys
from typing import Any

from omegaconf import DictConfig, OmegaConf
from tqdm import tqdm

from capsnet.cli.main import command
from capsnet.cli.model_choice import read_checkpoint
from capsnet.cli.outputs import output_folder, output_path, writing
from capsnet.data.readers.scans import SCANS
from capsnet.errors import InputError, require_between, require_counts
from capsnet.inference.answers import Tally, print_answers, print_skipped, write_answers
from capsnet.inference.arrays import files_for, with_arrays
from capsnet.inference.masks import mask_paths, write_mask
from capsnet.inference.prediction import Input, classify, find_files, with_rows
from capsnet.inference.preparation import Preparation
from capsnet.tasks.calibration import LOW_SCORE, Calibration


def predict(config: DictConfig) -> None:
    inputs = config.input if OmegaConf.is_list(config.input) else [config.input]
    if not inputs or None in inputs or "" in inputs:
        raise InputError("Say what to classify with input=, as in: capsnet-predict input=digit.png")
    require_counts(batch_size=config.batch_size, sheet_size=config.sheet_size)
    require_between(1, 1000, sheet_size=config.sheet_size)
    checkpoint, model = read_checkpoint(config)
    if (known := checkpoint.description).task == "segmentation":
        _segment(config, find_files(map(str, inputs), SCANS), known.preparation, model)
        return
    output, sheet = (
        None if config[key] is None else output_path(key, config[key], suffixes)
        for key, suffixes in [("output", [".csv", ".json"]), ("sheet", [".png", ".jpg", ".pdf"])]
    )

    names, preparation = known.class_names, Preparation.of(known, config.preparation)
    if (spec := known.input).is_picture:
        preparation.require_pictures()
    files = find_files(map(str, inputs), files_for(spec))
    tally = Tally(config.sheet_size * bool(sheet))
    with writing(filter(None, [output, sheet]), inputs=files):
        read = with_rows if spec.is_picture else with_arrays
        total = len(images := list[Input](read(files, known)))
        progress, fitted = tqdm(images, leave=False, disable=None), checkpoint.calibration
        size = config.batch_size
        answers = classify(progress, model, names, preparation, size, print_skipped, fitted)
        if output:
            write_answers(tally.count(answers), output, names, preparation.objects)
            print(f"Wrote the answers for {tally.answered:,} of {total:,} to {output}.")
        else:
            print_answers(tally.count(answers), label_width=max(map(len, names)))
        _explain(tally, total, fitted)
        if sheet:
            from capsnet.inference.contact_sheet import draw_sheet, save_sheet  # loads matplotlib

            save_sheet(draw_sheet(tally.first, model), sheet)
            print(f"Drew {len(tally.first):,} of {total:,} in {sheet}.", file=sys.stderr)
    if skipped := total - tally.answered:
        noun = "pictures" if spec.is_picture else "inputs"
        raise InputError(f"Skipped {skipped:,} of {total:,} {noun}, as named above.")


def _segment(config: DictConfig, files: list[str], plan: dict[str, Any], model: Any) -> None:
    if plan["method"] != "masks":
        raise InputError("This model was not trained on data=segmentation, which prepares scans.")
    if config.sheet or config.preparation or config.batch_size != 64:
        raise InputError("This model writes masks. Leave out sheet=, preparation= and batch_size=.")
    if not config.output or str(config.output).lower().endswith((".csv", ".json", *SCANS.suffixes)):
        raise InputError("This model writes masks. Name a folder for them, as in output=masks.")
    masks, skipped = mask_paths(files, output := output_folder(config.output), plan), 0
    for path, images in tqdm(masks.items(), leave=False, disable=None):
        try:
            with writing([path], inputs=files):
                write_mask(model, plan, images, path)
        except InputError as error:
            skipped += 1
            tqdm.write(f"Skipped: {error}", sys.stderr)
    print(f"Wrote {len(masks) - skipped:,} of {len(masks):,} masks to {output}.")
    if skipped:
        raise InputError(f"Skipped {skipped:,} of {len(masks):,} images, as named above.")


def _explain(tally: Tally, total: int, calibration: Calibration | None) -> None:
    if calibration is None:
        limit = f"a score under {LOW_SCORE}"
        print(
            "This checkpoint is not calibrated, so it gives no probabilities. Add them with "
            "capsnet-calibrate.",
            file=sys.stderr,
        )
    else:
        limit = f"a probability under {100 * calibration.unsure_below:.4g}%, low for this model,"
    if tally.unsure:
        print(
            f"Unsure of {tally.unsure:,} of {total:,}: {limit} suggests a mistake, or an input "
            "unlike the training data. Check those answers.",
            file=sys.stderr,
        )


if __name__ == "__main__":
    command("predict")()
