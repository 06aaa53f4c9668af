import pytest
import torch
from torch import nn
from torch.testing import assert_close

from capsnet.analysis import figures
from capsnet.analysis.observations import observe
from capsnet.analysis.regions import over_image, regional_votes, window
from capsnet.analysis.routing import routing_health
from capsnet.analysis.tracing import traces
from capsnet.data import Split
from capsnet.errors import InputError
from capsnet.layers import ClassCapsules, DynamicRouting, SelfRouting
from capsnet.models import DeepStemCapsNet
from capsnet.models.parts import class_output
from tests.analysis.examples import MeanRouting, NoCapsules, noise, small_capsnet

SHAPE = 3, 64, 96


class Colours(nn.Module):
    """A cell's capsule is its mean colour. Red votes for class 0 and green for 1, blue against."""

    def __init__(self, routing=None, grid=(2, 3)):
        super().__init__()
        self.grid, routing = grid, routing or DynamicRouting(1)  # whose coupling is uniform
        self.classes = ClassCapsules(grid, 1, 3, 2, 2, routing, coordinates=0)
        self.classes.weight.data.zero_()[0, :, :, 0] = torch.tensor([[1, 0], [0, 1], [-1, -1]])

    def forward(self, images):
        cells = nn.functional.adaptive_avg_pool2d(images, self.grid)
        return class_output(self.classes(cells.movedim(1, -1)[..., None, :]))


@pytest.fixture
def image():
    """Red at the top right, half as much green below it, a quarter as much blue at the top left."""
    image = torch.zeros(SHAPE)
    image[0, :32, 64:], image[1, 32:, 64:], image[2, :32, :32] = 0.8, 0.4, 0.2
    return image


def test_a_region_counts_by_its_vote_though_the_coupling_is_uniform(image):
    assert_close(regional_votes(Colours(), image, 0), torch.tensor([[-0.2, 0, 0.8], [0, 0, 0]]))
    assert_close(regional_votes(Colours(), image, 1), torch.tensor([[-1, 0, 0], [0, 0, 2]]) / 3)


def test_with_activations_a_region_counts_by_its_activation(image):
    votes = regional_votes(Colours(SelfRouting()), image, 0)
    assert_close(votes, torch.tensor([[0.2, 0, 0.8], [0, 0, 0.4]]) / 1.4, atol=1e-3, rtol=0)


def test_contributions_add_up_to_the_length_before_the_squash():
    model, images = small_capsnet(), torch.rand(2, 1, 20, 22)
    total = traces(model, images, contributions=True)[-1].contributions.sum(dim=1)
    assert_close(total**2 / (1 + total**2), model(images).scores)  # equation 1


def test_the_region_lights_up_where_it_lies_for_right_and_wrong_answers(image):
    images = (255 * torch.stack([image, image.flip(1, 2)])).byte()
    seen = observe(Colours(), Split(images, torch.tensor([0, 1])), ["red", "green"])
    axes = figures.regions(seen).axes[0]
    assert [text.get_text() for text in axes.get_xticklabels()] == [
        "red: 0.08",  # 0.3² / (1 + 0.3²)
        "red: 0.08\n(green)",
    ]
    mosaic = torch.tensor(axes.images[0].get_array().data)
    tiles = mosaic[70:, :, 0].view(70, 2, 102)[3:-3, :, 3:-3].movedim(1, 0).float()  # unframed
    assert nn.functional.avg_pool2d(tiles, 32).flatten(1).argmax(dim=1).tolist() == [2, 3]


def test_a_cell_of_an_unpadded_network_lies_at_the_centre_of_what_it_sees():
    model = small_capsnet((1, 30, 30))
    cells = torch.zeros(model.grid)
    cells[1, 4] = 1  # which sees rows 2 to 18 and columns 8 to 24
    assert divmod(int(over_image(cells, model, 30, 30).argmax()), 30) == (10, 16)


def test_the_window_of_a_deep_stem_holds_the_pixels_that_reach_a_capsule():
    torch.manual_seed(0)
    model, image = DeepStemCapsNet().eval(), torch.rand(1, 1, 28, 28, requires_grad=True)
    start, side, step = window(model)
    model.primary(model.stem(image))[0, model.primary.types].sum().backward()  # row 0, column 1
    rows, columns = image.grad[0, 0].nonzero().T
    assert (rows.min(), rows.max()) == (start, start + side - 1)
    assert (columns.min(), columns.max()) == (start + step, start + step + side - 1)


@pytest.mark.parametrize(
    ("build", "shape", "expected"),
    [
        (Colours, SHAPE, True),
        (Colours, (3, 63, 96), False),
        (lambda: Colours(grid=(1, 1)), SHAPE, False),
        (lambda: Colours(MeanRouting()), SHAPE, False),
        (lambda: NoCapsules(SHAPE, 2), SHAPE, False),
    ],
)
def test_the_gallery_has_regions_for_photos_and_a_grid(build, shape, expected):
    model, split = build(), noise(4, shape, 2)
    chosen = figures.gallery(observe(model, split, "ab"), routing_health(model, split))
    assert ("regions" in chosen) == expected


def test_a_model_without_regions_is_refused(image):
    with pytest.raises(InputError, match="grid of capsules"):
        regional_votes(NoCapsules(SHAPE, 2), image, 0)
