import pytest
from openpyxl import Workbook
from PIL import Image

from capsnet.data import FolderDataModule
from capsnet.errors import InputError

# Each picture's shade is its number. The labels 0 and 1 could pass for pictures too.
LABELS = {number: str(number % 2) for number in range(8)}


def draw(folder, numbers=LABELS, shade=0, name="{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.new("L", (20, 20), 100 + shade + number).save(folder / name.format(number))


def table(header="filename,label", row="{0}.png,{1}", labels=LABELS):
    return "".join(f"{line}\n" for line in [header, *(row.format(*p) for p in labels.items())])


def labelled(splits, *names):
    parts = [getattr(splits, name) for name in names or ("train", "val", "test")]
    return {
        int(image[0, 0, 0]) - 100: splits.class_names[label]
        for part in parts
        for image, label in zip(part.images, part.labels, strict=True)
    }


@pytest.fixture
def flat(tmp_path):
    def read(content, **options):
        (tmp_path / "labels.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return FolderDataModule(tmp_path, **options).splits

    draw(tmp_path)
    return read


SAVED = {
    "clean": table(),
    "no extensions": table("id,label", "{0},{1}"),
    "ids as floats": table("id,label", "{0}.0,{1}.0"),
    "no header": table(""),
    "Excel": "\ufeffsep=;\n" + table("Image;Class;", '"{0}.png";{1};').replace("\n", "\r\n"),
    "tabs and capitals": table().replace(",", "\t").upper(),
    "title and empty rows": "My labels, 2024\n,\n" + table().replace("\n", "\n\n"),
    "label first": table("species, file", "{1}, ./{0}.png"),
    "rows reversed": table(labels=dict(reversed(LABELS.items()))),
    "spaces": table("# file label", " {0}.png   {1} "),
    "UTF-16": table().replace(",", "\t").encode("utf-16"),
    "one-hot": "filename, 0, 1\n" + "".join(f"{n}.png, {1 - n % 2}, {n % 2}\n" for n in LABELS),
    "row repeated": table() + "3.png,1\n",
    "index and remarks": ",id,label,note\n"
    + "".join(f"{7 - n},{n},{label},fine\n" for n, label in LABELS.items()),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_splits(flat, caplog, way):
    splits = flat(SAVED[way])
    assert labelled(splits) == LABELS
    assert labelled(splits, "test") == {1: "1", 6: "0"}
    assert not caplog.text


REFUSED = {
    "missing first": (table("id,label\n9,1", "{0},{1}"), "not in .*'9' on line 2"),
    "missing last": (table() + "9.png,1\n", "not in .*'9.png' on line 10"),
    "disagreement": (table() + "3.PNG,0\n", "Line 10 .* 3.png as 0 .* Line 5 .* as 1"),
    "empty label": (table().replace("3.png,1", "3.png"), "Line 5 .* label ''"),
    "missing value": (table().replace("3.png,1", "3.png,?"), r"Line 5 .* label '\?'"),
    "ragged": (table().replace("3.png,1", "3.png,1,2"), "Line 5 .* ragged"),
    "no labels": (table("filename", "{0}.png"), "no labels"),
    "two labels": (table("file,age,sex", "{0}.png,{1},f"), "age, sex. Set data.label_column"),
    "other names": (table(row="img{0}.png,cat"), "No row .* such as 0.png"),
    "unknown split": (table("id,label,split", "{0},{1},train") + "3,1,x", "Line 10 .* split 'x'"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_faulty_file_is_explained(flat, fault):
    content, message = REFUSED[fault]
    with pytest.raises(InputError, match=message):
        flat(content)


@pytest.mark.parametrize(
    ("names", "saved", "named"),
    [
        (["forêt", "niño"], "cp1252", None),
        (["forêt", "niño"], "utf-8", None),
        (["½ ±", "€"], "cp1252", None),
        (["кошка", "собака"], "cp1251", "cp1251"),
    ],
)
def test_accents_are_read_as_they_were_typed(flat, names, saved, named):
    content = table(labels={number: names[number % 2] for number in LABELS}).encode(saved)
    assert flat(content, encoding=named).class_names == names


def test_a_workbook_gives_the_labels(tmp_path):
    draw(tmp_path)
    workbook = Workbook()
    for row in (
        ["My labels"],
        [],
        ["ID", "Label"],
        *([n, int(label)] for n, label in LABELS.items()),
    ):
        workbook.active.append(row)
    workbook.save(tmp_path / "labels.xlsx")
    (tmp_path / "~$labels.xlsx").write_text("Excel's lock")
    assert labelled(FolderDataModule(tmp_path).splits) == LABELS
    (tmp_path / "labels.xlsx").write_text("damaged")
    with pytest.raises(InputError, match=r"labels\.xlsx cannot be read"):
        FolderDataModule(tmp_path).read()


def test_the_label_column_can_be_named(flat):
    assert labelled(flat(table("file,Age,label", "{0}.png,{1},f"), label_column="age")) == LABELS


def test_a_picture_with_no_row_is_named_and_left_out(flat, tmp_path, caplog):
    draw(tmp_path, [9])
    assert labelled(flat(table())) == LABELS
    assert "no row gives them a label: 9.png" in caplog.text


@pytest.mark.parametrize("path", ["../9.png", "..\\9.png", "{}/9.png"])
def test_no_row_leads_out_of_the_folder(tmp_path, path):
    draw(tmp_path, [9])
    draw(tmp_path / "own")
    within = table(row=f"{tmp_path}/own/{{0}}.png,{{1}}")
    (tmp_path / "own/labels.csv").write_text(f"{within}{path.format(tmp_path)},1")
    with pytest.raises(InputError, match=r"Line 10 .* leads out of"):
        FolderDataModule(tmp_path / "own").read()


@pytest.mark.parametrize("name", ["train.csv", "labels.csv"])
@pytest.mark.parametrize("folder", ["train", "train/train", "images/train_set"])
def test_kaggles_layout(tmp_path, name, folder):
    draw(tmp_path / folder, name="{:03}.png")
    draw(tmp_path / folder.replace("train", "test"), shade=50, name="{:03}.png")
    (tmp_path / name).write_text(table("id,label", "{0},{1}"))
    (tmp_path / "test.csv").write_text(table("id,width", "{0},{1}"))
    (tmp_path / "sampleSubmission.csv").write_text(table("id,label", "{0},0"))
    assert labelled(FolderDataModule(tmp_path).splits) == LABELS
    (tmp_path / folder / "003.png").unlink()  # and the test picture of that name is no stand-in
    with pytest.raises(InputError, match="'3' on line 5"):
        FolderDataModule(tmp_path).read()


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": table(), "test.csv": table("file,class")},
        {"train/metadata.csv": table(), "test/metadata.csv": table()},
        {"labels.csv": table(row="train\\{0}.png,{1}") + table("", "test/{0}.png,{1}")},
        {"all.csv": table("id,y,split", "{0},{1},train") + table("", "{0},{1},Test")},
    ],
)
def test_given_splits_are_kept(tmp_path, files):
    draw(tmp_path / "train")
    draw(tmp_path / "test", shade=50)
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    splits = FolderDataModule(tmp_path).splits
    assert labelled(splits, "train", "val") == LABELS
    assert labelled(splits, "test") == {50 + number: label for number, label in LABELS.items()}


def test_a_name_that_fits_two_pictures_is_refused(flat, tmp_path):
    draw(tmp_path, [3], name="{}.jpg")
    with pytest.raises(InputError, match=r"Line 5 .* could be .*3\.jpg, .*3\.png"):
        flat(table("id,label", "{0},{1}"))


def test_one_of_two_files_has_to_be_chosen(flat, tmp_path):
    (tmp_path / "answers.csv").write_text(table("path,label,runner_up_score", "{0}.png,0,0.1"))
    assert labelled(flat(table())) == LABELS
    (tmp_path / "old.csv").write_text(table(row="{0}.png,x{1}"))
    with pytest.raises(InputError, match=r"Both .* data\.label_file"):
        flat(table())
    assert flat(table(), label_file="old.csv").class_names == ["x0", "x1"]


def test_class_folders_win_over_a_file_that_was_not_asked_for(tmp_path, caplog):
    draw(tmp_path / "part_1", range(4))
    draw(tmp_path / "part_2", range(4, 8))
    (tmp_path / "notes.csv").write_bytes(b"\xff")
    (tmp_path / "metadata.csv").write_text(table())
    assert FolderDataModule(tmp_path).splits.class_names == ["part_1", "part_2"]
    assert "data.label_file=metadata.csv" in caplog.text
    assert labelled(FolderDataModule(tmp_path, label_file="metadata.csv").splits) == LABELS
