"""`capsnet-robustness`: compare models on changed, corrupted and attacked images."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from omegaconf import DictConfig, OmegaConf
from tabulate import tabulate
from torch import nn

from capsnet.analysis.attack_curves import Attacker, Detection, usual_epsilons
from capsnet.analysis.figures import detection_curves, robustness_curves
from capsnet.analysis.observations import sample
from capsnet.analysis.robustness import AMOUNTS, Curves
from capsnet.analysis.robustness import robustness as accuracy_curves
from capsnet.cli.data_choice import choose_data, choose_images, typed_keys
from capsnet.cli.main import command
from capsnet.cli.model_choice import read_checkpoints
from capsnet.cli.outputs import FORMATS, figure_formats, output_folder, write_figure, writing
from capsnet.core.spreadsheet import write_csv
from capsnet.data import ImageDataModule, PlacedMNISTDataModule, Split
from capsnet.data.splits import border_colour
from capsnet.errors import InputError, require_between, require_counts, require_one_of
from capsnet.models.running import can_decode
from capsnet.runs.checkpoint import Checkpoint

ATTACKS = ["fgsm", "pgd", "detector"]
MOST_IMAGES, MOST_ATTACKED = 1000, 200  # by default
SCORE = "Score it on changed data of your own, with capsnet-evaluate."


def robustness(config: DictConfig) -> None:
    most_attacked = _check(config)
    formats = figure_formats(config.format)
    models = read_checkpoints(config)
    for name, (checkpoint, _) in models.items():
        if not (spec := checkpoint.description.input).is_picture:
            raise InputError(f"{name} takes {spec.noun}, and these changes are to pixels. {SCORE}")
        if checkpoint.description.task == "multilabel":
            raise InputError(f"{name} is multi-label, and the curves need one answer. {SCORE}")

    data = choose_data(config, next(iter(models.values()))[0])
    if isinstance(data, PlacedMNISTDataModule):
        data.centred = True  # or rotating a digit would also move it out of the frame
        print("Using MNIST's upright digits, centred, so that each change stands alone.")
    config.batch_size = config.batch_size or data.batch_size
    # Each model numbers the classes in its own way.
    chosen = [choose_images(config, data, checkpoint) for checkpoint, _ in models.values()]
    changes = [name for name in AMOUNTS if name in config.curves]
    detects = "detector" in config.curves and any(can_decode(model) for _, model in models.values())
    stems = ["robustness"] + ["detection"] * detects
    output = output_folder(config.output)

    curves: dict[str, Curves] = {}
    detections: dict[str, list[Detection]] = {}
    with writing(output / f"{stem}.{each}" for stem in stems for each in ["csv", *formats]):
        for (name, (checkpoint, model)), (split, source, seen, *_) in zip(
            models.items(), chosen, strict=True
        ):
            overlap = f", of which {seen:,} were in its training or validation set" if seen else ""
            print(f"Scoring {name} on {len(split):,} images (split={source.split}){overlap}.")
            extend_edges = data.augmentation.extend_edges
            fill = 0 if extend_edges else border_colour(split.images)
            curves[name] = accuracy_curves(
                model, split, config.batch_size, extend_edges, fill, changes, config.seed
            )
            attacked = split[sample(len(split), most_attacked)]
            if set(ATTACKS) & set(config.curves):
                clean = None
                if "detector" in config.curves and not can_decode(model):
                    print("It has no decoder, so the detector is left out.")
                elif detects:
                    clean = _validation(config, data, checkpoint)
                more, detections[name] = _attack(config, model, attacked, clean)
                curves[name] |= more

        files = []
        if rows := [
            [name, change, *point]
            for name in curves
            for change, curve in curves[name].items()
            for point in curve.items()
        ]:
            write_csv(output / "robustness.csv", [["model", "change", "amount", "accuracy"], *rows])
            note = "One change at a time."
            if {"fgsm", "pgd"} & set(config.curves):
                note += f" Attacks are on {len(attacked):,} images."
            shown = source.describe(len(split if changes else attacked))
            picture = robustness_curves({name: [curves[name]] for name in curves}, note, shown)
            files += [*write_figure(picture, output, "robustness", formats), "robustness.csv"]
        if detections := {name: found for name, found in detections.items() if found}:
            rows = [[name, *row] for name in detections for row in detections[name]]
            write_csv(output / "detection.csv", [["model", *Detection._fields], *rows])
            picture = detection_curves(detections, source.describe(len(attacked)))
            files += [*write_figure(picture, output, "detection", formats), "detection.csv"]
    if not files:
        raise InputError(
            "No model has these curves. An attack needs a gradient, and the detector also a "
            "decoder, validation images and a right answer. Choose other curves=."
        )
    print(f"Wrote {', '.join(files[:-1])} and {files[-1]} to {output}")
    for stem in {"robustness", "detection"} - {name.partition(".")[0] for name in files}:
        for stale in filter(Path.is_file, (output / f"{stem}.{x}" for x in ["csv", *FORMATS])):
            with suppress(InputError), writing([stale]):  # which refuses a file of the user's
                stale.unlink()
                print(f"Removed {stale.name}, which was from an earlier command.")
    if skipped := max(count for *_, count in chosen):
        raise InputError(f"The curves leave out the {skipped:,} skipped above.")


def _check(config: DictConfig) -> int:
    """Refuse bad keys, make lists of single values, and return the most images to attack."""
    for key in "curves", "epsilons":
        if config[key] is not None and not OmegaConf.is_list(config[key]):
            config[key] = [config[key]]
    for name in config.curves or [None]:
        require_one_of([*AMOUNTS, *ATTACKS], "Each of curves", name)
    unused = typed_keys() & {"epsilons", "steps", "restarts"}
    if unused and not set(ATTACKS) & set(config.curves):
        raise InputError(f"{min(unused)} is for attacks. Add pgd to curves=, or leave it out.")
    if config.epsilons is not None:
        for epsilon in config.epsilons:
            require_between(0, 1, **{"Each of epsilons, like 0.031 for 8/255,": epsilon})
        if not any(config.epsilons):
            raise InputError("epsilons needs a number above 0, as in epsilons=[0.05,0.1].")
    given = {key: config[key] for key in ("max_images", "batch_size") if config[key] is not None}
    require_counts(steps=config.steps, **given)
    require_counts(0, restarts=config.restarts, seed=config.seed)
    config.max_images = given.get("max_images", MOST_IMAGES)
    return given.get("max_images", MOST_ATTACKED)


def _validation(config: DictConfig, data: ImageDataModule, checkpoint: Checkpoint) -> Split | None:
    """The clean images that set the detector's threshold, whichever and however few are scored."""
    config = deepcopy(config)
    config.split, config.max_images = "val", max(config.max_images, MOST_IMAGES)
    try:
        return choose_images(config, data, checkpoint).split
    except InputError as error:
        print(f"The detector is left out, as it needs validation images. {error}", file=sys.stderr)
        return None


