import logging
import unicodedata
from itertools import permutations

import numpy as np
import pytest
import shapely

from input_pipeline.classes import DOTA_CLASSES, DOTA_V2_CLASSES, ordered_classes
from input_pipeline.polygons import boxes_to_polygons
from input_pipeline.rasters import open_scene
from input_pipeline.readers import (
    ReadOptions,
    read_dataset,
    read_detection,
    read_grounding,
    require_usable,
    text,
)
from input_pipeline.readers.split_names import own_split, split_named
from rs_core.errors import UserError
from tests.data.labelled_folders import (
    SHIP,
    SHIP_BOX,
    assert_boxes,
    dota,
    fatal,
    image,
    names,
    only,
    write,
)


def read_rows(root, rows, **options):
    dota(root, rows=rows)
    return read_detection(root, ReadOptions(**options))


@pytest.mark.parametrize(
    ("header", "gsd"),
    [
        ("", None),
        ("imagesource:GoogleEarth\ngsd:0.25\n", 0.25),
        ("acquisition dates:2016-01-02\nimagesource:GF\ngsd:null\n", None),
    ],
)
def test_headers_hide_no_object(tmp_path, header, gsd):
    record = only(read_rows(tmp_path, f"{header}{SHIP} 0\n{SHIP} 0\n"))
    assert (len(record.classes), record.gsd) == (2, gsd)


@pytest.mark.parametrize(
    "rows",
    [
        SHIP,
        f"\ufeff{SHIP}\r\n",
        f"\n\n  {SHIP}  \r\r",
        SHIP.replace(" ", "\t"),
        SHIP.replace(" ", ","),
        SHIP.replace(" ", ", ") + ", 0,",
        "1e1 10.0 50 10 50 30 10 30 ship 0",
    ],
)
def test_one_ship_however_it_is_saved(tmp_path, rows):
    dataset = read_rows(tmp_path, rows)
    assert_boxes(only(dataset), [SHIP_BOX])
    assert (only(dataset).classes, only(dataset).difficult.tolist()) == (("ship",), [False])
    assert not dataset.problems


@pytest.mark.parametrize(
    "row",
    [
        "10 10 50 10 50 30 10 ship",
        "10 10 50 10 50 30 10 ship 0",
        "10 10 50 10 50 30 10 30",
        "0 10 10 50 10 50 30 10 30",
        "10,5 10,5 50,5 10,5 50,5 30,5 10,5 30,5 ship",
        f"{SHIP} 0.93",
        f"{SHIP}{'p' * 300}",
        f"{SHIP}\0",
        "not a row",
        f"{SHIP} 0 checked",
    ],
)
def test_a_bad_row_is_fatal_with_file_and_line(tmp_path, row):
    dataset = read_rows(tmp_path, f"{SHIP}\n\n{row}\n{SHIP}")
    assert len(only(dataset).classes) == 2
    with pytest.raises(UserError, match=r"a\.txt, line 3"):
        require_usable(dataset)


@pytest.mark.parametrize(
    ("end", "name", "difficult"),
    [("Fishing Boat 1", "Fishing Boat", True), ("Boeing 737", "Boeing 737", False),
     ("type 1 0", "type 1", False), ("7 2", "7", True), ("货船", "货船", False)],
)  # fmt: skip
def test_class_names_may_hold_spaces_and_numbers(tmp_path, end, name, difficult):
    record = only(read_rows(tmp_path, SHIP.replace("ship", end)))
    assert (record.classes, record.difficult.tolist()) == ((name,), [difficult])


def test_stating_the_format_settles_a_row_of_numbers(tmp_path):
    assert only(read_rows(tmp_path, SHIP.replace("ship", "3"), format="dota")).classes == ("3",)


def test_corners_in_any_order_make_the_same_outline(tmp_path):
    orders = permutations(["90 80", "122 104", "110 120", "78 96"])
    record = only(read_rows(tmp_path, "\n".join(" ".join(order) + " ship" for order in orders)))
    assert_boxes(record, [[100, 100, 40, 20, 0.6435]] * 24, atol=1e-4)
    np.testing.assert_allclose(shapely.area(shapely.polygons(record.polygons)), 800)


def test_outlines_are_kept_as_drawn_even_past_the_edge(tmp_path):
    record = only(read_rows(tmp_path, "0 0 40 0 30 10 10 10 ship\n-6 5 9 5 9 9 -6 9 ship"))
    assert shapely.area(shapely.polygons(record.polygons)).tolist() == [300, 60]


def test_random_rows_come_back_exactly(tmp_path):
    polygons = boxes_to_polygons(np.random.default_rng(0).uniform(1, 90, (200, 5)))
    rows = (f"{' '.join(map(str, p.ravel()))} c{i % 7} {i % 2}" for i, p in enumerate(polygons))
    record = only(read_rows(tmp_path, "\n".join(rows)))
    np.testing.assert_array_equal(record.polygons, polygons)
    assert record.classes == tuple(f"c{i % 7}" for i in range(200))
    assert record.difficult.tolist() == [False, True] * 100


