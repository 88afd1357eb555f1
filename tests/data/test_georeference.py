import pickle
import shutil
import subprocess

import numpy as np
import pytest
from affine import Affine
from rasterio.control import GroundControlPoint

from input_pipeline.georeference import Unreachable, reproject
from input_pipeline.rasters import open_scene
from tests.data.raster_files import UTM, control_points, curved_lonlat, write_raster

BLANK = np.zeros((400, 400), np.uint8)
POINTS = np.random.default_rng(0).uniform(0, 400, (6, 4, 2))
TURNED = UTM | {"transform": UTM["transform"] @ Affine.rotation(30)}


def georeference_of(path):
    with open_scene(path) as scene:
        return scene.georeference


def placed(tmp_path, profile):
    return georeference_of(write_raster(tmp_path / "a.tif", BLANK, **profile))


def test_a_pixel_corner_in_utm(tmp_path):
    place = placed(tmp_path, UTM)
    assert place.to_map(np.float32([100.25, 200.25])).tolist() == [500050.125, 4649899.875]
    assert place.to_lonlat([100, 200]) == pytest.approx([15.0006037, 42.0011148], abs=1e-7)
    assert place.metres_per_pixel == pytest.approx(0.5 / 0.9996, rel=1e-6)


def test_a_rotated_transform(tmp_path):
    expected = [500000 + 50 * np.cos(np.pi / 6), 4650000 - 25]
    assert placed(tmp_path, TURNED).to_map([100, 0]) == pytest.approx(expected, abs=1e-6)


def test_control_points_follow_a_curve(tmp_path):
    expected = np.stack(curved_lonlat(POINTS[..., 0], POINTS[..., 1]), axis=-1)
    lonlat = placed(tmp_path, control_points()).to_lonlat(POINTS)
    np.testing.assert_allclose(lonlat, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("profile", [UTM, TURNED, control_points()])
def test_to_pixels_undoes_to_lonlat(tmp_path, profile):
    place = pickle.loads(pickle.dumps(placed(tmp_path, profile)))
    back = place.to_pixels(place.to_lonlat(POINTS), "EPSG:4326")
    np.testing.assert_allclose(back, POINTS, atol=1e-3)
    assert place.to_pixels(place.to_lonlat(POINTS[:0]), "EPSG:4326").shape == (0, 4, 2)


def test_resolution_is_in_ground_metres_whatever_the_projection(tmp_path):
    mercator_at_60_north = {"crs": "EPSG:3857", "transform": Affine(2, 0, 0, 0, -2, 8_400_138)}
    assert placed(tmp_path, mercator_at_60_north).metres_per_pixel == pytest.approx(1, rel=3e-3)
    feet = {"crs": "EPSG:2263", "transform": Affine(1, 0, 1e6, 0, -1, 2e5)}
    assert placed(tmp_path, feet).metres_per_pixel == pytest.approx(0.3048, rel=1e-4)


def test_a_scene_across_the_antimeridian(tmp_path):
    profile = {"crs": "EPSG:4326", "transform": Affine(0.001, 0, 179.8, 0, -0.001, 0)}
    pixel = placed(tmp_path, profile).to_pixels([-179.9, -0.1], "EPSG:4326")
    assert pixel == pytest.approx([300, 100])


def test_control_points_across_the_antimeridian(tmp_path):
    grid = np.linspace(0, 400, 5)
    points = [
        GroundControlPoint(y, x, (359.8 + x / 1000) % 360 - 180, -y / 1000)
        for x in grid
        for y in grid
    ]
    place = placed(tmp_path, {"crs": "EPSG:4326", "gcps": points})
    assert place.to_lonlat([350, 100]) == pytest.approx([180.15, -0.1])
    assert place.metres_per_pixel == pytest.approx(111, abs=1)


@pytest.mark.parametrize(
    "profile",
    [
        {"crs": "EPSG:4326", "gcps": [GroundControlPoint(i, i, 10 + i, 5 + i) for i in range(4)]},
        UTM | {"transform": Affine(1, 0, 1e12, 0, -1, 1e12)},
    ],
)
def test_georeferencing_that_places_nothing_is_reported(tmp_path, profile, caplog):
    assert placed(tmp_path, profile) is None
    assert "a.tif cannot be used" in caplog.text


def test_points_beyond_a_projection_are_refused_every_time():
    for _ in range(8):
        with pytest.raises(Unreachable):
            reproject(np.full((5, 2), 1e12), "EPSG:32634", "EPSG:4326")


@pytest.mark.parametrize("profile", [{}, {"transform": UTM["transform"]}, {"crs": UTM["crs"]}])
def test_half_a_georeference_is_none(tmp_path, profile):
    assert placed(tmp_path, profile) is None


def test_a_png_is_placed_by_the_file_that_gdal_writes_beside_it(tmp_path):
    place = georeference_of(write_raster(tmp_path / "a.png", BLANK, "PNG", **UTM))
    assert place.to_map([100, 200]).tolist() == [500050, 4649900]


@pytest.mark.skipif(not shutil.which("gdaltransform"), reason="GDAL's programs are not installed")
@pytest.mark.parametrize("name", ["Spain_7370579_S1Hand", "cog_gcps", "OSBS_029"])
def test_real_scenes_agree_with_gdaltransform(shared, name):
    path, points = shared / "data/geotiff" / f"{name}.tif", POINTS.reshape(-1, 2)
    command = ["gdaltransform", "-t_srs", "EPSG:4326", "-output_xy", path]
    lines = "".join(f"{x} {y}\n" for x, y in points)
    printed = subprocess.check_output(command, input=lines, text=True)
    place = georeference_of(path)
    degrees = np.abs(place.to_lonlat(points) - np.loadtxt(printed.splitlines())).max()
    assert degrees * 111_700 / place.metres_per_pixel < 0.001
