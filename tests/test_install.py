"""The package works outside the checkout."""

import os
import subprocess
import sys

import pytest

from capsnet.training.launch.run_folder import RunFolder
from tests.commands import ROOT, TINY


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_trains_on_two_devices(tmp_path, source, compiled):
    pip, site = [sys.executable, "-m", "pip"], tmp_path / "site"
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
        assert package.name.endswith("none-any.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", site, package], check=True)

    env = {"PYTHONPATH": str(site), "CAPSNET_CACHE_DIR": str(tmp_path)}
    options = {"cwd": tmp_path, "env": os.environ | env, "check": True}
    code = "import capsnet.cli.command; capsnet.load(); print(capsnet.cli.command.CONF)"
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert found.stdout.strip() == str(site / "capsnet/conf")
    wide = "model.stem_channels=16"  # enough for the primary capsules' kernel
    subprocess.run([site / "bin/capsnet-train", *TINY, wide, "trainer.devices=2"], **options)
    built = {path.name.partition("-")[0] for path in (tmp_path / "kernels").iterdir()}
    assert built == {"stem", "primary", "routing"}
    (folder,) = RunFolder.below(tmp_path / "outputs")
    assert folder.read_metrics()["test/count"] == 1000
