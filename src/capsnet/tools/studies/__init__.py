"""The studies of docs/results.md: their runs, the record of those, and the page's tables."""

from pathlib import Path

ROOT = Path(__file__).parents[4]  # of the clone, since a wheel has neither studies nor their page
