"""`capsnet-export`: write a checkpoint's model as one file to hand on, for ONNX or for capsnet."""

import logging
import os
import warnings
from dataclasses import replace
from pathlib import Path

from omegaconf import DictConfig
from torch import nn

from capsnet.cli.main import command
from capsnet.cli.model_choice import read_checkpoint
from capsnet.cli.outputs import output_path, writing
from capsnet.core.files import write_atomically
from capsnet.errors import InputError
from capsnet.inference.export import check_onnx, checked_batches, to_onnx
from capsnet.runs.checkpoint import Checkpoint, write_checkpoint
from capsnet.runs.sharing import for_sharing, shared_config


def export(config: DictConfig) -> None:
    output = output_path("output", config.output, [".onnx", ".ckpt"])
    checkpoint, model = read_checkpoint(config)
    with writing([output], inputs=[checkpoint.path]):
        if output.suffix.lower() == ".ckpt":
            outcome = _write_checkpoint(checkpoint, output)
        else:
            outcome = _write_onnx(checkpoint, model, output)
    print(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB). {outcome}")


def _write_checkpoint(checkpoint: Checkpoint, output: Path) -> str:
    config = checkpoint.description.config
    if (shared := shared_config(config))["model"] != config["model"]:
        try:
            replace(checkpoint.description, config=shared).build()
        except Exception as error:  # a user's class may fail in any way
            raise InputError(
                "The model's config names a file on this machine, and the model cannot be built "
                "without it. Make that file optional, or export to .onnx."
            ) from error
    write_checkpoint(for_sharing(checkpoint), output)
    return "It holds none of this machine's paths, and no optimiser state."


def _write_onnx(checkpoint: Checkpoint, model: nn.Module, output: Path) -> str:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime reports to its makers
    description, calibration = checkpoint.description, checkpoint.calibration
    metadata = {"class_names": description.class_names, "preparation": description.preparation}
    metadata |= {"task": description.task}
    metadata |= {"calibration": vars(calibration)} if calibration else {}
    # The exporter narrates its passes, and warns of its own internals.
    for name in "torch.onnx", "torch.fx.experimental.symbolic_shapes", "onnx_ir", "onnxscript":
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        graph = to_onnx(model, description.image_shape, metadata)
    difference = check_onnx(graph, model, description.image_shape)
    write_atomically(output, graph)
    return (
        f"ONNX Runtime matches PyTorch to {difference:.1e} at batch sizes "
        f"{' and '.join(map(str, checked_batches(graph)))}."
    )


if __name__ == "__main__":
    command("export")()
