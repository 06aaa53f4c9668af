"""Keeping a class recognisable in a figure whose font lacks the letters of its name."""

from matplotlib.font_manager import FontProperties, findfont, get_font


def legible(name: str, index: int) -> str:
    """A class's name, or its number if the name would be drawn as boxes."""
    font = get_font(findfont(FontProperties()))
    return name if all(font.get_char_index(ord(letter)) for letter in name) else f"class {index}"
