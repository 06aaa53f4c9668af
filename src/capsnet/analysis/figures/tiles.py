"""Showing images in a figure."""

from collections.abc import Mapping, Sequence
from textwrap import fill

import torch
from matplotlib.axes import Axes
from torch import Tensor
from torch.nn.functional import pad

from capsnet.analysis.observations import Observations, classes_of, is_photo
from capsnet.analysis.picture import ORANGE, Picture, fitting_size, printable
from capsnet.core.labels import is_multilabel
from capsnet.inference.drawing import in_rgb

TRUTH = "\n("  # in the caption of a mistake, before the true class


def tiled(
    heading: tuple[str, str, str],
    rows: Mapping[str, Tensor],
    captions: Sequence[str],
    inches: float = 0.85,
    margin: float = 0.5,
    wrap: int | None = None,
) -> Picture:
    """Named rows of images [B,C,H,W], with a caption under each column.

    Args:
        heading: The title, the note and the source.
        inches: The width of an image, unless it is very tall.
        margin: The inches that the captions and any labels add to the height.
        wrap: Go on in a panel below after this many columns.
    """
    title, note, source = heading
    tiles = torch.stack([in_rgb(images) for images in rows.values()])
    columns, (height, width) = min(wrap or len(captions), len(captions)), tiles.shape[-2:]
    scale, bands = inches / max(width, height / 2), tiles.split(columns, dim=1)
    size = columns * width * scale + 1.3, len(bands) * (len(rows) * height * scale + margin) + 0.75
    picture = Picture(title, note, *size, source)
    for number, band in enumerate(bands):
        axes = picture.add_subplot(len(bands), 1, number + 1)
        show_tiles(axes, band)
        axes.set_xlim(-0.5, columns - 0.5)
        axes.set_yticks(range(len(rows)), list(rows))
        texts = captions[number * columns :][:columns]
        axes.set_xticks(range(len(texts)), texts, size=fitting_size(captions, width * scale))
        for caption in axes.get_xticklabels():
            caption.set_color(ORANGE if TRUTH in caption.get_text() else "black")
    return picture


def strip(images: Tensor, captions: Sequence[str], title: str, note: str = "") -> Picture:
    """Images [B,C,H,W] side by side."""
    row, inches = images.detach().float().cpu(), min(1.6, 9 / len(images))
    return tiled((title, note, ""), {"": row}, printable(captions), inches, margin=0.2)


def label_sets(seen: Observations, count: int = 16) -> Picture:
    """For multi-label: right answers and then wrong ones."""
    tiles = {"Input": seen.pictures(rows := right_and_wrong(seen, count))}
    if seen.can_decode:
        tiles["Reconstruction"] = seen.draw(rows, seen.predictions[rows])
    note = f"Labels that reach {'their thresholds' if seen.calibration else 0.5}. "
    note += f"Wrong sets: {int(seen.wrong.sum()):,}. After one, the true set is in brackets."
    heading, captions = ("Label sets", note, seen.origin), answer_captions(seen, rows)
    return tiled(heading, tiles, captions, 1.2, 0.9, wrap=8)


def answer_captions(seen: Observations, rows: Tensor, scored: bool = False) -> list[str]:
    """The answer for each of those images, and after a mistake the true class in brackets."""
    names, captions = printable(seen.class_names), []
    for row, *both in zip(rows, seen.predictions[rows], seen.labels[rows], strict=True):
        answer, truth = (", ".join(names[j] for j in classes_of(each)) or "none" for each in both)
        if is_multilabel(seen.labels):  # a set may be long
            answer, truth = fill(answer, 16), fill(truth, 16)
        answer += f": {seen.scores[row].max():.2f}" * scored
        captions.append(answer if torch.equal(*both) else f"{answer}{TRUTH}{truth})")
    return captions


def right_and_wrong(seen: Observations, count: int) -> Tensor:
    """Up to half are mistakes. Each kind goes at even steps from its surest to its closest call."""
    rows = seen.leads.abs().argsort(stable=True, descending=True)
    is_wrong = seen.wrong[rows]
    right, wrong = rows[~is_wrong], rows[is_wrong]
    mistakes = min(len(wrong), max(count // 2, count - len(right)))
    kinds = (right, min(len(right), count - mistakes)), (wrong, mistakes)
    return torch.cat([kind[torch.arange(n) * len(kind) // max(n, 1)] for kind, n in kinds])


def interpolation(images: Tensor) -> str:
    return "hanning" if is_photo(images) else "nearest"


def show_tiles(axes: Axes, tiles: Tensor) -> None:
    """Show images [rows,columns,3,H,W] with the centre of each at x = its column, y = its row.

    They become one picture, since an Axes for each would take seconds to draw.
    """
    rows, columns, _, height, width = tiles.shape
    gap = max(round(max(height, width) / 32), 1)
    framed = pad(tiles.clamp(0, 1), [gap] * 4, value=1)
    mosaic = framed.permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1)
    axes.imshow(
        (255 * mosaic).round().byte().numpy(),
        extent=(-0.5, columns - 0.5, rows - 0.5, -0.5),
        aspect=framed.shape[3] / framed.shape[4],
        interpolation=interpolation(tiles),
    )
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.tick_params(length=0, labelsize=9)
