"""Tiling, merging and placing, with a stand-in network that finds bright patches exactly."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image, ImageDraw
from scipy import ndimage

import rs_jax
from input_pipeline.polygons import boxes_to_polygons, polygons_to_boxes
from rs_core.errors import UserError
from rs_jax.merging import Pieces, rejoin, suppress
from rs_jax.runs import Manifest, Run
from rs_jax.schema import load_config
from s2a_jax.decode import PaddedDetections
from tests.boxes import greedy_nms, random_boxes, true_iou

UTM = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 500000, 0, -0.5, 4650000)}


def bright_patches(variables, batch, min_score, nms_iou):
    """Each patch's least rectangle, scored by its brightness."""
    found = np.zeros((len(batch["image"]), 64, 6))
    for rows, image in zip(found, batch["image"], strict=True):
        image = np.where(np.ptp(image, axis=-1) == 0, image[..., 0], 0)  # padding is not grey
        patches, count = ndimage.label(image > 40)
        for row, patch in zip(rows, range(1, count + 1), strict=False):
            centres = shapely.multipoints(np.argwhere(patches == patch)[:, ::-1] + 0.5)
            outline = shapely.oriented_envelope(centres.convex_hull.buffer(0.4, cap_style="square"))
            box = polygons_to_boxes(shapely.get_coordinates(outline)[None, :4])[0]
            row[:] = *box, image[patches == patch].max() / 255
    scores = found[..., 5]
    labels, cut = np.zeros(scores.shape, int), np.zeros(len(found), int)
    return PaddedDetections(found[..., :5], scores, labels, scores > min_score, cut)


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.setattr(Run, "variables", lambda *_: None)
    config = load_config("demo_detection")
    model = rs_jax.Detector(Run(tmp_path, config, Manifest(class_names=("ship", "tank"))), config)
    model.network = bright_patches
    return model


def painted(boxes, height, width):
    picture = Image.new("L", (width, height), 10)
    for polygon in boxes_to_polygons(np.array(boxes, float)):
        ImageDraw.Draw(picture).polygon([tuple(point) for point in polygon], fill=255)
    return np.array(picture)


def geotiff(path, pixels, **more):
    shape = {"height": len(pixels), "width": pixels.shape[1], "count": 1, "dtype": pixels.dtype}
    with rasterio.open(path, "w", driver="GTiff", **shape, **UTM, **more) as file:
        file.write(pixels, 1)
    return path


def assert_found(found, boxes, iou=0.8):
    count, worst = len(found), true_iou(boxes, getattr(found, "boxes", found)).max(axis=1).min()
    assert count == len(boxes)
    assert worst > iou


@pytest.mark.parametrize(
    "box",
    [
        [1110, 100, 200, 30, 0],  # the first tile sees a sliver
        [930, 100, 340, 30, 0],  # neither sees it whole
        [930, 150, 400, 30, 0.4],
        [1300, 100, 2000, 30, 0.03],  # three tiles long
    ],
)
def test_an_object_on_a_seam_is_one_box(model, box):
    assert_found(model.predict(painted([box], 300, 2672), tile=1024, overlap=200), [box], 0.9)


def test_close_parallel_objects_both_survive(model):
    boxes = [[200, 200, 100, 12, np.pi / 4], [188, 212, 100, 12, np.pi / 4]]
    assert_found(model.predict(painted(boxes, 400, 400), tile=224, overlap=32), boxes, 0.75)


@pytest.mark.parametrize(
    "options", [{}, {"batch_size": 5}, {"flips": True}, {"scales": [0.7, 1.5]}]
)
@pytest.mark.parametrize("seed", range(3))
def test_scattered_objects_are_each_found_once(model, seed, options):
    boxes = random_boxes(seed, 16, field=30)
    boxes[:, :2] += 50 + 110 * np.argwhere(np.ones((4, 4)))
    boxes[:, 2:4] += [25, 15]
    found = model.predict(painted(boxes, 470, 490), tile=128, overlap=32, **options)
    assert_found(found, boxes, 0.7)


@pytest.mark.parametrize("seed", range(3))
def test_merging_is_greedy_nms_even_far_from_the_origin(seed):
    boxes = random_boxes(seed, 250).astype(float) + np.array([9e4, 9e4, 0, 0, 0])
    scores, labels = np.random.default_rng(seed).random(250), np.arange(250) % 2
    kept = suppress(Pieces(boxes, scores, labels, np.zeros((250, 4))), 0.2)
    expected = sum(greedy_nms(boxes, scores, 0.2, labels == label) for label in (0, 1))
    assert kept.scores.tolist() == sorted(scores[expected > 0], reverse=True)


def test_a_rough_sliver_goes_but_a_small_neighbour_stays():
    boxes = np.array([[1110, 100, 200, 30, 0], [1020, 95, 9, 8, 0], [1018, 130, 10, 8, 0]], float)
    windows = np.array([[824, 0, 1848, 300], [0, 0, 1024, 300], [0, 0, 1024, 300]], float)
    pieces = Pieces(boxes, np.array([0.9, 0.4, 0.5]), np.zeros(3, int), windows)
    assert sorted(rejoin(pieces, 300, 1848).scores) == [0.5, 0.9]


