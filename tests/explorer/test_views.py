"""The server's numbers against the library's, and against the equations."""

import shutil
from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from sklearn.metrics import confusion_matrix
from torch import nn

import capsnet
from capsnet.data import SampleDataModule
from capsnet.explorer.messages import as_file
from capsnet.explorer.subject import Subject
from capsnet.explorer.views import mistakes
from capsnet.inference.prediction import classify
from capsnet.inference.preparation import Preparation
from capsnet.layers import DynamicRouting, squash
from capsnet.models import CapsNet
from capsnet.runs.checkpoint import Checkpoint
from tests.analysis.examples import UsersModel
from tests.commands import ROOT
from tests.data.photos import write_photos
from tests.explorer.serving import pixels, served, subjects_of, unpacked
from tests.inference.checkpoints import untrained

DIGITS = SampleDataModule().splits.val
TWO, SIX = (DIGITS.images[DIGITS.labels == label][0] for label in (2, 6))


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def unseen():
    """The bundled digits that the shipped model was validated on, and not trained on."""
    (subject,) = subjects_of()
    trained = Checkpoint.read().description.fingerprints["train"]
    assert not torch.isin(subject.examples.split.fingerprints(), trained).any()
    return subject.examples.split


def close(sent, expected):
    torch.testing.assert_close(torch.tensor(sent), expected, atol=1e-4, rtol=0)


def looks_like(sent, expected):
    """To within the rounding to bytes."""
    torch.testing.assert_close(unpacked(sent) / 255, expected, atol=0.51 / 255, rtol=0)


def with_routing(routing):
    model = CapsNet(stem_channels=4, primary_types=2, decoder=None, routing=routing).eval()
    return served([Subject("mine", model, Checkpoint.read().description)])


def test_an_upload_is_read_as_predict_reads_the_file(shipped, tmp_path):
    paper = Image.new("RGB", (900, 600), "#ddd")
    ImageDraw.Draw(paper).line([(300, 150), (560, 150), (400, 480)], "navy", 20)
    paper.save(file := tmp_path / "seven.jpg")
    model, description = capsnet.load(), Checkpoint.read().description
    (expected,) = classify(
        [(file, None)], model, "0123456789", Preparation.of(description), 1, print
    )

    reading = shipped.ask("picture", file.read_bytes())
    (answer,) = reading["answers"]
    assert answer["best"] == [7]
    assert torch.equal(unpacked(answer["image"]), expected.image)
    close(answer["scores"], torch.tensor(expected.scores))
    close(answer["capsules"], expected.capsules)
    looks_like(answer["drawn"], model.decode(expected.capsules[None], torch.tensor([[7]]))[0, 0])
    assert reading["preview"]["shape"] == [3, 320, 480]


def test_a_file_that_is_no_picture_is_refused_by_name(shipped):
    (answer,) = shipped.ask("picture?name=notes.png", b"plain text")["answers"]
    assert list(answer) == ["refusal"]
    assert answer["refusal"].startswith("notes.png is damaged, or not a picture")


def test_the_collection_lets_the_classes_take_turns_and_wraps_round(shipped, unseen):
    cards = shipped.ask("collection", start=420 + 5, count=20)["cards"]
    assert "".join(card["truth"] for card in cards) == "56789012345678901234"
    for card in shipped.ask("collection", label=4)["cards"]:
        assert unseen.labels[card["row"]] == 4
        assert torch.equal(unpacked(card["image"]), unseen.images[card["row"]])


@pytest.mark.parametrize("iterations", [1, 3, 7])
def test_the_routing_is_procedure_1(shipped, iterations):
    model = capsnet.load()
    primary = model.primary(model.stem(TWO[None] / 255))
    votes, strength = model.classes.votes(primary)[0], primary[0].norm(dim=1).view(16, -1, 1)
    found = shipped.ask("routing", image=pixels(TWO), iterations=iterations)
    assert (found["grid"], len(found["lengths"])) == ([4, 4], iterations)
    logits = torch.zeros(votes.shape[:2])
    rounds = zip(*map(found.get, ["lengths", "shares", "support", "whole"]), strict=True)
    for lengths, shares, support, whole in rounds:
        coupling = logits.softmax(dim=1)
        output = squash((coupling[..., None] * votes).sum(dim=0))
        logits += (votes * output).sum(dim=2)
        close(lengths, output.norm(dim=1))
        along = (votes * output).sum(dim=2) / output.norm(dim=1)
        close(support, (coupling * along).view(16, -1, 10).sum(dim=1).T)
        close(shares, ((coupling.view(16, -1, 10) * strength).sum(1) / strength.sum(1)).T)
        close(whole, strength.flatten() @ coupling / strength.sum())
    close(found["answer"]["scores"], output.norm(dim=1))
    # The model is left as it was.
    assert len(shipped.ask("routing", image=pixels(TWO))["lengths"]) == 3


