"""The attacks against closed forms, and against what would make a model look robust."""

import pytest
import torch
from omegaconf import OmegaConf
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

import capsnet
from capsnet.analysis.attack_curves import Attacker
from capsnet.analysis.attacks import Attack, reconstruction_error
from capsnet.analysis.white_box import WhiteBox
from capsnet.cli.command import CONF
from capsnet.data import SampleDataModule, Split
from capsnet.layers import DynamicRouting, squash
from capsnet.models.output import Output
from capsnet.runs.checkpoint import Description
from capsnet.tasks.answers import best_classes
from tests.commands import CLASSIFIERS, narrowing

HEADS = {
    "softmax": lambda logits: logits.softmax(dim=1),
    "sigmoid": torch.sigmoid,
    "saturated softmax": lambda logits: (1e5 * logits).softmax(dim=1),
}


class Linear(nn.Module):
    def __init__(self, head=HEADS["softmax"], classes=4):
        super().__init__()
        self.layer, self.head = nn.Linear(16, classes, bias=False), head

    def logits(self, images):
        return self.layer(images.flatten(1) - 0.5)

    def forward(self, images):
        scores = self.head(self.logits(images))
        return Output(scores, scores[..., None])


def labelled(model, count=200, objects=1):
    """Pixels in 0.25..0.75, which leaves room for ε, and labels that the model gets right."""
    images = torch.randint(64, 192, (count, 1, 4, 4), dtype=torch.uint8)
    return Split(images, model.logits(images / 255).topk(objects).indices.squeeze(1))


def exact_accuracy(model, split, epsilon):
    """An attack can close the gap between the logits of classes i and j by ε‖wᵢ − wⱼ‖₁."""
    logits, weights = model.logits(split.images / 255), model.layer.weight
    gaps = logits[:, :, None] - logits[:, None] - epsilon * torch.cdist(weights, weights, p=1)
    present = torch.zeros_like(logits).scatter(1, split.labels.view(len(split), -1), 1).bool()
    lost = (gaps < 0) & present[:, :, None] & ~present[:, None]
    return pytest.approx(1 - lost.flatten(1).any(dim=1).float().mean().item(), abs=1e-6)


def attack_on(model, images, labels, epsilon, steps=10, restarts=1):
    generator = torch.Generator().manual_seed(0)
    return Attack(WhiteBox(model), images, labels[:, None], epsilon, steps, restarts, generator)


@pytest.fixture(scope="module")
def digits():
    return SampleDataModule().splits.test[:200]


def test_fgsm_on_a_softmax_is_the_papers():
    split = labelled(model := Linear())
    images = (split.images / 255).requires_grad_()
    (slope,) = torch.autograd.grad(cross_entropy(model.logits(images), split.labels), images)
    images = images.detach()
    assert_close(attack_on(model, images, split.labels, 0.1).fgsm(), images + 0.1 * slope.sign())


@pytest.mark.parametrize("head", HEADS)
def test_pgd_finds_every_image_that_can_fool_a_linear_model(head):
    split = labelled(model := Linear(HEADS[head]))
    curves, _ = Attacker(model, batch_size=64, restarts=3).curves(split, [0.01, 0.03, 0.25])
    assert 1 > curves["pgd"][0.01] > curves["pgd"][0.03] > curves["pgd"][0.25] == 0
    for epsilon, accuracy in curves["pgd"].items():
        assert curves["fgsm"][epsilon] >= accuracy == exact_accuracy(model, split, epsilon)


def test_a_softmax_that_leaves_the_loss_no_gradient_is_attacked_as_well():
    split = labelled(model := Linear(HEADS["saturated softmax"], classes=2))
    scores = model(images := (split.images / 255).requires_grad_()).scores
    loss = -scores.gather(1, split.labels[:, None]).log().sum()
    assert torch.autograd.grad(loss, images)[0].flatten(1).any(dim=1).float().mean() < 0.05
    curves, _ = Attacker(model).curves(split, [0.03], ["fgsm"])
    assert 0.9 > curves["fgsm"][0.03] == exact_accuracy(model, split, 0.03)


def test_capsules_whose_lengths_are_all_near_one_are_attacked_as_well():
    model = Linear(lambda logits: squash((logits + 3).exp()[..., None]).squeeze(2), classes=2)
    split = labelled(model)
    assert model(split.images / 255).scores.min() > 0.99
    curves, _ = Attacker(model).curves(split, [0.03], ["pgd"])
    assert 0.9 > curves["pgd"][0.03] == exact_accuracy(model, split, 0.03)


def test_of_two_objects_one_is_enough_to_lose():
    split = labelled(model := Linear(HEADS["sigmoid"], classes=3), objects=2)
    curves, _ = Attacker(model).curves(split, [0.02], ["pgd"])
    # Only the label nearest to losing is attacked, so a few can be missed.
    exact = exact_accuracy(model, split, 0.02).expected
    assert curves["pgd"][0] == 1
    assert exact - 1e-6 <= curves["pgd"][0.02] < exact + 0.03 < 0.9


