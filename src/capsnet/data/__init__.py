"""Data sets, and the LightningDataModule that serves them."""

from capsnet.data.batches import Batch
from capsnet.data.datamodule import ImageDataModule
from capsnet.data.sets.affine import (
    AffNISTDataModule,
    AffNISTStyleDataModule,
    PlacedMNISTDataModule,
)
from capsnet.data.sets.continental import ContinentalMNISTDataModule
from capsnet.data.sets.mnist import MNISTDataModule, SampleDataModule
from capsnet.data.sets.multimnist import MultiMNISTDataModule
from capsnet.data.sets.smallnorb import SmallNORBDataModule
from capsnet.data.sets.vision import (
    CIFAR10DataModule,
    FashionMNISTDataModule,
    KMNISTDataModule,
    SVHNDataModule,
)
from capsnet.data.splits import Split, Splits
from capsnet.data.user.photos import PhotoDataModule
from capsnet.data.user.pictures import FolderDataModule
from capsnet.data.user.tables import TableDataModule

__all__ = [
    "AffNISTDataModule",
    "AffNISTStyleDataModule",
    "Batch",
    "CIFAR10DataModule",
    "ContinentalMNISTDataModule",
    "FashionMNISTDataModule",
    "FolderDataModule",
    "ImageDataModule",
    "KMNISTDataModule",
    "MNISTDataModule",
    "MultiMNISTDataModule",
    "PhotoDataModule",
    "PlacedMNISTDataModule",
    "SVHNDataModule",
    "SampleDataModule",
    "SmallNORBDataModule",
    "Split",
    "Splits",
    "TableDataModule",
]