def test_a_routing_of_ones_own_shows_what_it_has():
    class Mean(nn.Module):
        def forward(self, votes):
            return squash(votes.mean(dim=1))

    with with_routing(Mean()) as client:
        (layer,) = client.ask("about")["models"][0]["layers"]
        assert layer["iterations"] is None
        assert set(client.ask("routing", image=pixels(TWO))) == {"answer"}
        refusal = client.ask("routing", image=pixels(TWO), iterations=2, status=400)
        assert "has no `iterations` to change" in refusal["error"]


def test_a_users_layer_shows_its_routing():
    model = UsersModel((1, 28, 28), 10).eval()
    with served([Subject("mine", model, Checkpoint.read().description)]) as client:
        (layer,) = client.ask("about")["models"][0]["layers"]
        found = client.ask("routing", image=pixels(TWO), iterations=5)
    assert (layer["name"], layer["iterations"], found["grid"]) == ("classes", 3, [5, 5])
    model.classes.router.iterations = 5
    close(found["lengths"][4], model(TWO[None] / 255).scores[0])


def test_a_model_that_fails_gives_its_reason_and_is_left_as_it_was():
    class OnlyThree(DynamicRouting):
        def steps(self, votes):
            [0.1, 0.2, 0.3][self.iterations - 1]
            return super().steps(votes)

    with with_routing(OnlyThree()) as client:
        failure = client.ask("routing", image=pixels(TWO), iterations=4, status=500)
        assert "IndexError" in failure["error"]
        assert len(client.ask("routing", image=pixels(TWO))["lengths"]) == 3


def test_with_shared_routing_an_image_is_answered_alone():
    model = capsnet.load()
    model.classes.routing.shared = True
    with served([Subject("shared", model, Checkpoint.read().description)]) as client:
        found = client.ask("pose", image=pixels(TWO), rotation=90)
    close(found["before"], model(TWO[None] / 255).capsules[0, 2])


def test_of_many_classes_the_strongest_are_sent_with_the_chosen_one(tmp_path):
    path = untrained(tmp_path / "many.ckpt", map(str, range(40)), (1, 28, 28))
    order = capsnet.load(path)(TWO[None] / 255).scores[0].argsort(descending=True).tolist()
    with served(subjects_of("split=null", ckpt_path=str(path))) as client:
        found = client.ask("routing", image=pixels(TWO), output=order[-1])
    assert found["outputs"] == sorted([*order[:15], order[-1]])


def test_a_slider_moves_one_dimension_of_the_decoded_capsule(shipped):
    model, offsets = capsnet.load(), 0.2 * torch.eye(16)[5]
    found = shipped.ask("pose", image=pixels(TWO), offsets=offsets.tolist())
    capsules = model(TWO[None] / 255).capsules
    close(found["after"], capsules[0, 2])

    def drawn(added):
        return model.decode(capsules + added, torch.tensor([[2]]))[0, 0]

    looks_like(found["drawn"], drawn(offsets))
    for picture, end in zip(found["ends"][9], ("low", "high"), strict=True):
        offsets[9] = found[end][9] - capsules[0, 2, 9]
        looks_like(picture, drawn(offsets))


def test_a_slider_spans_the_poses_of_its_class_or_else_the_papers_step(shipped, unseen):
    model = capsnet.load()
    output = model(torch.cat([SIX[None], unseen.images[unseen.labels == 6]]) / 255)
    poses = output.capsules[output.scores.argmax(dim=1) == 6, 6]
    found = shipped.ask("pose", image=pixels(SIX))
    close([found["low"], found["high"]], torch.stack(poses.aminmax(dim=0)))
    with served(subjects_of("split=null")) as client:
        found = client.ask("pose", image=pixels(SIX))
    close([found["low"], found["high"]], torch.stack([poses[0] - 0.25, poses[0] + 0.25]))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, TWO),
        ({"rotation": 90}, TWO.rot90(1, [1, 2])),
        ({"right": 1, "down": -2}, TWO.roll([-2, 1], [1, 2])),
    ],
    ids=["none", "anticlockwise", "shift"],
)
def test_the_pose_follows_the_moved_input(shipped, change, expected):
    found = shipped.ask("pose", image=pixels(TWO), **change)
    assert torch.equal(unpacked(found["image"]), expected)
    output = capsnet.load()(torch.stack([TWO, expected]) / 255)
    close([found["before"], found["after"]], output.capsules[:, 2])  # even if the answer changes
    close(found["answer"]["scores"], output.scores[1])