def test_no_pixel_moves_further_than_epsilon_or_out_of_range(digits):
    images, model = digits.images[:8] / 255, capsnet.load()
    attack = attack_on(model, images, digits.labels[:8], 0.2, steps=3)
    for changed in attack.fgsm(), attack.pgd(images), attack.evade(images, threshold=9):
        assert 0.1 < (changed - images).abs().max() <= 0.2 + 1e-6
        assert 0 <= changed.min() <= changed.max() <= 1


def test_on_the_shipped_model_pgd_beats_fgsm_which_beats_noise(digits):
    model = capsnet.load()
    curves, _ = Attacker(model, steps=10, restarts=0).curves(digits, [0.1, 0.15, 0.5])
    noise = 0.15 * torch.randn(digits.images.shape).sign()
    with torch.no_grad():
        answers = model((digits.images / 255 + noise).clamp(0, 1)).scores.argmax(dim=1)
    under_noise = (answers == digits.labels).float().mean()
    assert under_noise > 0.75 >= curves["fgsm"][0.15] > curves["pgd"][0.15]
    assert 0.465 >= curves["pgd"][0.1] > curves["pgd"][0.5] == 0


CHOICES = [f"model={name}" for name in CLASSIFIERS]
CHOICES += [
    f"model=capsnet_small routing={file.stem}" for file in sorted((CONF / "routing").glob("*.yaml"))
]


@pytest.mark.parametrize("choice", CHOICES)
def test_every_model_gives_its_true_gradient(config, digits, choice):
    composed = config(*choice.split(), *narrowing(config(*choice.split()).model))
    stored = {"model": OmegaConf.to_container(composed.model, resolve=True)}
    model = Description(stored, [1, 28, 28], list("012"), {}, {}).build()
    images = digits.images[:6]
    with torch.no_grad():
        for weight in model.parameters():  # self-routing starts at 0, and so ignores the image
            weight += torch.randn_like(weight) * (weight.ndim > 1 and not weight.any())
        for _ in range(60 * any("BatchNorm" in type(each).__name__ for each in model.modules())):
            model.train()(images / 255)  # or its output hardly depends on the image
        split = Split(images, model.eval()(images / 255).scores.argmax(dim=1))
    attacker = Attacker(model, steps=3, restarts=1)
    assert attacker.fidelity(split) == pytest.approx(1, abs=0.1)
    curves, _ = attacker.curves(split, [0.3])
    assert curves["pgd"][0.3] <= curves["fgsm"][0.3] <= curves["fgsm"][0] == 1


def test_a_detached_routing_is_attacked_through_every_iteration(digits):
    plain, detached = capsnet.load(), capsnet.load()
    (routing,) = (each for each in detached.modules() if isinstance(each, DynamicRouting))
    routing.detach = True
    batch = digits.images[:4] / 255, digits.labels[:4], 0.1
    assert_close(attack_on(detached, *batch).fgsm(), attack_on(plain, *batch).fgsm())
    assert routing.detach
    assert all(each.requires_grad for each in detached.parameters())


@pytest.mark.parametrize(
    ("masked", "fidelity"),
    [
        (lambda logits: logits, 1),
        (lambda logits: 0.25 * logits + 0.75 * logits.detach(), 4),
        (lambda logits: logits.detach(), None),
        (lambda logits: (100 * logits).round(), None),
    ],
)
def test_a_hidden_gradient_is_noticed(masked, fidelity):
    model = Linear(lambda logits: masked(logits).softmax(dim=1))
    found = Attacker(model).fidelity(labelled(model))
    assert found == (fidelity and pytest.approx(fidelity, rel=0.01))


def test_the_threshold_flags_one_clean_image_in_twenty(digits):
    model = capsnet.load()
    with torch.no_grad():
        output = model(images := digits.images / 255)
        drawn = model.decode(output.capsules, best_classes(output.scores, 1))[:, 0]
        distances = (drawn - images).square().sum(dim=(1, 2, 3)).sqrt()
        assert_close(reconstruction_error(model, images, output, 1), distances)
    assert (distances > Attacker(model).threshold(digits)).sum() == 10


def test_the_detector_stops_only_an_attacker_who_does_not_know_it(digits):
    attacker = Attacker(capsnet.load(), steps=60)
    _, rows = attacker.curves(digits[:20], [0.3], [], attacker.threshold(digits))
    found = {row.attack: row for row in rows}
    assert found["pgd"].success == found["adaptive"].success == 1
    assert found["pgd"].undetected < 0.2 < 0.5 < found["adaptive"].undetected


def test_with_no_right_answer_nothing_is_said_of_the_detector(digits):
    wrong = Split(digits.images[:4], (digits.labels[:4] + 1) % 10)
    curves, detections = Attacker(capsnet.load(), steps=1).curves(wrong, [0.1], ["pgd"], 4.0)
    assert (curves, detections) == ({"pgd": {0.0: 0, 0.1: 0}}, [])