def _attack(
    config: DictConfig, model: nn.Module, split: Split, clean: Split | None
) -> tuple[Curves, list[Detection]]:
    attacker = Attacker(model, config.batch_size, config.steps, config.restarts, config.seed)
    names = [name for name in ("fgsm", "pgd") if name in config.curves]
    if not names and clean is None:
        return {}, []
    if (fidelity := attacker.fidelity(split)) is None:
        print(
            "Warning: it gives no gradient for its input, so it is not attacked.", file=sys.stderr
        )
        return {}, []
    if not 0.8 < fidelity < 1.25:
        print(
            f"Warning: its scores move {fidelity:.2f} times as far as its gradient says, so it may "
            "be less robust than these attacks show. Look for a detach, rounding or randomness.",
            file=sys.stderr,
        )
    epsilons = config.epsilons or usual_epsilons(split.images.shape[1:])
    threshold = None if clean is None else attacker.threshold(clean)
    curves, detections = attacker.curves(split, epsilons, names, threshold)
    if clean is not None and not detections:
        print("It reads no image rightly, so the detector is left out.")
    _print_table(len(split), curves, detections)
    return curves, detections


def _print_table(count: int, curves: Curves, detections: Sequence[Detection]) -> None:
    lines = {f"Accuracy under {name.upper()}": dict(curve) for name, curve in curves.items()}
    for row in detections:
        words = {"adaptive": "adaptive PGD"}.get(row.attack, row.attack.upper())
        lines.setdefault(f"Fooled by {words}, undetected", {})[row.epsilon] = row.undetected
        lines["Clean images flagged"] = {0.0: row.false_alarms}
    epsilons = sorted({epsilon for line in lines.values() for epsilon in line})
    rows = [[name, *map(line.get, epsilons)] for name, line in lines.items()]
    header = [f"On {count:,} images, at ε =", *(f"{epsilon:.3g}" for epsilon in epsilons)]
    print(tabulate(rows, header, floatfmt=".1%"), end="\n\n")


if __name__ == "__main__":
    command("robustness")()