def test_scaling_by_a_half_leaves_a_quarter_of_the_ink(shipped):
    small = unpacked(shipped.ask("pose", image=pixels(TWO), scale=0.5)["image"])
    assert small.sum() / TWO.sum() == pytest.approx(0.25, abs=0.01)


def test_a_light_image_gets_no_black_corners(tmp_path):
    path = untrained(tmp_path / "light.ckpt", "ab", (1, 28, 28), background=1.0)
    with served(subjects_of("split=null", ckpt_path=str(path))) as client:
        white = torch.full_like(TWO, 255)
        found = client.ask("pose", image=pixels(white), rotation=45, scale=0.5, right=5)
        assert torch.equal(unpacked(found["image"]), white)
        found = client.ask("overlap", image=pixels(255 - TWO), other=pixels(255 - SIX))
        looks_like(found["both"], 1 - (TWO / 255 + SIX / 255).clamp(max=1))
    model = capsnet.load(path)
    capsules = model(unpacked(found["both"])[None] / 255).capsules
    ink = 1 - model.decode(capsules, torch.tensor([found["labels"]]))[0, 0, 0]
    torch.testing.assert_close(unpacked(found["drawn"][0])[0] / 255, ink, atol=0.003, rtol=0)


def test_each_model_gets_a_drawing_or_a_bundled_digit_on_its_own_paper(tmp_path):
    light = untrained(tmp_path / "light.ckpt", "ab", (1, 28, 28), background=1.0)
    with served(subjects_of("split=null", f"ckpt_path=[null,{light}]")) as client:
        assert [model["name"] for model in client.ask("about")["models"]] == [
            "shipped",
            "light.ckpt",
        ]
        drawn = client.ask("drawing", as_file(TWO, "").contents)
        picked = client.ask("example", row=int((DIGITS.labels == 2).nonzero()[0]))
    for reading in drawn, picked:
        images = [unpacked(answer["image"]) for answer in reading["answers"]]
        torch.testing.assert_close(images, [TWO, 255 - TWO])


def test_an_overlap_is_multimnists_sum_and_each_capsule_is_decoded_alone(shipped):
    found = shipped.ask("overlap", image=pixels(TWO), other=pixels(SIX), right=2, down=1)
    both = (TWO.roll(-1, 2) / 255 + SIX.roll([1, 1], [1, 2]) / 255).clamp(max=1)
    looks_like(found["both"], both)
    model = capsnet.load()
    output = model(both[None])
    close(found["answer"]["scores"], output.scores[0])
    assert found["labels"] == [2, 6]
    first, second = model.decode(output.capsules, torch.tensor([[2, 6]]))[0, :, 0]
    red, _, blue = unpacked(found["drawn"][2]) / 255
    torch.testing.assert_close([red, blue], [first, second], atol=0.51 / 255, rtol=0)


def test_the_shipped_weights_find_both_digits_of_most_pairs(shipped):
    digits = zip(DIGITS.images[:200], DIGITS.labels[:200].tolist(), strict=True)
    found = [
        shipped.ask("overlap", image=pixels(one), other=pixels(other), right=6, truths=[a, b])
        for (one, a), (other, b) in pairwise(digits)
        if a != b
    ]
    assert np.mean([all(each["found"]) for each in found]) > 0.85


def test_an_overlap_tells_when_the_shift_alone_changes_an_answer(shipped):
    found = shipped.ask("overlap", image=pixels(TWO), other=pixels(SIX), right=20, down=20)
    parts = torch.stack([unpacked(part) for part in found["parts"]]) / 255
    assert found["alone"] == [2, 6] != found["moved"]
    assert found["moved"] == capsnet.load()(parts).scores.argmax(dim=1).tolist()


def test_one_image_or_two_of_one_class_decode_the_two_best(shipped):
    for other in None, pixels(TWO):
        found = shipped.ask("overlap", image=pixels(TWO), other=other)
        scores = capsnet.load()(unpacked(found["both"])[None] / 255).scores[0]
        assert found["labels"] == scores.topk(2).indices.tolist()