def test_boxes_with_no_area_are_reported_and_skipped(tmp_path, caplog):
    flat = "5 5 5 5 5 5 5 5 ship\n0 0 .1 .3 .2 .6 .3 .9 ship\nnan 1 2 1 2 2 1 2 ship"
    dataset = read_rows(tmp_path, f"{SHIP}\n{flat}")
    assert_boxes(only(dataset), [SHIP_BOX])
    assert [problem.line for problem in dataset.problems] == [2, 3, 4]
    with caplog.at_level(logging.WARNING):
        require_usable(dataset)
    assert "line 4" in caplog.text


def test_images_of_any_name_and_kind_pair_and_load(tmp_path):
    files = {"a.jpg": "RGB", "b.TIF": "L", "port__2024.v2.png": "P", "港口 1.png": "RGBA"}
    paths = [image(tmp_path / "x/y" / name, mode=mode) for name, mode in files.items()]
    paths.append(image(tmp_path / "fake.png", format="JPEG"))
    for path in paths:
        write(tmp_path / "labelTxt" / f"{path.stem}.TXT", SHIP)
    records = read_detection(tmp_path).splits["train"]
    assert {r.name: r.image for r in records} == {path.stem: path for path in paths}
    for record in records:
        with open_scene(record.image) as scene:
            assert scene.read()[0].shape == (100, 200, 3)


def test_accents_pair_as_macos_spells_them(tmp_path):
    image(tmp_path / unicodedata.normalize("NFD", "café.png"))
    write(tmp_path / "café.txt", SHIP)
    assert only(read_detection(tmp_path)).image


def test_clutter_and_link_loops_do_no_harm(tmp_path):
    dota(tmp_path)
    for name in (".DS_Store", "labelTxt/._a.txt", "images/._a.png", "images/Thumbs.db",
                 "__MACOSX/labelTxt/a.txt", "labelTxt/classes.txt", "README.txt",
                 "images/a.png.aux.xml"):  # fmt: skip
        write(tmp_path / name, b"\0\5<PAMDataset>\xff")
    write(tmp_path / "found/Task1_ship.txt", "000001 0.9 10 10 50 10 50 30 10 30")
    (tmp_path / "images/loop").symlink_to(tmp_path)
    dataset = read_dataset(tmp_path)
    assert (names(dataset), dataset.problems) == ({"train": ["a"]}, [])


def test_unpaired_files_are_reported_and_never_background(tmp_path):
    dota(tmp_path, "empty", "")
    write(tmp_path / "labelTxt/lost.txt", SHIP)
    bare = image(tmp_path / "images/bare.png")
    dataset = read_detection(tmp_path)
    found = [(r.name, r.image is None, len(r.classes)) for r in dataset.splits["train"]]
    assert found == [("empty", False, 0), ("lost", True, 1)]
    assert dataset.unlabelled == (bare,)
    assert [problem.fatal for problem in dataset.problems] == [False, False]


def test_a_class_outside_the_list_is_reported_with_the_nearest(tmp_path):
    rows = "\n".join(SHIP.replace("ship", name) for name in ("ship", "shp", "Storage Tank"))
    dataset = read_rows(tmp_path, rows, classes=("storage-tank", "ship", "plane"))
    assert only(dataset).classes == ("ship", "storage-tank")
    assert dataset.class_names == ("storage-tank", "ship", "plane")
    [problem] = dataset.problems
    assert problem.line == 2 and "'shp'" in problem.message and "'ship'" in problem.message


def test_two_spellings_of_a_class_are_pointed_out(tmp_path):
    [problem] = read_rows(tmp_path, f"{SHIP}\n{SHIP}\n{SHIP.upper()}").problems
    assert problem.line == 3 and "'SHIP'" in problem.message


def test_the_order_of_classes():
    assert (len(DOTA_CLASSES), len(DOTA_V2_CLASSES)) == (15, 18)
    assert ordered_classes(sorted(DOTA_V2_CLASSES)) == DOTA_V2_CLASSES
    assert ordered_classes(["plane", "car", "plane"]) == ("car", "plane")


