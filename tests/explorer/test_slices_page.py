"""The page for a segmentation model."""

import pytest
import torch

from capsnet import load
from capsnet.cli.explore import make_app
from capsnet.data import SegmentationDataModule
from tests.commands import run
from tests.explorer.looking import act, shows
from tests.explorer.serving import serving
from tests.inference.checkpoints import configured
from tests.segmentation.files import NARROW, TINY, write

pytestmark = pytest.mark.browser


def test_stepping_through_slices_to_a_pixels_capsules(visit, tmp_path):
    names = "images/<b>{}.nii", "masks/<b>{}.nii"
    folder = write(tmp_path / "data", *names, range(0, 36, 3), sides=(12, 14, 10))
    keys = "data.path=data", "model=segcaps", *NARROW["segcaps"], "data.patch=[12,14,10]"
    run("train", *TINY, *keys, "hydra.run.dir=run", cwd=tmp_path)
    config = configured(
        "explore",
        "split=test",
        f"data.path='{folder}'",
        "data=segmentation",
        ckpt_path=str(tmp_path / "run"),
    )
    with serving(make_app(config, [])) as client:
        page = visit(client)
        lines = [each.split() for each in page.locator("#cases option").all_inner_texts()]
        assert len(lines) == 2
        assert lines == sorted(lines, key=lambda line: line[0])

        act(page, "select_option", "#axis", "0")
        act(page, "fill", "#index", "3")
        assert page.inner_text("#where") == "Slice 3, of 0 to 11"
        box = page.locator("#truth").bounding_box()
        place = {"x": box["width"] * 2.5 / 10, "y": box["height"] * 4.5 / 14}
        act(page, "click", "#truth", position=place)
        act(page, "press", "#truth", "ArrowDown")

        data = SegmentationDataModule(folder)
        assert data.splits.class_names == ["0", "1", "2"]
        case = data.case(lines[0][1])
        assert page.inner_text("#pixel").startswith(f"Pixel 3, 5, 2 is {case.labels[0, 3, 5, 2]},")
        scores = load(tmp_path / "run")(case.images).scores[0, :, 3, 5, 2]
        shows(page, "#capsules td.number", torch.repeat_interleave(scores, 2))
        assert page.locator("#capsules td:last-child .swatch").count() == 3 * 4
