"""`capsnet-predict`: classify picture files, or the rows of a table."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig, OmegaConf
from tqdm import tqdm

from capsnet.cli.arguments import output_path, read_checkpoint, require_distinct
from capsnet.cli.command import run_command
from capsnet.cli.outputs import writing
from capsnet.errors import InputError, require_between, require_counts

if TYPE_CHECKING:  # the functions import what needs torch, so that --help need not load it
    from torch import nn

    from capsnet.inference.preparation import Preparation
    from capsnet.runs.checkpoint import Description


def main() -> None:
    run_command(predict, "predict")


def predict(config: DictConfig) -> None:
    inputs = config.input if OmegaConf.is_list(config.input) else [config.input]
    if not inputs or None in inputs or "" in inputs:
        raise InputError("Say what to classify with input=, as in: capsnet-predict input=digit.png")
    require_counts(batch_size=config.batch_size, sheet_size=config.sheet_size)
    require_between(1, 1000, sheet_size=config.sheet_size)
    output, sheet = (
        None if config[key] is None else output_path(key, config[key], suffixes)
        for key, suffixes in [("output", [".csv", ".json"]), ("sheet", [".png", ".jpg", ".pdf"])]
    )
    outputs = [path for path in (output, sheet) if path]
    checkpoint, model = read_checkpoint(config, outputs)

    from capsnet.inference.prediction import find_pictures
    from capsnet.inference.preparation import Preparation

    preparation = Preparation.of(checkpoint.description, config.preparation)
    preparation.require_pictures()
    files = find_pictures(map(str, inputs))
    require_distinct(outputs, files)
    with writing(outputs):
        _answer(config, files, model, checkpoint.description, preparation, output, sheet)


def _answer(
    config: DictConfig,
    files: list[str],
    model: "nn.Module",
    description: "Description",
    preparation: "Preparation",
    output: Path | None,
    sheet: Path | None,
) -> None:
    from capsnet.inference.answers import print_answers, write_answers
    from capsnet.inference.prediction import SURE, Prediction, classify, with_rows

    class_names, paths = description.class_names, list(with_rows(files, description))
    skipped = unsure = 0
    shown: list[Prediction] = []

    def skip(error: InputError) -> None:
        nonlocal skipped
        skipped += 1
        tqdm.write(f"Skipped: {error}", file=sys.stderr)

    def predictions() -> Iterator[Prediction]:
        nonlocal unsure
        progress = tqdm(paths, unit="picture", leave=False, disable=None)
        for each in classify(progress, model, class_names, preparation, config.batch_size, skip):
            unsure += each.is_unsure
            if sheet and len(shown) < config.sheet_size:
                shown.append(each)
            yield each
        if skipped == len(paths):  # raised while writing, which keeps an earlier output
            raise InputError("No picture could be classified, so nothing was written.")

    if output:
        write_answers(predictions(), output, class_names, preparation.objects)
        print(f"Wrote the answers for {len(paths) - skipped:,} of {len(paths):,} to {output}.")
    else:
        print_answers(predictions(), label_width=max(map(len, class_names)))
    if unsure:
        print(
            f"Unsure of {unsure:,} of {len(paths):,}: a score under {SURE} suggests a picture "
            "unlike the training images. Check those answers.",
            file=sys.stderr,
        )
    if sheet:
        from capsnet.inference.contact_sheet import draw_sheet, save_sheet

        save_sheet(draw_sheet(shown, model), sheet)
        print(f"Drew {len(shown):,} of {len(paths):,} in {sheet}.", file=sys.stderr)
    if skipped:
        raise InputError(f"Skipped {skipped:,} of {len(paths):,} pictures, as named above.")


if __name__ == "__main__":
    main()
