import json
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from capsnet import load
from capsnet.cli.export import export
from capsnet.cli.model_choice import read_checkpoint
from capsnet.cli.outputs import writing
from capsnet.data import SampleDataModule
from capsnet.errors import InputError
from capsnet.inference.export import check_onnx, checked_batches, to_onnx
from capsnet.models import Output
from tests import commands
from tests.inference.checkpoints import configured, untrained


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    result = commands.run("export", cwd=folder)
    assert "matches PyTorch" in result.stdout
    assert not result.stderr
    (file,) = folder.iterdir()
    return file


@pytest.mark.parametrize("batch", [1, 77])
def test_onnx_runtime_matches_pytorch_on_real_digits(exported, batch):
    images = SampleDataModule().splits.test.images[:batch] / 255
    session = onnxruntime.InferenceSession(exported)
    actual = session.run(["scores", "capsules"], {"images": images.numpy()})
    with torch.no_grad():
        for got, expected in zip(actual, load()(images), strict=True):
            torch.testing.assert_close(torch.from_numpy(got), expected, atol=1e-3, rtol=1e-7)


def test_the_file_is_valid_and_holds_the_class_names_but_no_paths(exported):
    onnx.checker.check_model(exported, full_check=True)
    assert {each.domain: each.version for each in onnx.load(exported).opset_import}[""] == 18
    metadata = onnxruntime.InferenceSession(exported).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["class_names"]) == list("0123456789")
    assert json.loads(metadata["preparation"]) == {"method": "handwriting"}
    assert str(commands.ROOT).encode() not in exported.read_bytes()


def test_a_colour_model_with_routing_options(tmp_path):
    routing = {"_target_": "capsnet.layers.DynamicRouting", "shared": True, "bias": 0.1}
    path = untrained(tmp_path / "m.ckpt", ["猫", "a,b"], routing=routing)
    export(configured("export", ckpt_path=path, output=tmp_path / "new/m.onnx"))
    session = onnxruntime.InferenceSession(tmp_path / "new/m.onnx")
    assert session.get_inputs()[0].shape == ["batch", 3, 20, 24]
    assert json.loads(session.get_modelmeta().custom_metadata_map["class_names"]) == ["猫", "a,b"]


@pytest.mark.parametrize("change", [0.01, np.nan])
def test_the_check_notices_another_model(exported, change):
    model = load()
    model.classes.weight.data += change
    with pytest.raises(InputError, match="differs from PyTorch"):
        check_onnx(exported.read_bytes(), model, (1, 28, 28))


def test_a_failed_check_keeps_the_earlier_file(exported, tmp_path, monkeypatch):
    monkeypatch.setattr("capsnet.cli.export.to_onnx", lambda *_: exported.read_bytes())
    with writing([tmp_path / "m.onnx"]):
        (tmp_path / "m.onnx").write_text("earlier")
    path = untrained(tmp_path / "m.ckpt", "0123456789", (1, 28, 28))
    with pytest.raises(InputError, match="differs from PyTorch"):
        export(configured("export", ckpt_path=path, output=tmp_path / "m.onnx"))
    assert (tmp_path / "m.onnx").read_text() == "earlier"


def test_a_tiny_guard_is_exported_and_a_blank_image_is_checked():
    class Shares(nn.Module):
        guard = 1e-10

        def forward(self, images):
            scores = images.flatten(1) / (images.sum(dim=(1, 2, 3))[:, None] + self.guard)
            return Output(scores, scores[..., None])

    model = Shares().eval()
    session = onnxruntime.InferenceSession(to_onnx(model, (1, 4, 4), {}))
    assert not session.run(None, {"images": np.zeros((1, 1, 4, 4), np.float32)})[0].any()
    model.guard = 0
    with pytest.raises(InputError, match="differs from PyTorch by nan"):
        check_onnx(to_onnx(model, (1, 4, 4), {}), Shares(), (1, 4, 4))


def test_a_model_that_cannot_be_traced_is_explained():
    class Branching(nn.Module):
        def forward(self, images):
            return Output(images, images if images.sum() > 1 else -images)

    with pytest.raises(InputError, match="cannot export"):
        to_onnx(Branching().eval(), (1, 4, 4), {})


class Sized(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.size, self.linear = size, nn.Linear(16, 3)

    def forward(self, images):
        self.size = self.size or images.shape[0]
        scores = self.linear(images.view(self.size, -1))
        return Output(scores, scores[..., None])


@pytest.mark.parametrize(
    ("size", "reason"), [(64, "fails on a batch of 2"), (2, "fixes its"), (None, "fixes its")]
)
def test_a_model_that_fixes_its_batch_size_is_refused(size, reason, tmp_path, monkeypatch):
    checkpoint = read_checkpoint(configured("export"))[0]
    checkpoint.description.image_shape[:] = 1, 4, 4
    monkeypatch.setattr(
        "capsnet.cli.export.read_checkpoint", lambda _: (checkpoint, Sized(size).eval())
    )
    with pytest.raises(InputError, match=f"(?s){reason}.*must take any batch size"):
        export(configured("export", output=tmp_path / "m.onnx"))
    assert not list(tmp_path.iterdir())


def test_a_failure_in_onnx_runtime_is_one_short_error(exported, capfd):
    with pytest.raises(InputError, match="exported graph fails on a batch of 1"):
        check_onnx(exported.read_bytes(), Sized(None), (1, 4, 4))
    assert not capfd.readouterr().err


def test_large_tensors_are_checked_on_few_images(exported):
    class Wide(nn.Module):
        def forward(self, images):  # with positions folded into the batch, as in ConvCapsules
            votes = (images.view(-1, 1, 1) * torch.ones(256, 512)).sin()
            scores = votes.view(images.shape[0], 16, -1).mean(dim=2)
            return Output(scores, scores[..., None])

    assert checked_batches(exported.read_bytes()) == (1, 77)
    assert checked_batches(to_onnx(Wide().eval(), (1, 4, 4), {})) == (1, 8)  # 2²⁴ / (16·256·512)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(InputError, match=r'pip install "\.\[onnx\]"'):
        to_onnx(nn.Identity(), (1, 4, 4), {})


def test_the_checkpoint_is_never_overwritten(tmp_path):
    path = untrained(tmp_path / "m.onnx", "ab")
    with pytest.raises(InputError, match="would be overwritten"):
        export(configured("export", ckpt_path=path, output=path))
    last = untrained(tmp_path / "last.ckpt", "ab")
    assert "overwritten" in commands.refusal("export", f"output={last.name}", cwd=tmp_path)