def test_a_poor_duplicate_does_not_replace_a_good_box_near_a_seam():
    boxes = np.array([[470, 100, 70, 20, 0], [465, 102, 60, 26, 0.2]])
    windows = np.array([[0, 0, 512, 300], [384, 0, 896, 300]], float)
    mended = rejoin(Pieces(boxes, np.array([0.95, 0.06]), np.zeros(2, int), windows), 300, 896)
    assert_found(mended.boxes, boxes[:1], 0.95)


def test_weak_detections_reach_only_a_submission(model, tmp_path):
    image = painted([[30, 30, 30, 10, 0]], 128, 128)
    image[80:90, 60:100] = 51
    found = model.predict(image)
    assert found.scores.tolist() == [1]
    assert model.predict(image, min_score=0.1).scores.tolist() == [1, 0.2]
    assert len(model.predict(image, classes=["tank"])) == 0
    found.save(tmp_path / "task1.zip")
    with zipfile.ZipFile(tmp_path / "task1.zip") as archive:
        assert len(archive.read("Task1_ship.txt").splitlines()) == 2


def test_only_the_area_is_read_and_reported(model, tmp_path, monkeypatch):
    boxes = [[40, 50, 30, 10, 0], [100, 50, 30, 10, 0], [900, 50, 30, 10, 0]]
    scene = geotiff(tmp_path / "scene.tif", painted(boxes, 128, 1000))
    # All that is west of pixel 70, as a polygon far larger than the UTM zone.
    west = shapely.geometry.mapping(shapely.box(-170, -80, 15.0004226, 80))
    (tmp_path / "sea.geojson").write_text(json.dumps({"type": "Feature", "geometry": west}))
    calls = []
    monkeypatch.setattr(
        model, "network", lambda *a, **k: calls.append(1) or bright_patches(*a, **k)
    )
    assert_found(model.predict(scene, overlap=32, area=tmp_path / "sea.geojson"), boxes[:1])
    assert len(calls) == 1
    east = rs_jax.Area(shapely.box(500400, 4649000, 501000, 4651000), "EPSG:32633")
    assert_found(model.predict(scene, area=east), boxes[2:])


def test_nothing_is_found_in_missing_data(model, tmp_path, monkeypatch):
    def everywhere(variables, batch, **thresholds):
        image = painted([[30, 30, 20, 10, 0], [100, 30, 20, 10, 0]], 128, 128)
        return bright_patches(variables, {"image": image[None, ..., None]}, **thresholds)

    monkeypatch.setattr(model, "network", everywhere)
    pixels = np.random.default_rng(0).random((128, 128), np.float32)
    pixels[:, :64] = np.nan
    assert_found(model.predict(geotiff(tmp_path / "half.tif", pixels)), [[100, 30, 20, 10, 0]])


def test_a_scene_is_brought_to_the_resolution_trained_on(model, tmp_path, monkeypatch, caplog):
    def trained_on(metres):
        manifest = replace(model.run.manifest, resolutions=(metres, metres))
        monkeypatch.setattr(model, "run", replace(model.run, manifest=manifest))

    box, sizes = [100, 120, 80, 30, 0.5], []
    scene = geotiff(tmp_path / "scene.tif", painted([box], 200, 240))
    monkeypatch.setattr(
        model,
        "network",
        lambda v, b, **k: sizes.extend(b["size"].tolist()) or bright_patches(v, b, **k),
    )
    trained_on(1.0)
    assert_found(model.predict(scene), [box])
    assert sizes == [[100, 120]]
    assert "0.5 m pixels, and the run was trained on 1 m" in caplog.text
    trained_on(0.01)
    with pytest.raises(UserError, match="--no-match-resolution"):
        model.predict(scene)
    assert_found(model.predict(scene, match_resolution=False), [box])


@pytest.mark.slow
def test_the_far_corner_of_a_huge_scene_is_found(model, tmp_path):
    layout = {"tiled": True, "sparse_ok": True, "nodata": 0, "count": 1, "dtype": "uint8"}
    with rasterio.open(tmp_path / "big.tif", "w", "GTiff", 20000, 20000, **UTM, **layout) as file:
        file.write(painted([[160, 170, 50, 14, 0.3]], 200, 200), 1, window=((19800, 20000),) * 2)
    found = model.predict(tmp_path / "big.tif", tile=1024, overlap=200)
    assert_found(found, [[19960, 19970, 50, 14, 0.3]])


def test_images_of_many_sizes_share_a_handful_of_compiled_shapes(model):
    shapes = set()

    def watched(variables, batch, **thresholds):
        shapes.add(batch["image"].shape)
        return bright_patches(variables, batch, **thresholds)

    model.network = watched
    for height, width in np.random.default_rng(0).integers(20, 900, (60, 2)):
        model.predict(np.full((height, width), 10, np.uint8), tile=512)
    assert len(shapes) <= 4
