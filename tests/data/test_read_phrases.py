import json

import numpy as np
import pytest

from input_pipeline.readers import ReadOptions, read_dataset, read_grounding
from input_pipeline.records import Phrase
from rs_core.errors import UserError
from tests.core.torch_files import Tensor, save_legacy
from tests.data.labelled_folders import fatal, image, only, write

TEXT = "the ship, north of the pier"
ROW = {"image": "images/a.png", "phrase": TEXT, "box": [10, 20, 50, 30]}


@pytest.fixture
def expected(tmp_path):
    return Phrase(image(tmp_path / "images/a.png"), TEXT, (10, 20, 50, 30))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("valid.jsonl", json.dumps(ROW)),
        ("val.jsonl", f"\ufeff\r\n{json.dumps(ROW | {'image': 'C:\\data\\a.png'})}\r\n"),
        ("val.csv", f'image,phrase,box\nimages/a.png,"{TEXT}","[10, 20, 50, 30]"\n'),
        ("val.csv", f"Ships\n\nImage;Phrase;X1;Y1;X2;Y2;\r\na;{TEXT};10;20;50;30;\r\n;;;;;;"),
        ("val.csv", f"image;phrase;x1;y1;x2;y2\na;{TEXT};10,0;20,00;50;30"),
        ("val.tsv", f"box\timage\tphrase\n10 20 50 30\ta.png\t {TEXT}"),
        ("all.jsonl", json.dumps(ROW | {"split": "validation"})),
    ],
)
def test_tables(tmp_path, expected, name, content):
    path = write(tmp_path / name, content)
    for root in (tmp_path, path):
        dataset = read_dataset(root)
        assert (dataset.splits, dataset.problems) == ({"val": [expected]}, [])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (json.dumps(ROW | {"phrase": " "}), "empty"),
        (json.dumps(ROW | {"phrase": "ship " * 201}), "1,000 characters"),
        (json.dumps(ROW | {"box": [1, 2, 3]}), "four numbers"),
        (json.dumps(ROW | {"box": [10, 20, 40, 10]}), "data.box_format=xywh"),
        (json.dumps(ROW | {"image": None}), "file name"),
        (json.dumps({"image": "a.png", "text": "x"}), "no `phrase`"),
        (json.dumps(ROW)[:-1], "not valid JSON"),
        ("[" * 200_000, "not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_rows(tmp_path, expected, row, cause):
    write(tmp_path / "train.jsonl", f"{json.dumps(ROW)}\n{row}")
    dataset = read_grounding(tmp_path)
    assert only(dataset) == expected
    assert fatal(dataset).line == 2 and cause in fatal(dataset).message


@pytest.mark.parametrize("row", [f"a.png,{TEXT},10,20,50,30", 'a.png,"open,10,20,50,30'])
def test_csv_quoting_faults(tmp_path, row):
    path = write(tmp_path / "train.csv", f"image,phrase,x1,y1,x2,y2\n{row}\n")
    assert fatal(read_grounding(path)).line == 2


def test_tables_with_nothing_to_read_are_explained(tmp_path):
    for content, cause in [
        ("", "is empty"),
        ("a,b", "lacks the fields"),
        ("image,phrase", "holds no"),
    ]:
        write(tmp_path / "train.csv", content)
        with pytest.raises(UserError, match=cause):
            read_grounding(tmp_path)


def test_missing_images_and_empty_boxes_are_set_aside(tmp_path, expected):
    (tmp_path / "other").mkdir()
    rows = [ROW, ROW | {"image": "other/a.png"}, ROW | {"box": [5, 5, 5, 9]}]
    write(tmp_path / "train.jsonl", "\n".join(map(json.dumps, rows)))
    write(tmp_path / "predicted.jsonl", json.dumps(ROW))
    dataset = read_grounding(tmp_path)
    assert only(dataset) == expected and len(dataset.without_image["train"]) == 1
    assert sorted((p.line, p.fatal) for p in dataset.problems) == [(2, False), (3, False)]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("sarvg", ("a.png", [10, 20, 40, 10], TEXT)),
        ("rsvg", ("a.png", Tensor(np.float32([10, 20, 40, 10])), TEXT)),
        ("gref_umd", ("a.png", "1.pth", [10, 20, 40, 10], TEXT, [])),
        ("referit", ("a.png", "1.pth", (10, 20, 50, 30), TEXT, [])),
        ("flickr", ["a.png", np.array([10, 20, 50, 30]), TEXT]),
    ],
)
def test_transvg_sets_differ_in_their_boxes(tmp_path, expected, name, row):
    for split in ("train", "testA"):
        save_legacy([row], tmp_path / name / f"{name}_{split}.pth")
    write(tmp_path / name / "corpus.pth", "not read")
    dataset = read_dataset(tmp_path)
    assert (dataset.splits, dataset.problems) == ({"train": [expected], "testA": [expected]}, [])


def test_doubts_about_transvg_sets_name_their_settings(tmp_path, expected):
    for name in ("mine", "unc"):
        save_legacy([("a.png", [10, 20, 40, 10], TEXT)], tmp_path / name / f"{name}_train.pth")
    with pytest.raises(UserError, match=r"mine and unc.*data\.phrase_set"):
        read_grounding(tmp_path)
    assert (
        "data.box_format" in fatal(read_grounding(tmp_path, ReadOptions(phrase_set="mine"))).message
    )
    options = ReadOptions(phrase_set="mine", box_format="xywh")
    assert only(read_grounding(tmp_path, options)) == expected
