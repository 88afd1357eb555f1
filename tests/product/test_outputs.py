import csv
import json
import shutil
import subprocess
import zipfile
from dataclasses import replace

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from PIL import Image

from input_pipeline.classes import DOTA_CLASSES
from input_pipeline.polygons import polygons_to_boxes
from input_pipeline.rasters import open_scene
from input_pipeline.readers import read_detection, read_grounding
from rs_core.errors import UserError
from rs_jax import outputs
from rs_jax.pictures import class_colour, draw_phrases, draw_polygons
from rs_jax.results import Detections, Groundings, Source
from tests.data.raster_files import UTM, control_points, write_raster

BOXES = [(120, 210, 40, 20, 0), (300, 100, 60, 12, 0.5)]
ENDINGS = [".json", ".csv", ".geojson", ".gpkg", ".png", ".jpg", ".zip", ".txt"]


def source_of(image):
    with open_scene(image) as scene:
        return Source.of(scene)


def scene_at(path, profile=UTM):
    return source_of(write_raster(path, np.zeros((400, 400), np.uint8), **profile))


def detections(source, names=("ship", "storage tank"), boxes=BOXES):
    return Detections(source, boxes, [0.9, 0.4][: len(boxes)], range(len(boxes)), names)


def csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def zipped(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


@pytest.fixture
def found(tmp_path):
    return detections(scene_at(tmp_path / "images/port.tif"))


@pytest.fixture
def meant(found):
    return Groundings(found.source, ['the "left", 大 ship'], [(100, 200, 140, 220)])


def test_above_keeps_the_threshold_itself(found):
    assert (len(found.above(0.4)), found.above(0.5).names, len(found.above(1))) == (2, ["ship"], 0)


def test_json_and_csv_hold_the_same_objects(found, tmp_path):
    found.save(tmp_path / "a.json")
    found.save(str(tmp_path / "a.CSV"))
    [image] = json.loads((tmp_path / "a.json").read_text())["images"]
    assert [image] == outputs.as_json([found])["images"]
    assert image["detections"][0]["polygon"] == [[100, 200], [140, 200], [140, 220], [100, 220]]
    for entry, row, box in zip(
        image["detections"], csv_rows(tmp_path / "a.CSV"), BOXES, strict=True
    ):
        assert entry["box"] == [float(row[k]) for k in ("cx", "cy", "w", "h", "angle")] == [*box]
        assert (row["image"], row["class"], float(row["score"])) == (
            "port",
            entry["class"],
            entry["score"],
        )


def test_geojson_is_in_longitude_and_latitude_with_ground_measures(found, tmp_path):
    found.save(tmp_path / "a.geojson")
    first, second = json.loads((tmp_path / "a.geojson").read_text())["features"]
    ring = shapely.geometry.shape(first["geometry"]).exterior
    assert ring.is_ccw
    assert ring.coords[0] == pytest.approx((15.0006037, 42.0011148), abs=1e-7)
    measures = [
        f["properties"][k] for f in (first, second) for k in ("length_m", "width_m", "bearing")
    ]
    assert measures == pytest.approx([20, 10, 90, 30, 6, 90 + np.degrees(0.5)], abs=0.02)


def test_the_long_axis_is_the_one_that_is_longer_on_the_ground(tmp_path):
    at_60_north = {"crs": "EPSG:4326", "transform": Affine(1e-5, 0, 10, 0, -1e-5, 60)}
    result = detections(scene_at(tmp_path / "a.tif", at_60_north), boxes=[(50, 50, 30, 20, 0)])
    [entry] = outputs.as_json([result])["images"][0]["detections"]
    measures = entry["length_m"], entry["width_m"], entry["bearing"]
    assert measures == pytest.approx((20 * 1.11412, 30 * 0.558, 0), abs=0.01)


def test_a_ship_on_the_antimeridian_stays_small(tmp_path):
    profile = {"crs": "EPSG:3832", "transform": Affine(1, 0, 3339584.7 - 120, 0, -1, 0)}
    detections(scene_at(tmp_path / "a.tif", profile)).save(tmp_path / "a.geojson")
    feature = json.loads((tmp_path / "a.geojson").read_text())["features"][0]
    assert np.ptp(feature["geometry"]["coordinates"][0], axis=0).max() < 0.001
    assert feature["properties"]["length_m"] == pytest.approx(40, abs=0.01)


def test_a_geopackage_keeps_each_scenes_own_system(found, tmp_path):
    other = detections(scene_at(tmp_path / "b.tif", UTM | {"crs": "EPSG:32617"}))
    outputs.save([found, other, found], path := tmp_path / "a.gpkg")
    layers = [pyogrio.read_info(path, layer=name) for name, _ in pyogrio.list_layers(path)]
    assert [(x["crs"], x["features"]) for x in layers] == [("EPSG:32633", 4), ("EPSG:32617", 2)]
    shapes = shapely.from_wkb(pyogrio.raw.read(path, layer="detections")[2])
    assert shapes[0].bounds == (500050, 4649890, 500070, 4649900)


@pytest.mark.parametrize("name", ["labels.geojson", "labels.gpkg", "labelTxt.txt"])
@pytest.mark.parametrize("second_profile", [UTM, control_points()])
def test_detections_are_labels_for_the_next_model(found, tmp_path, name, second_profile):
    first = detections(scene_at(found.source.path, second_profile))
    second = detections(
        scene_at(tmp_path / "images/港口 1.v2.tif", second_profile), boxes=BOXES[:1]
    )
    outputs.save([first, second], tmp_path / name)
    records = {record.name: record for record in read_detection(tmp_path).splits["train"]}
    assert records["port"].classes == ("ship", "storage tank")
    np.testing.assert_allclose(polygons_to_boxes(records["port"].polygons), BOXES, atol=0.02)
    assert records["港口 1.v2"].image == second.source.path
    assert records["港口 1.v2"].classes == ("ship",)


def test_groundings_are_labels_for_the_next_model(meant, tmp_path):
    meant.save(tmp_path / "train.csv")
    [phrase] = read_grounding(tmp_path).splits["train"]
    assert (phrase.image, phrase.text) == (meant.source.path, meant.phrases[0])
    assert phrase.box == (100, 200, 140, 220)


def test_groundings_on_a_map(meant, tmp_path):
    for name in ("a.geojson", "a.gpkg"):
        meant.save(tmp_path / name)
        meta, _, _, columns = pyogrio.raw.read(tmp_path / name)
        row = {name: column[0] for name, column in zip(meta["fields"], columns, strict=True)}
        assert (row["phrase"], row["bearing"]) == (meant.phrases[0], 90)
    assert outputs.as_json([meant])["images"][0]["groundings"][0]["score"] is None


@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg"])
def test_with_no_georeferencing_map_output_says_so(found, tmp_path, name):
    with pytest.raises(UserError, match=r"plain\.tif has no georeferencing"):
        outputs.save([found, detections(scene_at(tmp_path / "plain.tif", {}))], tmp_path / name)
    assert not (tmp_path / name).exists()


def test_empty_results_give_valid_files(found, tmp_path):
    for ending in ENDINGS:
        found.above(1).save(tmp_path / f"a{ending}")
    assert json.loads((tmp_path / "a.json").read_text())["images"][0]["detections"] == []
    assert (tmp_path / "a.csv").read_text().startswith("image,class,score,")
    assert (csv_rows(tmp_path / "a.csv"), (tmp_path / "a.txt").read_text()) == ([], "")
    assert [pyogrio.read_info(tmp_path / n)["features"] for n in ("a.geojson", "a.gpkg")] == [0, 0]


def test_a_submission_follows_the_servers_rules(found, tmp_path, caplog):
    names = [name.replace("-", " ") for name in DOTA_CLASSES]
    half_turned = [(120, 210, 40, 20, np.pi)]
    Detections(found.source, half_turned, [0.9], [9], names).save(tmp_path / "a.zip")
    files = zipped(tmp_path / "a.zip")
    assert list(files) == [f"Task1_{name}.txt" for name in DOTA_CLASSES]
    assert all(len(text.split(" ")) == 10 and text.startswith("port ") for text in files.values())
    corners = "100.00 200.00 140.00 200.00 140.00 220.00 100.00 220.00"
    assert files["Task1_storage-tank.txt"] == f"port 0.900000 {corners}\n"
    assert float(files["Task1_helicopter.txt"].split()[1]) == 0
    assert "helicopter" in caplog.text


@pytest.mark.parametrize(("name", "word"), [("P1__1024__0___824", "tile"), ("a b", "space")])
def test_names_that_the_server_would_not_know_are_reported(found, tmp_path, caplog, name, word):
    detections(replace(found.source, name=name)).save(tmp_path / "a.zip")
    assert word in caplog.text


def test_class_names_stay_text(found, tmp_path):
    result = detections(found.source, ["=1+1", "../x"])
    result.save(tmp_path / "a.csv")
    result.save(tmp_path / "a.zip")
    assert [row["class"] for row in csv_rows(tmp_path / "a.csv")] == ["'=1+1", "../x"]
    assert list(zipped(tmp_path / "a.zip")) == ["Task1_=1+1.txt", "Task1_..%2Fx.txt"]


def test_equal_stems_get_separate_pictures_and_no_shared_rows(found, tmp_path):
    results = [detections(replace(found.source, name=name)) for name in ("a", "A", "a-2", "a")]
    outputs.save(results, tmp_path / "out/x.jpg")
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"x_a.jpg", "x_A-3.jpg", "x_a-2.jpg", "x_a-4.jpg"}
    for name in ("x.zip", "x.txt"):
        with pytest.raises(UserError, match="same name"):
            outputs.save(results, tmp_path / name)


