"""Data sets, and the LightningDataModule that serves them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from capsnet.data.batches import Batch
from capsnet.data.splits import Split, Splits

if TYPE_CHECKING:
    from capsnet.data.datamodule import ImageDataModule as ImageDataModule

# Each is imported at first use, since it loads Lightning, which prediction does without.
DATAMODULES = {
    "ImageDataModule": "datamodule",
    "AffNISTDataModule": "sets.affine",
    "AffNISTStyleDataModule": "sets.affine",
    "PlacedMNISTDataModule": "sets.affine",
    "ContinentalMNISTDataModule": "sets.continental",
    "EverydayMNISTDataModule": "sets.everyday",
    "FashionMNISTDataModule": "sets.mnist",
    "KMNISTDataModule": "sets.mnist",
    "MNISTDataModule": "sets.mnist",
    "SampleDataModule": "sets.mnist",
    "MultiMNISTDataModule": "sets.multimnist",
    "SmallNORBDataModule": "sets.smallnorb",
    "CIFAR10DataModule": "sets.vision",
    "SVHNDataModule": "sets.vision",
    "FolderDataModule": "user.pictures",
    "PhotoDataModule": "user.photos",
    "TableDataModule": "user.tables",
    "ArrayDataModule": "user.series",
    "SoundDataModule": "user.series",
    "SceneDataModule": "user.scenes",
    "SegmentationDataModule": "user.segmentation",
    "ShapesDataModule": "sets.shapes",
}
__all__ = ["Batch", "Split", "Splits", *DATAMODULES]


def __getattr__(name: str) -> Any:
    if name not in DATAMODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{DATAMODULES[name]}"), name)
