"""Small checkpoints, and a command's config, for tests that need no training."""

import torch
from hydra import compose, initialize_config_dir

from capsnet.cli.command import CONF, override
from capsnet.runs.checkpoint import Description, write_checkpoint


def untrained(path, class_names, image_shape=(3, 20, 24), seen=None, **settings):
    """Write a model whose pictures are resized, and which claims to have trained on `seen`."""
    model = {"_target_": "capsnet.models.CapsNet", "stem_channels": 4, "primary_types": 2}
    description = Description(
        config={"model": model | {"decoder": [8]} | settings},
        image_shape=list(image_shape),
        class_names=list(class_names),
        preparation={"method": "resize"},
        fingerprints={"train": torch.zeros(0, dtype=torch.int64) if seen is None else seen},
    )
    weights = {f"model.{name}": each for name, each in description.build().state_dict().items()}
    write_checkpoint({"capsnet": description.stored(), "state_dict": weights}, path)
    return path


def configured(command, *overrides, **texts):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose(command, [*overrides, *(override(*pair) for pair in texts.items())])
