import re

import numpy as np
import pandas as pd
import pytest
import soundfile
import tifffile
import torch
import wfdb
from PIL import Image
from scipy.io import savemat

from capsnet.data import ArrayDataModule, FolderDataModule, SoundDataModule, TableDataModule
from capsnet.data.readers.record import channels_first
from capsnet.errors import InputError
from tests.fields import tone, waves, write_sounds

X, Y = waves(30, length=12)
X = X.round(2)
COLUMNS = [f"t{n}" for n in range(12)]


def everything(path, kind=ArrayDataModule, **keys):
    """The examples and their labels, in the order of the files."""
    data = kind(path, **keys)
    return data.examples(data.found)[:].numpy(), data.found.label.tolist()


def refusal(path, kind=ArrayDataModule, **keys):
    with pytest.raises(InputError) as error:
        _ = kind(path, **keys).splits
    return str(error.value)


def wide():
    return pd.DataFrame(X[:, 0], columns=COLUMNS).assign(label=Y)


def label_first():
    return wide()[["label", *COLUMNS]]


def long():
    ids, times = np.indices((30, 12)).reshape(2, -1)
    return pd.DataFrame(
        {"id": ids, "time": times, "x": X[:, 0].ravel(), "y": X[:, 1].ravel()}
    ).assign(label=Y[ids])


def two_channels(name):
    names = [name.format(c=c, t=t) for c in range(2) for t in range(12)]
    return pd.DataFrame(X.reshape(30, -1), columns=names).assign(label=Y)


def ts(x=X):
    cases = [":".join(",".join(map(str, channel)) for channel in each) for each in x]
    lines = [f"{case}:{label}" for case, label in zip(cases, Y, strict=True)]
    return "\n".join(["#About", "@problemName W", "@classLabel true 0 1 2", "@data", *lines])


BARE = {"index": False, "header": False}
ONE_CHANNEL = {
    "ucr.tsv": lambda: label_first().to_csv(sep="\t", **BARE),
    "ucr.txt": lambda: label_first().to_csv(sep=" ", float_format="%.7e", **BARE),
    "label_last.csv": lambda: wide().astype(float).to_csv(**BARE),
    "named.csv": lambda: wide().to_csv(index=False),
    "with_index.csv": lambda: wide().to_csv(),
    "numbered.csv": lambda: pd.DataFrame(X[:, 0]).assign(label=Y).to_csv(index=False),
    "counted.csv": lambda: pd.DataFrame(np.c_[X[:, 0], Y]).to_csv(index=False),
    "german.csv": lambda: wide().to_csv(index=False, sep=";", decimal=","),
    "titled.CSV": lambda: (
        "Study 7, lead II\n\n" + wide().rename(columns=str.upper).to_csv(index=False)
    ),
    "shuffled.csv": lambda: wide()[[*sorted(COLUMNS), "label"]].to_csv(index=False),
    "spectra.csv": lambda: (
        wide()
        .rename(
            columns=lambda x: x.replace("t", "0.0") if x in COLUMNS[:10] else x.replace("t", "0.")
        )
        .to_csv(index=False)
    ),
    "dated.csv": lambda: wide().assign(date="2020-01-01").to_csv(index=False),
}
TWO_CHANNELS = {
    "uea.ts": ts,
    "long.csv": lambda: long().to_csv(index=False),
    "units.csv": lambda: long().to_csv(index=False).replace("label\n", "label\n-,s,mV,mV,-\n"),
    "any_order.csv": lambda: long().sample(frac=1, random_state=0).sort_values("id").to_csv(),
    "metadata.csv": lambda: (
        long()
        .rename(columns={"time": "Timestamp (ms)"})
        .assign(user=1, activity_id=lambda d: d.label)
        .to_csv(index=False)
    ),
    "by_time.csv": lambda: long().sort_values(["time", "id"]).to_csv(index=False),
    "channel_first.csv": lambda: two_channels("ch{c}_t{t}").to_csv(index=False),
    "time_first.csv": lambda: two_channels("t{t}_ch{c}").to_csv(index=False),
}