@pytest.fixture
def download(tmp_path):
    for split, name in (("train", "P0"), ("val", "P1")):
        image(tmp_path / split / "images/part1/images" / f"{name}.png")
        for folder, label in {
            "labelTxt-v1.0/labelTxt": "ship",
            f"labelTxt-v1.0/{split.title()}_Task2_gt/{split}set_reclabelTxt": "upright",
            f"labelTxt-v1.5/DOTA-v1.5_{split}": "container-crane",
            f"labelTxt-v1.5/DOTA-v1.5_{split}_hbb": "upright",
            f"labelTxt-v2.0/DOTA-v2.0_{split}": "helipad",
            f"labelTxt-v2.0/DOTA-v2.0_{split}_hbb": "upright",
        }.items():
            write(tmp_path / split / folder / f"{name}.txt", SHIP.replace("ship", label))
    image(tmp_path / "test/images/P2.png")
    write(tmp_path / "test/test_info.json", '{"images": [{"file_name": "P2.png", "id": 1}]}')
    return tmp_path


@pytest.mark.parametrize(
    ("version", "name"), [(1, "ship"), (1.5, "container-crane"), (2, "helipad")]
)
def test_dota_as_downloaded(download, version, name):
    dataset = read_detection(download, ReadOptions(dota_version=version))
    assert names(dataset) == {"train": ["P0"], "val": ["P1"]}
    assert (dataset.class_names, dataset.problems) == ((name,), [])


def test_versions_are_never_mixed(download):
    with pytest.raises(UserError, match=r"v1\.0 and v1\.5 and v2\.0.*data\.dota_version"):
        read_detection(download)


def test_one_stem_in_two_splits_pairs_within_each(tmp_path):
    for split in ("train", "validation"):
        image(tmp_path / "images" / split / "1.png")
        image(tmp_path / "masks" / split / "1.png")
        write(tmp_path / "annfiles" / split / "1.txt", SHIP)
    dataset = read_detection(tmp_path)
    assert only(dataset).image == tmp_path / "images/train/1.png"
    assert only(dataset, "val").image == tmp_path / "images/validation/1.png"


def test_two_images_or_two_label_files_for_one_name(tmp_path):
    dota(tmp_path)
    other = image(tmp_path / "images2/a.png")
    assert "data.images" in fatal(read_detection(tmp_path)).message
    options = ReadOptions(images="images2")
    assert only(read_detection(tmp_path, options)).image == other
    write(tmp_path / "old/a.txt", f"{SHIP}\n{SHIP}")
    assert "differently" in fatal(read_detection(tmp_path, options)).message


def test_a_label_file_as_the_root_and_an_image_named_like_a_split(tmp_path):
    label = dota(tmp_path, "test", "")
    dota(tmp_path, "b")
    assert names(read_detection(tmp_path)) == {"train": ["b", "test"]}
    assert only(read_detection(label)).image == tmp_path / "images/test.png"


@pytest.mark.parametrize(
    ("name", "split"),
    [("Valid", "val"), ("instances_val2017", "val"), ("JPEGImages-trainval", "trainval"),
     ("unc_testA", "testA"), ("train_split", "train"), ("interval", None), ("latest", None)],
)  # fmt: skip
def test_split_names(name, split):
    assert split_named(name) == split
    assert own_split("validation_inshore") == "val_inshore"


def test_limits_and_encodings_are_explained(tmp_path):
    for content, cause in [
        (f"{SHIP}\n" * 200_001, "200,000 objects"),
        (f"{SHIP}\n{'1' * 1_100_000}", "1,000,000 characters"),
        (SHIP.encode("utf-16"), "UTF-8"),
    ]:
        assert cause in fatal(read_rows(tmp_path, content)).message
    with dota(tmp_path).open("ab") as file:
        file.truncate(33_000_000)
    assert "32 MB" in fatal(read_detection(tmp_path)).message


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train.csv", "image,phrase,box\n" + "a.png,,\n" * 4),
        ("coco.json", '{"annotations": [' + '{"image_id": 1},' * 4),
        ("map.geojson", '{"features": [' + '{"geometry": null},' * 4),
    ],
)
def test_too_many_objects_are_refused_before_any_is_parsed(tmp_path, monkeypatch, name, content):
    monkeypatch.setattr(text, "MANY_IMAGES", text.Limit(megabytes=1, objects=3))
    write(tmp_path / name, content)
    assert "limit of 3 objects" in fatal(read_dataset(tmp_path)).message


def test_wrong_folders_are_explained(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        read_dataset(tmp_path / "nowhere")
    write(tmp_path / "part1.zip", "")
    with pytest.raises(UserError, match=r"Unpack part1\.zip"):
        read_dataset(tmp_path)
    dota(tmp_path)
    with pytest.raises(UserError, match="It holds dota"):
        read_grounding(tmp_path)
    write(tmp_path / "a.xml", "<annotation></annotation>")
    with pytest.raises(UserError, match=r"data\.format=dota or voc"):
        read_dataset(tmp_path)
    with pytest.raises(UserError, match="come as dota"):
        read_dataset(tmp_path, ReadOptions(format="kitti"))
    assert read_dataset(tmp_path, ReadOptions(format="voc")).format == "voc"
