import pytest

from input_pipeline.readers import ReadOptions, read_dataset, read_detection
from tests.data.labelled_folders import SHIP_BOX, assert_boxes, fatal, image, names, only, write


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


def annotation(*objects):
    return "\n".join(["<annotation>", *(tags(object=item) for item in objects), "</annotation>"])


UPRIGHT = tags(bndbox=tags(xmin=10, ymin=10, xmax=50, ymax=30))
SSDD = tags(rotated_bndbox=tags(x1=10, y1=10, x2=50, y2=10, x3=50, y3=30, x4=10, y4=30))
DIOR = tags(
    robndbox=tags(x_left_top=10, y_left_top=10, x_right_top=50, y_right_top=10)
    + tags(x_right_bottom=50, y_right_bottom=30, x_left_bottom=10, y_left_bottom=30)
)
NAME = tags(name="ship")


@pytest.mark.parametrize("box", [SSDD, DIOR, UPRIGHT])
def test_corner_formats(tmp_path, box):
    write(tmp_path / "a.xml", annotation(NAME + tags(difficult=1) + box))
    record = only(read_detection(tmp_path))
    assert_boxes(record, [SHIP_BOX])
    assert (record.classes, record.difficult.tolist()) == (("ship",), [True])


def test_rolabelimg_turns_clockwise_and_may_mix_in_upright_boxes(tmp_path):
    turned = tags(robndbox=tags(cx=100, cy=100, w=40, h=20, angle=0.6435011))
    write(tmp_path / "a.xml", annotation(NAME + turned, NAME + UPRIGHT))
    corners = only(read_detection(tmp_path)).polygons.round(3).tolist()
    assert corners[0] == [[90, 80], [122, 104], [110, 120], [78, 96]]
    assert corners[1] == [[10, 10], [50, 10], [50, 30], [10, 30]]


def test_hrsc(tmp_path):
    ship = tags(Class_ID=100000013, mbox_cx=30, mbox_cy=20, mbox_w=40, mbox_h=20, mbox_ang=-0.5)
    write(tmp_path / "a.xml", tags(HRSC_Image=tags(HRSC_Objects=tags(HRSC_Object=ship))))
    assert_boxes(only(read_detection(tmp_path)), [[30, 20, 40, 20, -0.5]])
    assert read_detection(tmp_path).class_names == ("ship",)
    assert read_detection(tmp_path, ReadOptions(fine_classes=True)).class_names == ("100000013",)


def test_lists_give_the_splits(tmp_path):
    for name in "abcd":
        image(tmp_path / f"JPEGImages/{name}.jpg")
        write(tmp_path / f"Annotations/{name}.xml", annotation(NAME + SSDD))
    write(tmp_path / "Annotations_test/b.xml", annotation(NAME + SSDD))
    lists = {"train": "a\r\nlost\r\n", "test": "b\nc.jpg", "test_inshore": "c", "ship_val": "a -1"}
    for split, rows in lists.items():
        write(tmp_path / f"ImageSets/Main/{split}.txt", rows)
    dataset = read_detection(tmp_path)
    expected = {"train": ["a"], "test": ["b", "c"], "test_inshore": ["c"], "unlisted": ["d"]}
    assert names(dataset) == expected
    assert [(p.line, p.fatal) for p in dataset.problems] == [(2, False), (None, False)]


def test_diors_upright_copies_are_passed_over(tmp_path):
    write(tmp_path / "Horizontal Bounding Boxes/a.xml", annotation(tags(name="no") + UPRIGHT))
    write(tmp_path / "Oriented Bounding Boxes/a.xml", annotation(NAME + DIOR))
    assert only(read_detection(tmp_path)).classes == ("ship",)


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (NAME + SSDD.replace(">50<", ">5O<"), "<x2> must be a number"),
        (NAME + SSDD.replace("y4", "y5"), "<y4>"),
        (NAME, "no <rotated_bndbox>"),
        (SSDD, "no class"),
        (NAME + tags(robndbox=tags(cx=1, cy=1, w=4, h=2, angle=45)), "radians"),
        ("<name>ship</nam>", "mismatched tag"),
    ],
)
def test_faults_are_placed_by_line(tmp_path, broken, cause):
    write(tmp_path / "a.xml", annotation(f"{NAME}{SSDD}<!-- <object> -->", broken))
    problem = fatal(read_detection(tmp_path))
    assert problem.line == 3 and cause in problem.message


def test_utf16_and_an_empty_neighbour(tmp_path):
    write(tmp_path / "a.xml", annotation(NAME + SSDD).encode("utf-16"))
    write(tmp_path / "b.xml", "")
    dataset = read_detection(tmp_path)
    assert_boxes(only(dataset), [SHIP_BOX])
    assert fatal(dataset).file.endswith("b.xml")


@pytest.mark.parametrize("entity", ['"ship"', 'SYSTEM "secret.dat"'])
def test_entities_are_not_expanded(tmp_path, entity):
    write(tmp_path / "secret.dat", "ship")
    declaration = f"<!DOCTYPE annotation [<!ENTITY x {entity}>]>"
    write(tmp_path / "a.xml", declaration + annotation(tags(name="&x;") + SSDD))
    dataset = read_detection(tmp_path)
    assert "entity" in fatal(dataset).message and not dataset.class_names


def test_dior_rsvg_numbers_objects_through_the_sorted_files(tmp_path):
    for name, texts in {"00002": ["third"], "00001": ["first", "second"]}.items():
        image(tmp_path / f"JPEGImages/{name}.jpg")
        objects = (NAME + UPRIGHT + tags(description=text) for text in texts)
        write(tmp_path / f"Annotations/{name}.xml", annotation(*objects))
    write(tmp_path / "train.txt", "0\n2\n")
    write(tmp_path / "val.txt", "1\n")
    dataset = read_dataset(tmp_path)
    found = {k: [(p.image.stem, p.text) for p in v] for k, v in dataset.splits.items()}
    assert found == {
        "train": [("00001", "first"), ("00002", "third")],
        "val": [("00001", "second")],
    }
    assert only(dataset, "val").box == (10, 10, 50, 30)
    write(tmp_path / "val.txt", "1\n3\n")
    assert fatal(read_dataset(tmp_path)).line == 2
