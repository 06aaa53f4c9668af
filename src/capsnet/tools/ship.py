"""Make a run's best checkpoint the one that ships: `python -m capsnet.tools.ship RUN`."""

import sys

from capsnet.runs.checkpoint import SHIPPED, Checkpoint, write_checkpoint

if __name__ == "__main__":
    checkpoint = Checkpoint.read(sys.argv[1])
    config = checkpoint.description.config
    # These name folders on the machine that trained it.
    del (
        config["paths"],
        config["callbacks"],
        config["logger"],
        config["trainer"]["default_root_dir"],
    )
    config["data"].pop("data_dir", None)
    checkpoint.description.digests.clear()  # for MNIST they are the fingerprints
    checkpoint.description.code.clear()  # or every later change to a layer would warn all users
    state = checkpoint.contents["state_dict"]
    write_checkpoint({"state_dict": state, "capsnet": checkpoint.description.stored()}, SHIPPED)