@pytest.mark.parametrize("name", ONE_CHANNEL | TWO_CHANNELS)
def test_every_text_layout_gives_the_same_series(tmp_path, name):
    (tmp_path / name).write_text((ONE_CHANNEL | TWO_CHANNELS)[name](), encoding="utf-8")
    x, labels = everything(tmp_path / name)
    np.testing.assert_allclose(x, X[:, : 1 if name in ONE_CHANNEL else 2], rtol=1e-6)
    assert labels == list(map(str, Y))


@pytest.mark.parametrize("stored", [X, X.transpose(0, 2, 1), X[:, 0]], ids=["NCT", "NTC", "NT"])
@pytest.mark.parametrize("suffix", ["npz", "mat", "npy", "folder"])
def test_every_array_layout_gives_the_same_series(tmp_path, stored, suffix):
    path = tmp_path / f"X.{suffix}"
    if suffix in ("npy", "folder"):
        np.save(tmp_path / "X.npy", stored)
        np.save(tmp_path / "y.npy", Y)
    else:
        (np.savez if suffix == "npz" else lambda p, **k: savemat(p, k))(path, X=stored, y=Y)
    x, labels = everything(tmp_path if suffix == "folder" else path)
    np.testing.assert_array_equal(x, X[:, : stored.ndim - 1])
    assert labels == list(map(str, Y))


@pytest.mark.parametrize(
    ("shape", "axes", "channels", "first"),
    [
        ((12, 7), 1, 12, (12, 7)),
        ((12, 7), 1, None, (7, 12)),
        ((9, 9, 200), 2, None, (200, 9, 9)),
        ((200, 9, 9), 2, None, (200, 9, 9)),
        ((30, 20, 4), 2, None, (4, 30, 20)),
        ((8, 9, 7), 3, None, (1, 8, 9, 7)),
    ],
)
def test_the_channels_are_the_odd_or_shorter_end_unless_they_are_given(
    shape, axes, channels, first
):
    assert channels_first(np.zeros(shape), axes, channels, "It").shape == first


def test_the_files_of_an_archive_are_its_splits_in_its_best_format(tmp_path):
    for split, x in ("TRAIN", X), ("TEST", X + 1):
        (tmp_path / f"W_{split}.ts").write_text(ts(x), encoding="utf-8")
        (tmp_path / f"W_{split}.txt").write_text("1 2 3", encoding="utf-8")
    (tmp_path / "W.txt").write_text("This data set was recorded in 1999.", encoding="utf-8")
    splits = ArrayDataModule(tmp_path).splits
    assert list(map(len, splits)) == [27, 3, 30]
    np.testing.assert_allclose(splits.test.images[:], X + 1)


def test_a_short_series_repeats_its_last_value_whether_it_ends_early_or_in_nan(tmp_path):
    rows = ["a,1.5,2,3,4", "b,5.5,6", "a,7.5,8,9,NaN", "b,1.5,0,,"]
    (tmp_path / "d.csv").write_text("\n".join(rows), encoding="utf-8")
    expected = [[1.5, 2, 3, 4], [5.5, 6, 6, 6], [7.5, 8, 9, 9], [1.5, 0, 0, 0]]
    assert everything(tmp_path / "d.csv")[0][:, 0].tolist() == expected


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_value_that_is_not_finite_is_named(tmp_path, value):
    x = X.astype(float)
    x[7, 1, 3] = value
    np.savez(tmp_path / "d.npz", x=x, y=Y)
    assert "NaN or infinite values are in d.npz:x[7] at [3]" in refusal(tmp_path / "d.npz")


def test_a_subject_is_not_taken_for_a_missing_label(tmp_path):
    wide().rename(columns={"label": "subject"}).to_csv(tmp_path / "d.csv", index=False)
    assert "Cannot tell which column" in refusal(tmp_path / "d.csv")


@pytest.mark.parametrize("name", ["E{}", "EXG Channel {}"])
def test_many_numbered_columns_beside_a_time_are_channels(tmp_path, name):
    long().assign(**{name.format(n): long().x + n for n in range(16)}).to_csv(tmp_path / "d.csv")
    assert everything(tmp_path / "d.csv")[0].shape == (30, 18, 12)


def test_a_table_with_a_row_for_each_channel_is_refused(tmp_path):
    long().melt(["id", "time", "label"], var_name="channel").to_csv(tmp_path / "d.csv")
    assert "times repeat" in refusal(tmp_path / "d.csv")


