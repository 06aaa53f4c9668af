"""From a photo or a drawing of a digit to MNIST's form."""

from capsnet.inference.handwriting.digit import prepare_digit, prepare_drawing

__all__ = ["prepare_digit", "prepare_drawing"]
