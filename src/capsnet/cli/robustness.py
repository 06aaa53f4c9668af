"""`capsnet-robustness`: compare models on rotated, scaled and sheared images."""

from omegaconf import DictConfig

from capsnet.analysis.figures import robustness_curves
from capsnet.analysis.robustness import robustness as accuracy_curves
from capsnet.cli.data_choice import choose_data, choose_images
from capsnet.cli.main import command
from capsnet.cli.model_choice import read_checkpoints
from capsnet.cli.outputs import figure_formats, output_folder, write_figure, writing
from capsnet.core.spreadsheet import write_csv
from capsnet.data import PlacedMNISTDataModule
from capsnet.data.splits import border_colour
from capsnet.errors import InputError, require_counts


def robustness(config: DictConfig) -> None:
    require_counts(max_images=config.max_images)
    formats = figure_formats(config.format)
    models = read_checkpoints(config)

    data = choose_data(config, next(iter(models.values()))[0])
    if isinstance(data, PlacedMNISTDataModule):
        data.centred = True  # or rotating a digit would also move it out of the frame
        print("Using MNIST's upright digits, centred, so that each change stands alone.")
    # Each model numbers the classes in its own way.
    chosen = [choose_images(config, data, checkpoint) for checkpoint, _ in models.values()]
    output = output_folder(config.output)
    curves = {}
    for (name, (_, model)), (split, source, seen, *_) in zip(models.items(), chosen, strict=True):
        overlap = f", of which {seen:,} were in its training or validation set" if seen else ""
        print(f"Scoring {name} on {len(split):,} images (split={source.split}){overlap}.")
        extend_edges = data.augmentation.extend_edges
        fill = 0 if extend_edges else border_colour(split.images)
        curves[name] = accuracy_curves(model, split, data.batch_size, extend_edges, fill)

    rows = [
        [name, change, *point]
        for name in curves
        for change, curve in curves[name].items()
        for point in curve.items()
    ]
    picture = robustness_curves(curves, "One change at a time.", source.describe(len(split)))
    with writing(output / f"robustness.{each}" for each in ["csv", *formats]):
        write_csv(output / "robustness.csv", [["model", "change", "amount", "accuracy"], *rows])
        files = write_figure(picture, output, "robustness", formats)
    print(f"Wrote {', '.join(files)} and robustness.csv to {output}")
    if skipped := max(count for *_, count in chosen):
        raise InputError(f"The curves leave out the {skipped:,} skipped above.")


if __name__ == "__main__":
    command("robustness")()
