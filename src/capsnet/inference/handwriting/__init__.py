"""From a photo of a digit to MNIST's form."""

from capsnet.inference.handwriting.digit import prepare_digit

__all__ = ["prepare_digit"]
