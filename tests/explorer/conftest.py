import pytest

from tests.explorer.serving import served, subjects_of


@pytest.fixture(scope="module")
def shipped():
    """A client of the shipped model's explorer."""
    with served(subjects_of()) as client:
        yield client
