"""The fast path beside the plain one, under the same allocator and threads."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import torch
from tabulate import tabulate

from capsnet.core.devices import capture
from capsnet.errors import InputError
from capsnet.models import CapsNet, MatrixCapsNet
from capsnet.runs.provenance import cpu_name
from capsnet.tools.bench import layer, meters
from capsnet.tools.bench.workload import Job, Setting, Workload

PATHS = {"plain": False, "fast": True}


def measure(
    setting: Setting, repeats: int, scaling: int | None, grid: Sequence[int] | None
) -> dict[str, Any]:
    """Every figure, as plain values in seconds, bytes and floating-point operations."""
    meters.prepare_process(setting)
    work = {path: Workload(setting, fast=fast) for path, fast in PATHS.items()}
    if not isinstance(model := work["fast"].model, CapsNet | MatrixCapsNet):
        kind = type(model).__name__
        raise InputError(f"Only a CapsNet or a MatrixCapsNet can be timed, not a {kind}.")
    alone = {path: meters.train_alone(setting, fast) for path, fast in PATHS.items()}
    growth = {}
    if scaling:
        for name, larger in _scaled(work["fast"], scaling).items():
            figures = meters.train_alone(larger, fast=True)
            growth[name] = {key: figures[key] / alone["fast"][key] for key in figures}

    def race(jobs: dict[str, Job], times: int = repeats) -> dict[str, dict[str, float]]:
        return meters.race(jobs, times, setting.device)

    def compare(jobs: dict[str, Job]) -> dict[str, dict[str, float]]:
        timings = race(jobs)
        return {p: timings[p] | {"operations": meters.operations(jobs[p])} for p in jobs}

    step = compare({path: each.step for path, each in work.items()})
    inference = compare({path: each.inference(setting.batch_size) for path, each in work.items()})
    latency = race({path: each.inference(1) for path, each in work.items()}, 10 * repeats)
    parts = {path: each.parts() for path, each in work.items()}
    results = {
        "setting": asdict(setting) | {"repeats": repeats, "scaling": scaling},
        "machine": {
            "processor": _processor(setting.device),
            "torch": torch.__version__,
            "matrix_rate": meters.matrix_rate(setting, repeats),
        },
        "forms": work["fast"].forms(),
        "training_step": step,
        "inference": inference,
        "latency": latency,
        "peak_bytes": {path: figures["bytes"] for path, figures in alone.items()},
        "parts": {name: compare({p: parts[p][name] for p in PATHS}) for name in parts["fast"]},
        "scaling": growth,
        "conv_capsules": grid and layer.measure(setting, grid, repeats, scaling),
    }
    if setting.device == "cuda":  # last, since a failed capture can leave the GPU unusable
        try:
            graphs = {path: capture(each.step) for path, each in work.items()}
            results["graphed_step"] = race({path: graphs[path].replay for path in PATHS})
        except RuntimeError as error:
            results["graph_error"] = str(error).partition("\n")[0]
    return results


def tables(results: dict[str, Any]) -> str:
    """The results of `measure` as Markdown."""
    setting, machine, memory = results["setting"], results["machine"], results["peak_bytes"]
    batch, rate = setting["batch_size"], machine["matrix_rate"]

    def times(pair: dict[str, Any]) -> list[str]:
        ratio = pair["plain"]["median"] / pair["fast"]["median"]
        return [*(_milliseconds(pair[path]) for path in PATHS), f"{ratio:.2f}×"]

    def arithmetic(timing: dict[str, float]) -> str:
        count = timing["operations"]
        return f"{count / 1e9:.1f} at {count / timing['median'] / rate:.0%}" if count else ""

    ratio = memory["plain"] / max(memory["fast"], 1)
    overall = [
        [f"Training, batch {batch}, ms", *times(results["training_step"])],
        [f"Inference, batch {batch}, ms", *times(results["inference"])],
        [
            "Inference, images/s",
            *(f"{batch / results['inference'][p]['median']:,.0f}" for p in PATHS),
        ],
        ["Inference, batch 1, ms", *times(results["latency"])],
        ["Peak training memory, MB", *(f"{memory[p] / 1e6:,.0f}" for p in PATHS), f"{ratio:.2f}×"],
    ]
    if "graphed_step" in results:
        overall.insert(1, ["The same as a CUDA graph, ms", *times(results["graphed_step"])])
    parts = [
        [name.capitalize(), *times(pair), *(arithmetic(pair[path]) for path in PATHS)]
        for name, pair in (results["parts"] | {"whole step": results["training_step"]}).items()
    ]
    growth = [
        [f"{setting['scaling']}× the {name}", f"{grown['seconds']:.1f}×", f"{grown['bytes']:.1f}×"]
        for name, grown in results["scaling"].items()
    ]
    sections = [
        f"{machine['processor']}, {setting['threads']} threads, torch {machine['torch']}, "
        f"{'bf16 autocast' if setting['bf16'] else 'fp32'}. Times are median (least–most).",
        _table(overall, ["", "Plain", "Fast", "Ratio"]),
        f"Arithmetic is in GFLOP, at a percentage of the machine's {rate / 1e9:,.0f} GFLOP/s.",
        _table(parts, ["Part, ms", "Plain", "Fast", "Ratio", "Plain GFLOP", "Fast GFLOP"]),
    ]
    if growth:
        sections.append(_table(growth, ["Fast training step at", "Time", "Memory"]))
    ran = ", ".join(f"{form} for the {name}" for name, form in results["forms"].items())
    sections.append(f"The fast path ran {ran}.")
    if results["conv_capsules"]:
        sections += _layer_sections(**results["conv_capsules"])
    if "graph_error" in results:
        sections.append(f"The step could not be captured as a CUDA graph: {results['graph_error']}")
    return "\n\n".join(sections)


def _layer_sections(shape: list[int], forms: dict[str, dict[str, float]]) -> list[str]:
    fast = forms["fast"]["median"]
    rows = [
        [
            name.capitalize(),
            _milliseconds(each),
            f"{each['median'] / fast:.2f}×",
            f"{each['bytes'] / 1e6:,.0f}",
        ]
        for name, each in forms.items()
    ]
    return [
        f"One ConvCapsules layer with a kernel of 3 and dynamic routing, on {shape}:",
        _table(rows, ["Forward and backward", "Time, ms", "Of the fast form's", "Peak memory, MB"]),
    ]


def _scaled(work: Workload, factor: int) -> dict[str, Setting]:
    """A setting with `factor` times the batch, and one with wider images for as many capsules."""
    setting, model = work.setting, work.model
    scaled = {"batch": replace(setting, batch_size=factor * setting.batch_size)}
    if not isinstance(model, CapsNet):  # each layer of a stack would grow by another factor
        return scaled
    *others, width = setting.image_shape
    *_, step = model.primary.window()
    width += (factor - 1) * model.grid[1] * step
    return scaled | {"input capsules": replace(setting, image_shape=(*others, width))}


def _processor(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    return f"{cpu_name()} ({torch.backends.cpu.get_cpu_capability()})"


def _milliseconds(timing: dict[str, float]) -> str:
    digits = 0 if timing["median"] >= 0.1 else 1
    median, least, most = (f"{timing[key] * 1e3:,.{digits}f}" for key in ("median", "min", "max"))
    return f"{median} ({least}–{most})"


def _table(rows: list[list[str]], headers: list[str]) -> str:
    return tabulate(rows, headers, tablefmt="github", disable_numparse=True)
