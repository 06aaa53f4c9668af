"""The large libraries, imported once by the server that forks the tests' commands."""

from importlib import import_module

from capsnet.core.process import quick_imports

LIBRARIES = ["lightning", "torchvision", "torch.utils.tensorboard", "hydra", "tests.forking"]
LIBRARIES += ["scipy.io", "scipy.ndimage", "matplotlib.figure", "matplotlib.backends.backend_agg"]
LIBRARIES += ["capsnet.training.train", "capsnet.analysis.figures", "capsnet.analysis.selection"]

with quick_imports():
    for name in LIBRARIES:
        import_module(name)
