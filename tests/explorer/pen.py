"""Digits as strokes on the explorer's pad, in fractions of its side."""

import math


def _arc(x, y, across, up, start, end):
    angles = (math.radians(start + (end - start) * step / 14) for step in range(15))
    return [(x + across * math.cos(angle), y - up * math.sin(angle)) for angle in angles]


STROKES = {
    "0": [_arc(0.5, 0.5, 0.2, 0.32, 90, 450)],
    "1": [[(0.52, 0.15), (0.48, 0.85)]],
    "2": [[*_arc(0.48, 0.35, 0.18, 0.17, 160, -40), (0.28, 0.8), (0.75, 0.8)]],
    "3": [_arc(0.46, 0.33, 0.18, 0.15, 150, -90) + _arc(0.46, 0.65, 0.2, 0.17, 90, -150)],
    "4": [[(0.35, 0.18), (0.28, 0.55), (0.75, 0.55)], [(0.63, 0.2), (0.6, 0.85)]],
    "5": [[(0.7, 0.2), (0.38, 0.2), *_arc(0.47, 0.63, 0.2, 0.19, 130, -150)]],
    "6": [[(0.6, 0.15), (0.42, 0.35), *_arc(0.5, 0.66, 0.17, 0.17, 170, 530)]],
    "7": [[(0.27, 0.22), (0.72, 0.22), (0.42, 0.84)]],
    "8": [_arc(0.5, 0.32, 0.15, 0.15, -90, 270), _arc(0.5, 0.65, 0.18, 0.18, 90, 450)],
    "9": [[*_arc(0.48, 0.34, 0.17, 0.16, 10, 370), (0.58, 0.85)]],
}


def on_screen(page, points):
    box = page.locator("#pad").bounding_box()
    return [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in points]


def stroke(page, points):
    first, *rest = on_screen(page, points)
    page.mouse.move(*first)
    page.mouse.down()
    for point in rest:
        page.mouse.move(*point)
    page.mouse.up()


def draw(page, digit):
    for points in STROKES[digit]:
        stroke(page, points)


def settle(page):
    """Wait until the page has the answer to everything that it has asked."""
    page.locator("[aria-busy=true]").first.wait_for(state="detached", timeout=120_000)
