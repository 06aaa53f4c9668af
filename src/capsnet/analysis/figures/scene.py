"""A whole scene: the model's class for every pixel, beside the truth and the split."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from capsnet.analysis.observations import Observations
from capsnet.analysis.picture import COLOURS, Picture, legend_beside, printable
from capsnet.data.manifest import SPLITS, UNUSED
from capsnet.models.running import infer

PARTS = dict(zip([*SPLITS, UNUSED], [COLOURS[0], COLOURS[2], COLOURS[4], "0.75"], strict=True))


def scene_map(seen: Observations) -> Picture:
    """Of `seen.data`, a `SceneDataModule`. Only a batch of its patches is cut at a time."""
    scene, names, step = seen.data, seen.class_names, seen.batch_size
    batches = (scene.pixels[at : at + step] for at in range(0, len(scene.pixels), step))
    answers = [names[j] for x in batches for j in infer(seen.model, [x]).scores.argmax(1).tolist()]
    parts = dict(zip(scene.manifest.source, scene.manifest.split, strict=True))
    maps = {"Predicted": answers, "Truth": scene.label_map.astype(str).flat}
    maps["Split"] = [parts.get(source) for source in scene.pixels.rows.source]
    palette = colormaps["tab20" if len(names) <= 20 else "turbo"].resampled(max(len(names), 20))
    colours = {name: palette(j) for j, name in enumerate(names)} | PARTS
    note = "Every pixel is classified from its patch. White has no label."
    picture = Picture("Map of the scene", note, 13, 5, seen.source.caveat)
    for axes, (title, values) in zip(picture.subplots(1, 3), maps.items(), strict=True):
        painted = np.array([to_rgb(colours.get(each, "white")) for each in values])
        axes.imshow(painted.reshape(*scene.label_map.shape, 3), interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
    keys = (names, printable(names), "Class"), (PARTS, [*SPLITS, "left out"], "Split")
    for axes, (kinds, labels, title) in zip(picture.axes[1:], keys, strict=True):
        legend_beside(axes, [Patch(color=colours[each]) for each in kinds], labels, title)
    return picture
