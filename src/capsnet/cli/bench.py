"""`capsnet-bench`: time the fast path beside the plain one."""

import json
import sys
from typing import Any, cast

import torch
from omegaconf import DictConfig, ListConfig, OmegaConf

from capsnet.cli.main import command
from capsnet.cli.outputs import output_path, writing
from capsnet.core.devices import idle_gpu, keep_to_cpu_quota, require_usable
from capsnet.core.files import open_atomically
from capsnet.errors import InputError, require_counts, require_flags, require_one_of
from capsnet.tools.bench.comparison import measure, tables
from capsnet.tools.bench.workload import Setting


def bench(config: DictConfig) -> None:
    _check(config)
    output = output_path("output", config.output, [".json"])

    if config.device == "cuda" and not torch.cuda.is_available():
        raise InputError(f"device=cuda, but torch finds no GPU. {idle_gpu() or 'Use device=cpu.'}")
    require_usable(torch.device(config.device), "device=cpu")
    keep_to_cpu_quota()
    setting = Setting(
        model=cast(dict[str, Any], OmegaConf.to_container(config.model, resolve=True)),
        image_shape=tuple(config.image_shape),
        classes=config.classes,
        batch_size=config.batch_size,
        device=config.device,
        bf16=config.bf16,
        threads=config.threads or torch.get_num_threads(),
        loss=cast(dict[str, Any], OmegaConf.to_container(config.loss, resolve=True)),
    )
    with writing([output]), open_atomically(output) as file:  # first: a bad path costs no waiting
        print("Measuring. The paper's model takes about three minutes.", file=sys.stderr)
        results = measure(setting, config.repeats, config.scaling, config.conv_capsules)
        print(tables(results))
        file.write(json.dumps(results, indent=2).encode())
    print(f"\nWrote {output}")


def _check(config: DictConfig) -> None:
    require_counts(batch_size=config.batch_size, repeats=config.repeats)
    if config.threads is not None:
        require_counts(threads=config.threads)
    if config.scaling is not None:
        require_counts(2, scaling=config.scaling)
    if not isinstance(config.image_shape, ListConfig) or len(config.image_shape) != 3:
        raise InputError(f"image_shape must be [channels,height,width], not {config.image_shape}.")
    for size in config.image_shape:
        require_counts(image_shape=size)
    if (grid := config.conv_capsules) is not None:
        if not isinstance(grid, ListConfig) or not 4 <= len(grid) <= 6:
            raise InputError(f"conv_capsules must be [batch,*sides,types,dim] or null, not {grid}.")
        for size in grid:
            require_counts(conv_capsules=size)
    require_one_of(["cpu", "cuda"], "device", config.device)
    require_flags(bf16=config.bf16)
    if "fast" not in config.model:
        raise InputError(
            f"{config.model._target_} has no fast path to time. Use model=capsnet or matrix."
        )


if __name__ == "__main__":
    command("bench")()
