import json

import pytest

from input_pipeline.readers import read_dataset
from rs_core.errors import UserError
from tests.data.labelled_folders import SHIP_BOX, assert_boxes, fatal, image, names, only, write

ROW = "1 .05 .1 .25 .1 .25 .3 .05 .3"  # of a 200 x 100 image
YAML = "train: images/train\nval: images/val\ntest:\nnames:\n  0: no\n  1: ship\n"


def yolo(root, rows=ROW, description=YAML):
    for split in ("train", "val"):
        image(root / f"images/{split}/a.jpg")
        write(root / f"labels/{split}/a.txt", rows)
    return write(root / "data.yaml", description)


@pytest.mark.parametrize("rows", [ROW, "1 .15 .2 .2 .2", f"{ROW} .05 .2"])
def test_yolo_rows_become_pixels(tmp_path, rows):
    dataset = read_dataset(yolo(tmp_path, rows))
    assert_boxes(only(dataset, "val"), [SHIP_BOX])
    assert (dataset.class_names, only(dataset).classes) == (("no", "ship"), ("ship",))


def test_no_file_is_background_unless_the_whole_split_has_none(tmp_path):
    yolo(tmp_path, description="path: /elsewhere\n" + YAML.replace("test:", "test: images/test"))
    image(tmp_path / "images/train/sea.jpg")
    hidden = image(tmp_path / "images/test/hidden.jpg")
    write(tmp_path / "labels/val/lost.txt", ROW)
    dataset = read_dataset(tmp_path)
    assert names(dataset) == {"train": ["a", "sea"], "val": ["a", "lost"]}
    assert dataset.unlabelled == (hidden,)
    lost = dataset.splits["val"][1]
    assert (lost.image, lost.classes, lost.skipped) == (None, (), ("ship",))


def test_roboflows_layout_and_a_list_of_images(tmp_path):
    for split, name in (("train", "a"), ("valid", "b"), ("valid", "c")):
        image(tmp_path / f"{split}/images/{name}.jpg")
        write(tmp_path / f"{split}/labels/{name}.txt", ROW)
    write(tmp_path / "val.txt", "./valid/images/b.jpg\n")
    write(tmp_path / "data.yaml", "train: ../train/images\nval: val.txt\nnames: ['x', 'ship']")
    assert names(read_dataset(tmp_path)) == {"train": ["a"], "val": ["b"]}


def test_yolo_with_no_yaml_takes_its_names_from_classes_txt(tmp_path):
    yolo(tmp_path).unlink()
    assert only(read_dataset(tmp_path)).classes == ("1",)
    write(tmp_path / "labels/train/classes.txt", "plane\nship\n")
    assert only(read_dataset(tmp_path), "val").classes == ("ship",)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2" + ROW[1:], "class 2"),
        (ROW + " .9", "not 9"),
        ("1 10 10 50 10 50 30 10 30", "fractions"),
    ],
)
def test_bad_yolo_rows(tmp_path, row, cause):
    yolo(tmp_path)
    write(tmp_path / "labels/val/a.txt", f"{ROW}\n{row}")
    problem = fatal(read_dataset(tmp_path))
    assert problem.line == 2 and cause in problem.message


def test_bad_yamls(tmp_path):
    assert fatal(read_dataset(yolo(tmp_path, description=YAML + " x: ["))).line == 7
    assert (
        "does not exist"
        in fatal(read_dataset(yolo(tmp_path, ROW, YAML.replace("/val", "/v")))).message
    )
    write(tmp_path / "other.yml", YAML)
    with pytest.raises(UserError, match="Give one"):
        read_dataset(tmp_path)


def coco(root, *annotations):
    for name in ("a", "sea"):
        image(root / f"val2017/{name}.jpg")
    content = {
        "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "sea.jpg"}],
        "annotations": [{"image_id": 7, "category_id": 3} | extra for extra in annotations],
        "categories": [{"id": 3, "name": "ship"}],
    }
    return write(root / "annotations/instances_val2017.json", json.dumps(content))


def test_coco_prefers_outlines_to_upright_boxes(tmp_path):
    box = {"bbox": [10, 10, 40, 20]}
    outline = {"segmentation": [[90, 80, 122, 104, 100, 100], [110, 120, 78, 96, 100, 101]]}
    crowd = {"segmentation": {"counts": [1]}, "iscrowd": 1}
    path = coco(tmp_path, box | outline, box | {"segmentation": []}, box | crowd)
    for root in (tmp_path, path):
        record, sea = read_dataset(root).splits["val"]
        assert_boxes(record, [[100, 100, 40, 20, 0.6435], SHIP_BOX, SHIP_BOX], atol=1e-4)
        assert record.difficult.tolist() == [False, False, True]
        assert (sea.image.name, sea.classes) == ("sea.jpg", ())


@pytest.mark.parametrize(
    "extra", [{"bbox": [1, 2, 3, 4, 0.5]}, {"category_id": 9}, {"segmentation": [[1, 2, "x"]]}]
)
def test_bad_coco_annotations_are_numbered(tmp_path, extra):
    good = {"bbox": [10, 10, 40, 20]}
    assert fatal(read_dataset(coco(tmp_path, good, good | extra))).message[:12] == "annotation 2"
