"""The features of a GeoJSON file or a GeoPackage, in the file's own coordinate system."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder
from input_pipeline.readers.problems import BadLabel

_LONLAT = "EPSG:4326"
_SNIFFED_BYTES = 2**16


@dataclass(frozen=True)
class Layer:
    """N features.

    Attributes:
        ids: What a GIS numbers them by: the `fid`, or the position from 1.
        shapes: [N] shapely geometries, None where a feature has none.
        fields: N values under each lower-case name, None where empty.
    """

    crs: str
    ids: list[int]
    shapes: np.ndarray
    fields: dict[str, list[Any]]


def layer_files(folder: Folder) -> dict[Path, bool]:
    """Each map file, and whether its features carry phrases in place of classes."""
    found = {}
    for path in folder.files(".geojson", ".json", ".gpkg"):
        start = text.head(path, _SNIFFED_BYTES)
        if path.suffix.lower() == ".gpkg":
            found[path] = _has_phrase_column(path)
        elif path.suffix.lower() == ".geojson" or re.search(r'"Feature(Collection)?"', start):
            found[path] = bool(re.search(r'"phrase"\s*:', start, re.IGNORECASE))
    return found


def read_layers(path: Path, wanted: str | None) -> list[Layer]:
    """The `wanted` layer, or the only one, or all of those that name their images."""
    text.MANY_IMAGES.check_size(path)
    if path.suffix.lower() != ".gpkg":
        return [_read_geojson(path)]
    try:
        return [_read_geopackage(path, name) for name in _chosen(_polygon_layers(path), wanted)]
    except RuntimeError as error:
        raise BadLabel(f"cannot be read as a GeoPackage: {error}") from None


def _read_geojson(path: Path) -> Layer:
    """Not through GDAL, which goes by content and would follow a link to another source."""
    content = text.read_json(path, "geometry")
    features = [content] if content.get("type") == "Feature" else content.get("features")
    if not isinstance(features, list) or not all(isinstance(f, dict) for f in features):
        raise BadLabel("must be a GeoJSON FeatureCollection")
    text.MANY_IMAGES.check_count(len(features))
    shapes, rows = np.full(len(features), None), []
    for index, feature in enumerate(features):
        try:
            rows.append({k.lower(): v for k, v in (feature.get("properties") or {}).items()})
            if feature.get("geometry"):
                shapes[index] = shapely.geometry.shape(feature["geometry"])
        except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError):
            raise BadLabel(f"feature {index + 1} has no valid geometry and properties") from None
    names = dict.fromkeys(name for row in rows for name in row)
    fields = {name: [row.get(name) for row in rows] for name in names}
    return Layer(_geojson_crs(content, shapes), list(range(1, len(rows) + 1)), shapes, fields)


def _geojson_crs(content: dict[str, Any], shapes: np.ndarray) -> str:
    """Longitude and latitude, unless the file has the older `crs` member, as QGIS writes it."""
    stated = str(content.get("crs") or "CRS84")
    if code := re.search(r"(EPSG|ESRI)[:/]+(?:[\d.]+[:/])?(\d+)", stated, re.IGNORECASE):
        return f"{code[1].upper()}:{code[2]}"
    if "CRS84" not in stated:
        raise BadLabel("its `crs` has no EPSG code; save it again in EPSG:4326")
    if (np.abs(shapely.get_coordinates(shapes)) > (360, 90)).any():
        raise BadLabel("names no `crs`, yet is not in longitude and latitude; save it in EPSG:4326")
    return _LONLAT


def _read_geopackage(path: Path, name: str) -> Layer:
    import pyogrio  # It loads a second copy of GDAL, which other formats do not need.

    text.MANY_IMAGES.check_count(pyogrio.read_info(path, layer=name)["features"])
    meta, ids, shapes, columns = pyogrio.raw.read(path, layer=name, return_fids=True)
    if not meta["crs"]:
        raise BadLabel("has no coordinate system; assign one and save it again")
    fields = {
        field.lower(): [None if value != value else value for value in column.tolist()]
        for field, column in zip(meta["fields"], columns, strict=True)
    }
    return Layer(meta["crs"], ids.tolist(), shapely.from_wkb(shapes, on_invalid="fix"), fields)


def _polygon_layers(path: Path) -> dict[str, set[str]]:
    """Each layer's fields. Leaves out points, and plain tables such as QGIS's styles."""
    import pyogrio

    if not text.head(path).startswith("SQLite format 3"):
        raise BadLabel("is not a GeoPackage; save it again as one")
    return {
        name: set(map(str.lower, pyogrio.read_info(path, layer=name)["fields"]))
        for name, kind in pyogrio.list_layers(path)
        if kind and not re.search("Point|Line", kind)
    }


def _chosen(layers: dict[str, set[str]], wanted: str | None) -> list[str]:
    if not layers:
        raise BadLabel("has no layer of polygons")
    if wanted in layers:
        return [str(wanted)]
    # `rs-jax predict` writes one layer for each coordinate system.
    if wanted is None and (len(layers) == 1 or all("image" in f for f in layers.values())):
        return list(layers)
    raise BadLabel(f"has the layers {', '.join(layers)}; choose with --set data.layer=NAME")


def _has_phrase_column(path: Path) -> bool:
    try:
        return any("phrase" in fields for fields in _polygon_layers(path).values())
    except (BadLabel, RuntimeError):  # Reading it says why.
        return False
