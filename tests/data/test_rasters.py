import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import rasterio
from PIL import Image, PngImagePlugin
from rasterio.windows import Window

from input_pipeline import rasters
from input_pipeline.radiometry import Radiometry
from input_pipeline.rasters import image_size, open_scene
from rs_core.errors import UserError
from tests.data.raster_files import UTM, write_raster

RGB = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
GREY = RGB[..., 0]


def read(source, window=None, size=None, **radiometry):
    with open_scene(source, Radiometry(**radiometry)) as scene:
        return scene.read(window, size)


def speckle(shape=(80, 120), seed=0):
    amplitude = np.random.default_rng(seed).rayleigh(0.05, shape)
    amplitude[10:12, 10:14] = 0.5
    return amplitude.astype(np.float32)


@pytest.mark.parametrize(
    ("name", "kind", "mode"),
    [
        ("a.jpg", "JPEG", "RGB"),
        ("b.TIF", "TIFF", "RGB"),
        ("port__2024.v2.png", "PNG", "L"),
        ("港口 1.png", "PNG", "P"),
        ("港口 #2!?.tif", "TIFF", "P"),
        ("jpeg_inside.png", "JPEG", "L"),
        ("print.jpg", "JPEG", "CMYK"),
        ("alpha.png", "PNG", "RGBA"),
        ("alpha.tif", "TIFF", "RGBA"),
        ("grey_alpha.png", "PNG", "LA"),
        ("grey_alpha.tif", "TIFF", "LA"),
        ("one_bit.png", "PNG", "1"),
        ("one_bit.tif", "TIFF", "1"),
        ("ship.bmp", "BMP", "RGB"),
        ("ship.webp", "WEBP", "RGB"),
        ("ship.jp2", "JPEG2000", "RGB"),
    ],
)
def test_ordinary_images_load_as_pillow_shows_them(tmp_path, name, kind, mode):
    path = tmp_path / name
    Image.fromarray(RGB).convert(mode).save(path, kind)
    with open_scene(str(path)) as scene, Image.open(path) as expected:
        pixels, valid = scene.read()
        assert (scene.name, scene.georeference) == (name.rsplit(".", 1)[0], None)
        np.testing.assert_array_equal(pixels, expected.convert("RGB"))
        np.testing.assert_array_equal(scene.read((7, 5, 20, 11))[0], pixels[5:16, 7:27])
    assert valid.all()
    assert image_size(path) == (40, 60)


def test_a_photograph_is_turned_as_viewers_show_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as stored:
        np.testing.assert_array_equal(read(tmp_path / "a.jpg")[0], np.rot90(stored, -1))
    assert image_size(tmp_path / "a.jpg") == (60, 40)


@pytest.mark.parametrize("bands", [1, 3])
def test_16_bit_png_keeps_its_low_byte(tmp_path, bands):
    values = RGB[..., :bands].astype(np.uint16) * 3
    pixels, _ = read(write_raster(tmp_path / "a.png", values, "PNG"))
    np.testing.assert_array_equal(pixels, read(values)[0])
    assert len(np.unique(pixels)) > 200


@pytest.mark.parametrize(
    "array",
    [
        RGB.astype(np.float32),
        RGB.astype(np.int64),
        RGB.astype(np.uint16) * 257,
        RGB / 255,
        (RGB / 255).astype(np.float32),
        RGB.transpose(2, 0, 1),
        np.dstack([RGB, GREY]),
        Image.fromarray(RGB),
    ],
)
def test_an_8_bit_picture_is_unchanged_in_any_container(array):
    np.testing.assert_array_equal(read(array)[0], RGB)


def test_dark_float_data_that_is_already_0_to_255_is_not_stretched(tmp_path):
    values = speckle() * 200
    pixels, _ = read(write_raster(tmp_path / "a.tif", values))
    assert np.abs(pixels - values[..., None]).max() <= 0.501


@pytest.mark.parametrize(
    "values",
    [
        np.uint16([100, 300, 5000, 60000]),
        np.float32([0.01, 0.2, 0.9]),
        np.float32([-25, -12, -3, 4]),
        np.int16([-2500, -1200, -300, 400]),
        np.complex64([0.1j, 3 - 4j, -12, 40j]),
    ],
)
def test_order_and_contrast_are_kept_by_one_stretch_for_the_scene(tmp_path, values):
    path = write_raster(tmp_path / "a.tif", np.kron(values, np.ones((16, 16), values.dtype)))
    levels = [int(read(path, (16 * i, 0, 16, 16))[0][0, 0, 0]) for i in range(len(values))]
    assert levels == read(path)[0][0, ::16, 0].tolist()
    assert (levels[0], levels[-1]) == (0, 255)
    assert np.diff(levels).min() >= 2


