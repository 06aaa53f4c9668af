"""Record the plain code that the fast forms stand for: `python -m tests.layers.record_digests`.

Run it only after changing a plain form and its fast form alike. If you changed the maths in the
plain form alone, do not: the old digests are what makes your version run.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import torch

from capsnet.core.source import function_digest
from capsnet.layers import ClassCapsules, ConvCapsules, DenseCapsules, EMRouting, recheck_fast_forms
from capsnet.layers.fast import agreement, edits
from capsnet.layers.fast.kernels.library import failures
from tests.layers.compare import images, network

FILE = Path(edits.__file__).with_name("digests.json")


def examples():
    """Layers that between them skip all that any fast form does, each with an input."""
    grid = torch.rand(2, 3, 3, 2, 4)
    return [
        (network(), images()),
        (ConvCapsules(2, 4, 3, 4, 2, routing=EMRouting()), grid),
        (ClassCapsules((3, 3), 2, 4, 3, 4, EMRouting()), grid),
        (ConvCapsules(2, 4, 3, 4, 2), grid),
        (DenseCapsules(18, 4, 3, 4, EMRouting()), grid.flatten(1, 3)),
    ]


def skipped_functions():
    """The functions that the fast forms stand for now, and the reasons why any of them may not."""
    found = set()
    recheck_fast_forms()
    with (
        patch.object(edits, "first_edit", lambda roots: found.update(edits.with_callees(roots))),
        patch.object(agreement, "say_plain") as say_plain,
    ):
        for layer, x in examples():
            layer(x)
    return found, [call.args[1] for call in say_plain.call_args_list]


def digests(functions):
    names = {f"{each.__module__}.{each.__qualname__}": each for each in functions}
    return {name: function_digest(names[name]) for name in sorted(names)}


def main():
    functions, reasons = skipped_functions()
    old, new = json.loads(FILE.read_text()), digests(functions)
    reasons += [f"{name} is no plain function in a file" for name in new if not new[name]]
    if reasons := failures + reasons:
        sys.exit(f"Nothing was recorded: {reasons[0]}.")
    FILE.write_text(json.dumps(new, indent=2) + "\n")
    for name in new:
        if new[name] != old.get(name):
            print(f"The fast forms will now run in place of your {name}.")


if __name__ == "__main__":
    main()
