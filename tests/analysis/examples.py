"""Small models and data for the tests of the figures and the dashboard."""

import torch
from torch import nn

from capsnet.data import Split
from capsnet.layers import DynamicRouting, PrimaryCapsules
from capsnet.models import CapsNet, Output

EVERY_FIGURE = {
    "confusion_matrix",
    "learning_curves",
    "mistakes",
    "perturbations",
    "precision_recall_curves",
    "reconstructions",
    "reliability",
    "roc_curves",
    "routing_health",
    "routing_map",
    "viewpoints",
}


def small_capsnet(shape=(1, 20, 22), classes=3, **options):
    options = {"stem_channels": 4, "primary_types": 2, "decoder": [8]} | options
    return CapsNet(shape, classes, **options).eval()


def noise(count=12, shape=(1, 20, 22), classes=3):
    return Split(
        torch.randint(256, (count, *shape), dtype=torch.uint8), torch.arange(count) % classes
    )


class MeanRouting(nn.Module):
    """A user's routing, with no `steps`."""

    def forward(self, votes):
        return votes.mean(dim=1)


class UsersLayer(nn.Module):
    """No subclass of ours: it casts the votes itself, and calls a routing."""

    def __init__(self, in_capsules, in_dim, out_capsules, out_dim):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(in_capsules, in_dim, out_capsules, out_dim))
        self.router = DynamicRouting()

    def forward(self, capsules):
        capsules = capsules.reshape(-1, *self.weight.shape[:2])
        return self.router(torch.einsum("bid,idje->bije", capsules, self.weight))


class UsersModel(nn.Module):
    def __init__(self, image_shape=(1, 20, 22), num_classes=3):
        super().__init__()
        self.primary = PrimaryCapsules(image_shape[0], 2, 4, 9, 4)
        rows, columns = self.primary.grid(*image_shape[1:])
        self.classes = UsersLayer(2 * rows * columns, 4, num_classes, 4)

    def forward(self, images):
        capsules = self.classes(self.primary(images))
        return Output(capsules.norm(dim=2), capsules)


class NoCapsules(nn.Module):
    def __init__(self, image_shape, num_classes):
        super().__init__()
        self.linear = nn.Linear(torch.Size(image_shape).numel(), num_classes)

    def forward(self, images):
        return Output(self.linear(images.flatten(1)).softmax(dim=1), None)
