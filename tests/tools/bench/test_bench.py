import json

import pytest

from tests import commands

TINY = ["model.stem_channels=16", "model.primary_types=2", "model.decoder=[16]", "batch_size=8"]


def test_bench_writes_its_figures_and_prints_them(tmp_path, compiled):
    settings = [*TINY, "repeats=2", "scaling=2", "output=figures/bench.json"]
    settings += ["conv_capsules=[2,5,4,2,4]"]
    printed = commands.run("bench", *settings, cwd=tmp_path).stdout
    assert [path.name for path in tmp_path.iterdir()] == ["figures"]
    results = json.loads((tmp_path / "figures/bench.json").read_text())

    for pair in results["training_step"], results["inference"], *results["parts"].values():
        assert all(0 < pair[p]["min"] <= pair[p]["median"] <= pair[p]["max"] for p in pair)
    assert min(results["peak_bytes"].values()) > 0
    assert set(results["scaling"]) == {"batch", "input capsules"}

    # Three products, each of 8 images by 36 outputs by 81 taps by 16 × 16 channels.
    primary = results["parts"]["primary capsules"]
    assert primary["plain"]["operations"] == 3 * 2 * 8 * 36 * 81 * 16 * 16
    assert primary["fast"]["operations"] < 0.6 * primary["plain"]["operations"]
    assert set(results["forms"].values()) == {"a compiled kernel"}
    step = results["training_step"]
    assert f"{step['plain']['median'] / step['fast']['median']:.2f}×" in printed

    layer = results["conv_capsules"]["forms"]
    assert {"plain", "fast", "convolution", "fast, 2× the positions"} <= set(layer)
    assert f"{layer['plain']['median'] / layer['fast']['median']:.2f}×" in printed


def test_bench_times_each_layer_of_a_matrix_model(tmp_path, compiled):
    settings = ["model=matrix", "model.types=[3,3]", "batch_size=2", "repeats=1", "scaling=null"]
    commands.run("bench", *settings, "conv_capsules=null", "output=bench.json", cwd=tmp_path)
    results = json.loads((tmp_path / "bench.json").read_text())
    assert results["forms"] == {f"routed layer {n}": "a compiled kernel" for n in (1, 2, 3)}
    assert set(results["forms"]) < set(results["parts"])


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("repeats=0", "repeats"),
        ("output=bench.txt", "bench.txt"),
        ("device=tpu", "tpu"),
        ("conv_capsules=[8,8]", "conv_capsules"),
        ("image_shape=28", "image_shape"),
        ("image_shape=[1,9,9]", "9×9"),
    ],
)
def test_bench_refuses_bad_settings(override, named, tmp_path):
    assert named in commands.refusal("bench", *TINY, override, cwd=tmp_path)
