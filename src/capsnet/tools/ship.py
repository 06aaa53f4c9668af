"""Make a run's best checkpoint the one that ships: `python -m capsnet.tools.ship RUN`."""

import sys

from capsnet.runs.checkpoint import SHIPPED, Checkpoint, write_checkpoint
from capsnet.runs.sharing import for_sharing

if __name__ == "__main__":
    contents = for_sharing(Checkpoint.read(sys.argv[1]))
    contents["capsnet"] |= {
        "digests": {},  # for MNIST they are the fingerprints
        "code": {},  # or every later change to a layer would warn all users
    }
    kept = "state_dict", "capsnet", "calibration"
    write_checkpoint({key: contents[key] for key in kept}, SHIPPED)