def test_amplitude_decibels_and_complex_values_give_the_same_picture(tmp_path):
    amplitude = speckle()
    phase = np.exp(1j * np.random.default_rng(1).uniform(0, 6, amplitude.shape))
    slc = write_raster(tmp_path / "a.tif", np.rint(2e4 * amplitude * phase), dtype="complex_int16")
    expected = read(amplitude)[0].astype(int)
    for same in (20 * np.log10(amplitude), (amplitude * 3e4).astype(np.uint16), slc):
        assert np.abs(read(same)[0] - expected).max() <= 1
    assert np.abs(read(20 * np.log10(amplitude) + 90, decibels=True)[0] - expected).max() <= 1


def test_a_lone_ship_stays_brighter_than_all_the_clutter():
    pixels = read(speckle((600, 600)))[0][..., 0]
    assert pixels[10, 10] > 240
    assert np.percentile(pixels, 99.9) < 130
    assert 25 < np.median(pixels) < 40


def test_each_polarisation_has_its_own_limits():
    vv = 20 * np.log10(speckle())
    pixels = read(np.dstack([vv, vv - 9]))[0].astype(int)
    assert np.abs(pixels - read(vv)[0]).max() <= 1


def test_above_four_bands_the_user_picks(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.dstack([RGB // 2, RGB]))
    with pytest.raises(UserError, match=r"a\.tif has 6 bands.*data\.radiometry\.bands"):
        read(path)
    with pytest.raises(UserError, match="band 7"):
        read(path, bands=(7,))
    np.testing.assert_array_equal(read(path, bands=(6, 5, 4))[0], RGB[..., ::-1])


@pytest.mark.parametrize(
    "settings",
    [{"bands": (0,)}, {"bands": (1, 2, 3, 4)}, {"percentiles": (9, 2)}, {"value_range": (1, 1)}],
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        Radiometry(**settings)


def test_a_fixed_range_replaces_the_fitted_one():
    pixels, _ = read(np.float32([[-40, -30, -24, 0, 5]]), value_range=(-30, 0))
    assert pixels[0, :, 0].tolist() == [0, 0, 51, 255, 255]


@pytest.mark.parametrize(
    ("fill", "declared"),
    [(np.nan, np.nan), (np.nan, None), (-9999, -9999), (-9999, None), (-3.4e38, None), (0, 0)],
)
@pytest.mark.filterwarnings("error")
def test_nodata_is_black_and_leaves_the_stretch_alone(tmp_path, fill, declared):
    data = 20 * np.log10(speckle())
    values = np.hstack([np.full_like(data, fill), data])
    pixels, valid = read(write_raster(tmp_path / "a.tif", values, nodata=declared))
    assert not valid[:, :120].any() and not pixels[:, :120].any()
    assert valid[:, 120:].all()
    np.testing.assert_array_equal(pixels[:, 120:], read(data)[0])


def test_alpha_and_masks_mark_nodata(tmp_path):
    shown = GREY > 100
    rgba = Image.fromarray(np.dstack([RGB, shown * np.uint8(255)]))
    rgba.save(tmp_path / "a.png")
    rgba.save(tmp_path / "a.tif")
    with rasterio.open(write_raster(tmp_path / "mask.tif", RGB, **UTM), "r+") as file:
        file.write_mask(shown)
    masked = np.ma.array(RGB, mask=np.dstack([~shown] * 3))
    for source in (*tmp_path.iterdir(), masked):
        pixels, valid = read(source)
        np.testing.assert_array_equal(valid, shown)
        np.testing.assert_array_equal(pixels, RGB * shown[..., None])


def test_one_band_at_the_nodata_value_is_a_colour(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.uint8([[[255, 0, 0], [255] * 3]]), nodata=255)
    assert read(path)[1].tolist() == [[True, False]]


@pytest.mark.parametrize("value", [np.nan, 0.0, 0.37, -14.0, 900.0])
@pytest.mark.filterwarnings("error")
def test_a_flat_scene_is_flat(value):
    pixels, valid = read(np.full((5, 5), value))
    assert len(np.unique(pixels)) == 1
    assert valid.all() == np.isfinite(value)


@pytest.mark.parametrize("seed", range(8))
def test_resampling_in_strips_equals_pillows(monkeypatch, seed):
    monkeypatch.setattr(rasters, "STRIP_PIXELS", 200)
    rng = np.random.default_rng(seed)
    (x, y), (width, height), size = (
        rng.integers(0, 9, 2),
        rng.integers(9, 30, 2),
        rng.integers(1, 70, 2),
    )
    part = Image.fromarray(RGB[y : y + height, x : x + width])
    pixels, valid = read(RGB, (x, y, width, height), size)
    np.testing.assert_array_equal(pixels, part.resize(tuple(size[::-1]), Image.Resampling.BILINEAR))
    assert valid.shape == tuple(size) and valid.all()


def test_resampled_nodata_stays_black():
    values = np.hstack([np.full((80, 120), np.nan), speckle()])
    pixels, valid = read(values, size=(20, 60))
    assert valid.sum(axis=0).tolist() == [0] * 30 + [20] * 30
    assert not pixels[~valid].any()


def test_a_huge_geotiff_is_never_held_whole(tmp_path):
    side = 12_000
    profile = {"tiled": True, "sparse_ok": True, "count": 1, "dtype": "uint8"} | UTM
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", side, side, **profile) as file:
        file.write(
            np.full((200, 200), 200, "u1"), 1, window=Window(side - 200, side - 200, 200, 200)
        )
    tracemalloc.start()
    corner, _ = read(tmp_path / "a.tif", (side - 300, side - 300, 300, 300))
    overview, _ = read(tmp_path / "a.tif", size=(240, 240))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (corner[0, 0, 0], corner[-1, -1, 0], overview[-1, -1, 0]) == (0, 200, 200)
    assert peak < side * side / 2


def test_a_png_is_decoded_once(tmp_path, monkeypatch):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    decodes, finish = [], PngImagePlugin.PngImageFile.load_end
    monkeypatch.setattr(
        PngImagePlugin.PngImageFile, "load_end", lambda f: decodes.append(finish(f))
    )
    with open_scene(tmp_path / "a.png") as scene:
        for y in (20, 0, 10):
            scene.read((0, y, 10, 10))
    assert len(decodes) == 1


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.bmp", "deep.png"])
@pytest.mark.parametrize("kept", [0, 12, 900])
def test_a_truncated_image_is_named(tmp_path, name, kept):
    path = tmp_path / name
    Image.fromarray(GREY * np.uint16(200) if name == "deep.png" else RGB).save(path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=name):
        read(path)


def test_wrong_sources_are_explained(tmp_path):
    with pytest.raises(UserError, match=r"no image file at .*missing\.png"):
        read(tmp_path / "missing.png")
    with pytest.raises(UserError, match=r"\[2, 40, 60, 3\]"):
        read(np.stack([RGB, RGB]))


def test_a_file_cannot_make_gdal_read_another(tmp_path):
    other = write_raster(tmp_path / "other.tif", (GREY > 128) * np.uint8(255))
    pointer = f"""<VRTDataset rasterXSize="60" rasterYSize="40">
        <Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata>
        <VRTRasterBand dataType="Byte" band="1"><SimpleSource>
        <SourceFilename>{other}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"""
    for magic in ("", "II*\0"):
        (tmp_path / "a.tif").write_text(magic + pointer)
        with pytest.raises(UserError, match=r"a\.tif"):
            read(tmp_path / "a.tif")
    path = write_raster(tmp_path / "b.tif", GREY)
    (tmp_path / "b.tif.msk").write_text(pointer)
    assert read(path)[1].all()


def test_the_size_limit_is_above_dotas_scenes_and_refused_from_the_header(tmp_path):
    def png_claiming(side):
        Image.fromarray(GREY).save(path := tmp_path / f"{side}.png")
        data = path.read_bytes()
        header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
        path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
        return path

    assert image_size(png_claiming(30_000)) == (30_000, 30_000)
    with pytest.raises(UserError, match=r"40,000 x 40,000 pixels; the limit"):
        open_scene(png_claiming(40_000))


@pytest.mark.parametrize("name", ["Spain_7370579_S1Hand", "cog_gcps", "OSBS_029"])
def test_real_scenes_are_neither_black_nor_white(shared, name):
    pixels, valid = read(shared / "data/geotiff" / f"{name}.tif")
    assert 20 < np.median(pixels[valid]) < 200
    assert pixels[valid].std() > 12


def test_nodata_is_read_from_the_file_beside_the_image(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.uint16([[5, 900, 65535]]))
    band = '<PAMRasterBand band="1"><NoDataValue>65535</NoDataValue></PAMRasterBand>'
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    with open_scene(path) as scene:
        assert scene.read()[1].tolist() == [[True, True, False]]