def test_the_confusion_matrix_is_scikit_learns_and_its_cells_hold_their_images(tiny_run):
    scores = capsnet.load(tiny_run)(DIGITS.images / 255).scores
    answers = scores.argmax(dim=1)
    expected = confusion_matrix(DIGITS.labels, answers)
    with served(subjects_of(ckpt_path=str(tiny_run))) as client:
        found = client.mistakes()
        assert sorted(found["cells"]) == [
            [*cell, expected[*cell]] for cell in np.argwhere(expected)
        ]
        assert (found["wrong"], found["seen"]) == ((answers != DIGITS.labels).sum(), 0)
        assert found["source"] == "Validation split: 500 images"

        truth, answer, count = max(found["cells"], key=lambda cell: cell[2])
        assert count > mistakes.PAGE
        pages = [client.mistakes(cell=[truth, answer], page=page) for page in range(3)]
    rows = [card["row"] for page in pages for card in page["cards"]]
    assert sorted(rows) == ((DIGITS.labels == truth) & (answers == answer)).nonzero()[:, 0].tolist()


def test_mistakes_come_most_confident_first_and_then_the_closest_calls(shipped, unseen):
    found = shipped.mistakes()
    scores = capsnet.load()(unseen.images / 255).scores.tolist()
    leads = [
        row[label] - max(row[:label] + row[label + 1 :])
        for row, label in zip(scores, unseen.labels.tolist(), strict=True)
    ]
    assert [card["row"] for card in found["cards"]] == np.argsort(leads)[: mistakes.PAGE].tolist()
    assert (found["seen"], found["source"]) == (0, "Validation split: 420 images")


@pytest.mark.parametrize("split", ["val", "train"])
def test_a_second_model_counts_what_it_has_seen_and_is_not_validated_on_it(tiny_run, split):
    _, second = subjects_of(f"ckpt_path=[null,'{tiny_run}']", f"split={split}", "max_images=50")
    own, shown = SampleDataModule().fingerprints, second.examples.split.fingerprints()
    met = own["train"] if split == "val" else torch.cat([own["train"], own["val"]])
    assert second.examples.seen == torch.isin(shown, met).sum()
    assert (second.examples.seen == 0) == (split == "val")


def test_two_models_each_prepare_the_same_photo_in_their_own_way(tmp_path):
    folder = write_photos(tmp_path / "photos")
    # They number the classes differently, too.
    small = untrained(tmp_path / "small.ckpt", ["red", "green", "blue"])
    grey = untrained(tmp_path / "grey.ckpt", ["blue", "red", "green"], (1, 30, 30))
    keys = "data=folder", f"data.path={folder}", "split=all", f"ckpt_path=[{small},{grey}]"
    with served(subjects_of(*keys)) as client:
        assert [collection["models"] for collection in client.ask("about")["collections"]] == [
            [0, 1],
            [],
        ]
        card = client.mistakes(model=1)["cards"][0]
        reading = client.ask("example", row=card["row"])
    assert reading["file"] == card["file"]
    assert card["file"].startswith(card["truth"])
    for path, listed, answer in zip(
        (small, grey), card["answers"], reading["answers"], strict=True
    ):
        description = Checkpoint.read(path).description
        _, image = Preparation.of(description).read(folder / card["file"])
        assert torch.equal(unpacked(answer["image"]), image)
        name = description.class_names[capsnet.load(path)(image[None] / 255).scores.argmax()]
        best, truth = (description.class_names[listed[key][0]] for key in ("best", "truth"))
        assert (best, truth, listed["right"]) == (name, card["truth"], name == card["truth"])


def test_a_model_that_cannot_take_the_firsts_data_still_sees_its_images(tmp_path, capsys):
    other = untrained(tmp_path / "other.ckpt", "ab")
    with served(subjects_of(f"ckpt_path=[null,{other}]")) as client:
        first, second = client.ask("about")["models"]
        assert ("examples" in first["without"], "examples" in second["without"]) == (False, True)
        shapes = [each["image"]["shape"] for each in client.ask("example", row=0)["answers"]]
    assert shapes == [[1, 28, 28], [3, 20, 24]]
    assert "other.ckpt has no images" in capsys.readouterr().err


def test_a_stereo_model_refuses_pictures_and_says_why(tmp_path):
    path = untrained(tmp_path / "stereo.ckpt", "ab", (2, 20, 20))
    with served(subjects_of("split=null", ckpt_path=str(path))) as client:
        about = client.ask("about")
    assert "2 channels" in about["models"][0]["without"]["pictures"]
    assert about["collections"] == []


def test_a_run_of_format_1_opens(tmp_path):
    run = ROOT / "tests/fixtures/format_1"
    shutil.copytree(run, tmp_path / "run")
    with served(subjects_of(ckpt_path=str(tmp_path / "run"))) as client:
        (answer,) = client.ask("example", row=0)["answers"]
    close(answer["scores"], capsnet.load(run)(unpacked(answer["image"])[None] / 255).scores[0])
