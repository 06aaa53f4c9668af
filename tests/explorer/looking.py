"""Act on the explorer's page, and read what it shows."""

import torch

from tests.explorer.pen import settle

VIEWS = "answer", "routing", "pose", "overlap", "mistakes"


def act(page, action, *arguments, **options):
    getattr(page, action)(*arguments, **options)
    settle(page)


def numbers(page, selector):
    texts = page.locator(selector).all_inner_texts()
    return torch.tensor([float(text.replace("−", "-").rstrip("%")) for text in texts])


def shows(page, selector, expected, digits=3):
    """The numbers on the page are these, rounded."""
    torch.testing.assert_close(numbers(page, selector), expected, atol=0.51 / 10**digits, rtol=0)