def test_a_table_for_each_subject_gives_groups_and_its_channels_go_by_name(tmp_path):
    for n in range(10):
        rows = long()[long().id // 3 == n].drop(columns="id")
        rows[rows.columns[:: (-1) ** n]].to_csv(tmp_path / f"s{n}.csv", index=False)
    np.testing.assert_allclose(everything(tmp_path)[0], X)
    data = ArrayDataModule(tmp_path)
    assert (len(splits_by_group(data)), data.splits.preparation["channels"]) == (10, ["x", "y"])
    rows.rename(columns={"x": "z"}).to_csv(tmp_path / "s9.csv", index=False)
    assert "s9.csv[0] has no column x" in refusal(tmp_path)


def test_what_describes_a_recording_is_no_channel_and_its_subject_is_its_group(tmp_path):
    for n, (x, label) in enumerate(zip(X, Y, strict=True)):
        (folder := tmp_path / str(label)).mkdir(exist_ok=True)
        columns = {"subject": n // 3, "time_ms": 10**12 + np.arange(12), "a": x[0], "label": label}
        pd.DataFrame(columns).to_csv(folder / f"{n}.csv", index=False)
    data = ArrayDataModule(tmp_path)
    assert (data.splits.image_shape, len(splits_by_group(data))) == ((1, 12), 10)


def test_the_normalisation_is_that_of_the_training_split_alone(tmp_path):
    np.savez(tmp_path / "d.npz", x_train=X, y_train=Y, x_test=X + 1e4, y_test=Y)
    splits = ArrayDataModule(tmp_path / "d.npz").splits
    train = splits.train.images[:].numpy().astype(float)
    np.testing.assert_allclose(splits.input.offset, train.mean((0, 2)), rtol=1e-6)
    np.testing.assert_allclose(splits.input.scale, train.std((0, 2)), rtol=1e-5)


def splits_by_group(data):
    rows = data.manifest.of("train", "val", "test")
    return pd.Series(rows.split).groupby(rows.group).agg(set)


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_a_subject_stays_in_one_split_unasked(tmp_path, suffix):
    subjects, path = np.arange(30) // 3, tmp_path / f"d.{suffix}"
    if suffix == "csv":
        wide().assign(record=range(30), **{"Subject ID": subjects}).to_csv(path, index=False)
    else:
        np.savez(path, x=X, y=Y, subject=subjects)
    by_group = splits_by_group(ArrayDataModule(path))
    assert (len(by_group), by_group.map(len).max()) == (10, 1)
    assert len(splits_by_group(ArrayDataModule(path, groups=False))) == 30


@pytest.fixture
def bearings(tmp_path):
    """Four recordings of two faults in four formats, and one of a healthy bearing."""
    random = np.random.default_rng(0)
    for label, count in ("inner", 4), ("outer", 4), ("healthy", 1):
        (folder := tmp_path / label).mkdir()
        for n, x in enumerate(random.normal(size=(count, 6000)).round(3)):
            if n == 0:
                savemat(folder / "0.mat", {"X1_DE_time": x[:, None], "RPM": 1797})
            elif n == 1:
                np.save(folder / "1.npy", x)
            elif n == 2:
                pd.DataFrame({"Time (s)": np.arange(6000) / 50, "g": x}).to_csv(folder / "2.csv")
            else:
                np.savetxt(folder / "3.txt", x)
    return tmp_path


def test_recordings_are_cut_into_windows_and_none_is_in_two_splits(bearings, caplog):
    data = ArrayDataModule(bearings)
    assert data.splits.image_shape == (1, 1024)
    by_group = splits_by_group(data)
    assert (len(by_group), by_group.map(len).max()) == (9, 1)
    assert by_group["healthy/0.mat"] == {"train"}
    assert re.search("too few groups .*: healthy. They are trained on", caplog.text)
    row = data.found.source.tolist().index("inner/1.npy[4976:6000]")
    last = np.load(bearings / "inner/1.npy")[-1024:]
    np.testing.assert_allclose(data.examples(data.found)[row : row + 1][0, 0], last, rtol=1e-6)
    assert ArrayDataModule(bearings, window=500).splits.image_shape == (1, 500)


def test_a_recording_that_init_froms_model_saw_is_not_tested_in_other_windows(bearings):
    before, data = ArrayDataModule(bearings, folds=4, fold=1), ArrayDataModule(bearings, window=300)
    data.inherited = before.fingerprints
    assert set(data.manifest.of("test").group) == set(before.manifest.of("test").group)


def test_flat_stretches_do_not_tie_recordings_together(bearings):
    for label in "inner", "outer":
        np.save(path := bearings / label / "1.npy", np.load(path) * (np.arange(6000) > 2500))
    assert len(splits_by_group(ArrayDataModule(bearings))) == 9


def test_a_recording_with_other_channels_is_named(bearings):
    np.save(bearings / "outer/1.npy", np.ones((6000, 2)).cumsum(0))
    assert "outer/1.npy has the shape [2, 6000]" in refusal(bearings)


def test_a_table_labels_recordings_and_names_their_subjects(tmp_path):
    for n, x in enumerate(X):
        np.savetxt(tmp_path / f"rec{n}.csv", x.T, delimiter=",")
    names = [f"rec{n}.csv" for n in range(30)]
    table = pd.DataFrame({"file": names, "label": Y, "patient": np.arange(30) // 3})
    table.to_csv(tmp_path / "labels.csv", index=False)
    data = ArrayDataModule(tmp_path)
    assert dict(zip(data.found.source, data.found.label, strict=True)) == dict(
        zip(names, map(str, Y), strict=True)
    )
    assert (data.splits.image_shape, len(splits_by_group(data))) == ((2, 12), 10)


def test_beats_get_the_aami_classes_and_their_timing(tmp_path):
    symbols = [*"NLRejAaJSVEF/fQ", "+", "~"]
    at = 250 * np.arange(1, 18)
    at[5] -= 100  # an early beat
    signal = np.zeros((5000, 2))
    signal[at, 1] = 1
    signal[at[9], 1] = 3  # a tall one
    settings = {"fmt": ["16", "16"], "adc_gain": [200, 200], "baseline": [0, 0]}
    wfdb.wrsamp("7", 250, ["mV"] * 2, ["V5", "MLII"], signal, write_dir=str(tmp_path), **settings)
    wfdb.wrann("7", "atr", at, symbols, write_dir=str(tmp_path))
    data = ArrayDataModule(tmp_path)
    x, labels = everything(tmp_path)
    assert "".join(labels) == "NNNNNSSSSVVFQQQ"
    assert set(data.found.group) == {"7"}
    assert set(x[:, 0].argmax(axis=1)) == {round(0.3 * 180)}
    np.testing.assert_allclose(x[9, 1], 2 * x[0, 0], atol=1e-6)
    assert abs(x[0, 1]).max() < 1e-6
    np.testing.assert_allclose(x[5, 2:, 0], np.log([150 / 250, 350 / 250, 150 / 250]), atol=1e-3)


def test_what_a_record_lacks_is_named(tmp_path, caplog):
    at, signal = 250 * np.arange(1, 9), np.sin(np.arange(2500) / 9)[:, None]
    signal[750] = np.nan
    settings = {"fmt": ["16"], "adc_gain": [200], "baseline": [0], "write_dir": str(tmp_path)}
    wfdb.wrsamp("7", 250, ["mV"], ["II"], signal, **settings)
    wfdb.wrann("7", "atr", at, [*"NV" * 4], write_dir=str(tmp_path))
    assert "".join(everything(tmp_path)[1]) == "NVVNVNV"
    assert "invalid samples: 7.hea[750]." in caplog.text
    wfdb.wrann("7", "atr", 2 * at, [*"NV" * 4], write_dir=str(tmp_path))
    with pytest.raises(InputError, match="marks beats after its end"):
        everything(tmp_path)
    (tmp_path / "7.dat").unlink()
    with pytest.raises(InputError, match=r"cannot be read without .*7\.dat"):
        everything(tmp_path)


def test_sound_at_any_rate_becomes_the_same_clip_without_its_silence(tmp_path):
    for label, rate, suffix in ("a", 8000, "wav"), ("b", 44100, "FLAC"):
        (tmp_path / label).mkdir()
        wave = np.pad(tone(440, 0.5, rate), rate)
        soundfile.write(tmp_path / label / f"1.{suffix}", np.c_[wave, wave], rate)
    x, _ = everything(tmp_path, SoundDataModule)
    assert 0.5 <= x.shape[2] / 16000 <= 0.55
    peaks = np.abs(np.fft.rfft(x[:, 0], 16000)).argmax(axis=1)
    assert peaks.tolist() == [440, 440]


def test_a_pattern_keeps_a_speaker_on_one_side(tmp_path):
    by_group = splits_by_group(SoundDataModule(write_sounds(tmp_path), groups="^([^_]+)_"))
    assert (len(by_group), by_group.map(len).max()) == (8, 1)


def test_a_damaged_sound_file_is_named(tmp_path):
    ((root := write_sounds(tmp_path)) / "low/bad.wav").write_bytes(b"RIFF1234")
    assert "bad.wav is truncated or damaged" in refusal(root, SoundDataModule)


def test_tiff_stacks_are_read_whole_as_arrays_and_refused_as_pictures(tmp_path):
    stacks = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 20, 20), dtype=np.uint8)
    for label, some in zip("ab", stacks, strict=True):
        (tmp_path / label).mkdir()
        for n, stack in enumerate(some):
            first, *others = map(Image.fromarray, stack)
            first.save(tmp_path / label / f"{n}.tif", save_all=True, append_images=others)
    np.testing.assert_array_equal(everything(tmp_path, axes=2)[0], stacks.reshape(8, 5, 20, 20))
    assert everything(tmp_path, axes=3)[0].shape == (8, 1, 5, 20, 20)
    assert re.search("stack of 5 pages.*experiment=arrays", refusal(tmp_path, FolderDataModule))


@pytest.mark.parametrize("extra", ["unspecified", "unassalpha"])
def test_a_fourth_band_is_not_taken_for_transparency(tmp_path, extra):
    bands = np.random.default_rng(0).integers(0, 256, (8, 20, 20, 4), dtype=np.uint8)
    np.savez(tmp_path / "d.npz", x=bands, y=np.arange(8) % 2)
    assert "experiment=arrays" in refusal(tmp_path / "d.npz", TableDataModule)
    for n, each in enumerate(bands):
        (folder := tmp_path / "tiles" / "ab"[n // 4]).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / f"{n}.tif", each, photometric="rgb", extrasamples=[extra])
    assert "experiment=arrays" in refusal(tmp_path / "tiles", FolderDataModule)
    for path in tmp_path / "d.npz", tmp_path / "tiles":
        np.testing.assert_array_equal(everything(path, axes=2)[0], bands.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("shape", [(2, 256), (256,), (140,)])
def test_series_are_not_folded_or_squeezed_into_pictures(tmp_path, shape):
    x, y = waves(30, 2, shape[-1])
    x = (x - x.min()) / np.ptp(x)
    np.savez(tmp_path / "d.npz", x=x if len(shape) == 2 else x[:, 0], y=y)
    assert "experiment=signals" in refusal(tmp_path / "d.npz", TableDataModule)


def test_files_of_another_field_are_refused_with_its_preset(tmp_path, bearings):
    sounds = write_sounds(tmp_path / "inner")
    assert "experiment=audio" in refusal(sounds, FolderDataModule)
    assert "experiment=audio" in refusal(sounds)
    assert "experiment=signals" in refusal(bearings / "outer", SoundDataModule)
    np.savez(tmp_path / "d.npz", x=np.zeros((9, 28, 28), np.uint8), y=np.arange(9) % 2)
    assert "data=table" in refusal(tmp_path / "d.npz")
    np.savez(tmp_path / "d.npz", x=np.zeros((9, 5, 6, 7, 2)), y=np.arange(9) % 2)
    assert "experiment=arrays data.axes=3" in refusal(tmp_path / "d.npz")


def test_windows_on_a_selection_are_the_tensor_that_they_stand_for(tmp_path):
    np.savez(tmp_path / "d.npz", x=X, y=Y)
    data = ArrayDataModule(tmp_path / "d.npz")
    windows, rows = data.examples(data.found), torch.tensor([5, 0, 29])
    for each in windows[rows], windows.select(rows)[:], next(windows.take([rows])):
        np.testing.assert_array_equal(each, X[rows])
