"""Process-wide settings, each in a Python of its own."""

import subprocess
import sys

# Of a cycle that stays frozen, Triton 3.9 would print a list of leaks.
FROZEN_CYCLE = """
import gc
import os

from capsnet.core.process import quick_imports


class Cycle:
    def __del__(self, write=os.write):
        write(1, b"freed")


with quick_imports():
    cycle = Cycle()
    cycle.itself = cycle
del cycle
gc.collect()
print("collecting" if gc.isenabled() else "not collecting", flush=True)
"""


def test_quick_imports_are_frozen_until_the_exit_and_then_freed():
    done = subprocess.run([sys.executable, "-c", FROZEN_CYCLE], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("collecting\nfreed", "")
