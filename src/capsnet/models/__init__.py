"""Whole networks. They need only torch, and timm once a backbone is built."""

from capsnet.models.array import ArrayCapsNet, ArrayLinear
from capsnet.models.backbone import BackboneCapsNet, BackboneLinear
from capsnet.models.capsnet import CapsNet
from capsnet.models.cnn import CNN
from capsnet.models.deep_stem import DeepStemCapsNet, DeepStemCNN
from capsnet.models.deepcaps import DeepCaps
from capsnet.models.efficient_capsnet import EfficientCapsNet
from capsnet.models.homogeneous import HomogeneousCapsNet
from capsnet.models.matrix import MatrixCapsNet
from capsnet.models.output import Output
from capsnet.models.saveable import saveable
from capsnet.models.segcaps import SegCaps
from capsnet.models.sequential import SequentialCapsNet, SequentialLinear
from capsnet.models.ucaps import UCaps
from capsnet.models.unet import UNet

__all__ = [
    "CNN",
    "ArrayCapsNet",
    "ArrayLinear",
    "BackboneCapsNet",
    "BackboneLinear",
    "CapsNet",
    "DeepCaps",
    "DeepStemCNN",
    "DeepStemCapsNet",
    "EfficientCapsNet",
    "HomogeneousCapsNet",
    "MatrixCapsNet",
    "Output",
    "SegCaps",
    "SequentialCapsNet",
    "SequentialLinear",
    "UCaps",
    "UNet",
    "saveable",
]