def test_no_output_replaces_an_image(tmp_path):
    for name in ("a.png", "out_a.png"):
        Image.new("L", (50, 50)).save(tmp_path / name)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    results = [detections(source_of(path)) for path in before]
    for target in (tmp_path / ".." / tmp_path.name / "a.png", tmp_path / "out.png"):
        with pytest.raises(UserError, match="replace the image"):
            outputs.save(results, target)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_corrected_label_files_are_not_replaced(found, tmp_path):
    results = [found, detections(replace(found.source, name="b"))]
    outputs.save(results, tmp_path / "labels.txt")
    outputs.save(results, tmp_path / "labels.txt")
    (tmp_path / "labels/b.txt").write_text("corrected")
    with pytest.raises(UserError, match="already holds other labels"):
        outputs.save(results, tmp_path / "labels.txt")
    assert (tmp_path / "labels/b.txt").read_text() == "corrected"


def test_a_failed_write_leaves_the_old_file(found, tmp_path):
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(IndexError):
        outputs.save([found, replace(found, labels=[0, 7])], tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", "images"}


def test_impossible_targets_are_refused_beforehand(found, tmp_path):
    (tmp_path / "folder.json").mkdir()
    causes = {"a.shp": "End the name", "a.zip": "groundings", "folder.json": "is a folder"}
    for name, cause in (causes | {"images/port.tif/x/a.json": "is a file"}).items():
        with pytest.raises(UserError, match=cause):
            outputs.check_target(tmp_path / name, grounding=True)


def test_a_shrunk_plot_has_its_outlines_on_the_objects():
    image = np.zeros((1000, 2000), np.uint8)
    picture = detections(source_of(image), boxes=[(1600, 400, 400, 200, 0)]).plot(max_side=500)
    rows, columns = np.nonzero((np.asarray(picture)[:250] == class_colour(0)).all(axis=-1))
    assert picture.width == 500
    assert (columns.min(), columns.max(), rows.max()) == pytest.approx((350, 450, 125), abs=1.5)


@pytest.mark.parametrize("name", ["", "港口\n🚢", "a long phrase " * 500, "x" * 5000])
def test_any_name_fits_the_legend(name):
    polygons = np.array([np.full((4, 2), np.nan), np.eye(4, 2) * 1e30])
    picture = draw_polygons(np.zeros((8, 8, 3), np.uint8), polygons, [1, 1], ["", name], np.ones(2))
    assert picture.width == 200 and picture.height < 100
    assert (np.asarray(picture)[8:] == class_colour(1)).all(axis=-1).any()


@pytest.mark.skipif(not shutil.which("ogrinfo"), reason="GDAL's programs are not installed")
@pytest.mark.parametrize("name", ["Spain_7370579_S1Hand", "cog_gcps", "OSBS_029"])
@pytest.mark.parametrize("ending", [".geojson", ".gpkg"])
def test_gdal_finds_the_boxes_where_they_were_put_on_real_scenes(shared, tmp_path, name, ending):
    result = detections(source_of(shared / "data/geotiff" / f"{name}.tif"))
    result.save(path := tmp_path / f"a{ending}")
    info = subprocess.run(
        ["ogrinfo", "-al", "-q", path], capture_output=True, text=True, check=True
    )
    assert not info.stderr
    shapes = shapely.from_wkt([line for line in info.stdout.splitlines() if "POLYGON" in line])
    system = ["-t_srs", "EPSG:4326"] if ending == ".geojson" else []
    command = ["gdaltransform", *system, "-output_xy", result.source.path]
    lines = "".join(f"{x} {y}\n" for x, y in result.polygons.reshape(-1, 2))
    printed = subprocess.check_output(command, input=lines, text=True)
    expected = shapely.polygons(np.loadtxt(printed.splitlines()).reshape(-1, 4, 2))
    pixel = np.sqrt(shapely.area(expected) / result.boxes[:, 2:4].prod(axis=1))
    assert (shapely.hausdorff_distance(shapes, expected) / pixel).max() < 0.01


def test_no_phrase_has_a_colour_that_another_box_hides():
    square = np.float32([[10, 10], [50, 10], [50, 50], [10, 50]])
    polygons = np.stack([square, square + 100, square + 1])
    picture = np.asarray(draw_phrases(np.zeros((200, 200, 3), np.uint8), polygons, "abc"))
    for part in (picture[:200], picture[200:]):  # the image, and its legend
        shown = [(part == class_colour(label)).all(axis=-1).any() for label in range(3)]
        assert shown == [True, True, False]
