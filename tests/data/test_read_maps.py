import json

import numpy as np
import pyogrio
import pytest
import shapely
from rasterio.warp import transform_geom

from input_pipeline.readers import ReadOptions, read_dataset
from tests.data.labelled_folders import (
    EAST,
    NORTH,
    SHIP_BOX,
    UTM,
    assert_boxes,
    fatal,
    geotiff,
    image,
    names,
    only,
    write,
)

# SHIP_BOX, at half a metre a pixel.
SHIP = shapely.box(EAST + 5, NORTH - 15, EAST + 25, NORTH - 5)


def geojson(path, *features, crs="EPSG:4326"):
    content = {
        "type": "FeatureCollection",
        "features": [
            {
                "type": "Feature",
                "properties": fields,
                "geometry": shape and transform_geom(UTM, crs, shape),
            }
            for shape, fields in features
        ],
    }
    if crs != "EPSG:4326":
        content["crs"] = {
            "type": "name",
            "properties": {"name": f"urn:ogc:def:crs:EPSG::{crs[5:]}"},
        }
    return write(path, json.dumps(content))


def geopackage(path, layer, crs=UTM, **fields):
    columns = [np.array([value]) for value in fields.values()]
    shapes = shapely.to_wkb([shapely.MultiPolygon([SHIP])])
    options = {"layer": layer, "driver": "GPKG", "geometry_type": "MultiPolygon", "crs": crs}
    pyogrio.raw.write(str(path), shapes, columns, list(fields), **options)


def moved(shape, east):
    return shapely.transform(shape, lambda points: points + np.array([east, 0]))


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", UTM])
def test_polygons_in_any_crs_land_on_the_pixels(tmp_path, crs):
    scene = geotiff(tmp_path / "scene.tif")
    image(tmp_path / "scene.png")
    many_corners = shapely.segmentize(SHIP, 3)
    features = (SHIP, {"Class": "ship"}), (many_corners, {"Class": "tug", "difficult": True})
    geojson(tmp_path / "scene.geojson", *features, crs=crs)
    record = only(read_dataset(tmp_path))
    assert_boxes(record, [SHIP_BOX] * 2, atol=1e-3)
    assert (record.image, record.classes) == (scene, ("ship", "tug"))
    assert record.difficult.tolist() == [False, True]


def test_features_find_their_image_by_field_or_by_place(tmp_path):
    for name, east in (("monday", EAST), ("friday", EAST), ("east", EAST + 1000)):
        geotiff(tmp_path / f"{name}.tif", east)
    new = {"class": "tug", "image": None}
    path = geojson(
        tmp_path / "found.geojson",
        (SHIP, {"class": "ship", "image": "monday", "score": 0.9}),
        *((shape, new) for shape in (SHIP, moved(SHIP, 1000), moved(SHIP, 5000), None)),
    )
    dataset = read_dataset(path)
    monday, east = dataset.splits["train"]
    assert (monday.name, monday.classes, east.name) == ("monday", ("ship", "tug"), "east")
    assert_boxes(east, [SHIP_BOX], atol=1e-3)
    assert [problem.message[:9] for problem in dataset.problems] == ["feature 4", "feature 5"]


def test_a_feature_on_two_images_needs_a_choice(tmp_path):
    for name in ("a", "b"):
        geotiff(tmp_path / f"{name}.tif")
    geojson(tmp_path / "val.geojson", (SHIP, {"class": "ship"}))
    assert "data.shared_labels" in fatal(read_dataset(tmp_path)).message
    assert names(read_dataset(tmp_path, ReadOptions(shared_labels=True))) == {"val": ["a", "b"]}


def test_the_class_field_and_the_layer_can_be_chosen(tmp_path):
    geotiff(tmp_path / "scene.tif")
    geopackage(tmp_path / "labels.gpkg", "ships", kind=3, author="x")
    assert "data.class_field" in fatal(read_dataset(tmp_path)).message
    assert only(read_dataset(tmp_path, ReadOptions(classes=("ship",)))).classes == ("ship",)
    geopackage(tmp_path / "labels.gpkg", "sea", name="x")
    assert "data.layer" in fatal(read_dataset(tmp_path)).message
    record = only(read_dataset(tmp_path, ReadOptions(layer="ships", class_field="kind")))
    assert record.classes == ("3",)
    assert_boxes(record, [SHIP_BOX])


def test_phrases_on_a_map(tmp_path):
    geotiff(tmp_path / "scene.tif")
    geopackage(tmp_path / "meant.gpkg", "groundings", image="scene", phrase="the ship")
    phrase = only(read_dataset(tmp_path))
    assert (phrase.text, phrase.box) == ("the ship", pytest.approx((10, 10, 50, 30)))


def test_faults_of_map_files(tmp_path):
    image(tmp_path / "plain.png")
    geotiff(tmp_path / "scene.tif")
    projected = geojson(tmp_path / "metres.geojson", (SHIP, {"class": "ship"}), crs=UTM)
    write(projected, projected.read_text().replace('"crs"', '"was"'))
    for path, cause in [
        (geojson(tmp_path / "plain.geojson", (SHIP, {"class": "ship"})), "no georeferencing"),
        (
            geojson(tmp_path / "scene.geojson", (SHIP, {"class": None})),
            "feature 1: the object has no",
        ),
        (projected, "not in longitude"),
        (write(tmp_path / "other.gpkg", "<OGRVRTDataSource/>"), "not a GeoPackage"),
    ]:
        assert cause in fatal(read_dataset(path)).message
