"""Write the tables and the plot of docs/results.md from the record: `python src/results.py`."""

from capsnet.cli.command import short_errors
from capsnet.tools.studies.page import publish

if __name__ == "__main__":
    short_errors(publish)()
