"""An area of interest, such as a sea mask, outside which nothing is searched or reported."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio.errors import CRSError

from input_pipeline.georeference import LONLAT, Unreachable
from input_pipeline.rasters import Scene
from input_pipeline.readers.map_layers import read_layers
from input_pipeline.readers.problems import BadLabel
from rs_core.errors import UserError

_EDGE_PIECES = 256  # a straight edge in one projection is a curve in another


@dataclass(frozen=True)
class Area:
    """Shapely polygons in any coordinate system or, with `crs=None`, in an image's pixels."""

    shape: shapely.Geometry
    crs: Any = LONLAT

    def in_pixels(self, scene: Scene) -> shapely.Geometry:
        """The part of the area that is on the scene. It may be empty."""
        frame, where = shapely.box(0, 0, scene.width, scene.height), scene.georeference
        shape = shapely.make_valid(self.shape)
        if self.crs is not None:
            if where is None:
                raise UserError(
                    f"{scene.path or 'The array'} has no georeferencing to put the area on."
                )
            try:
                # Only what is near the scene is projected: a world's coastline would fold over.
                border = shapely.segmentize(frame.buffer(16), frame.length / _EDGE_PIECES)
                near = shapely.transform(border, lambda xy: where.to_crs(xy, self.crs))
                near = shapely.make_valid(near)
                shape = shapely.segmentize(shape & near, near.length / _EDGE_PIECES)
                shape = shapely.make_valid(
                    shapely.transform(shape, lambda xy: where.to_pixels(xy, self.crs))
                )
            except (Unreachable, CRSError) as error:
                raise UserError(f"The area cannot be put on {scene.name}: {error}") from error
        shape &= frame
        shapely.prepare(shape)
        return shape


def as_area(area: Area | str | Path | None) -> Area | None:
    """Reads the polygons of a GeoJSON file or a GeoPackage, if given a path."""
    if not isinstance(area, str | Path):
        if not isinstance(area, Area | None):
            raise UserError("area must be a .geojson or .gpkg file, or rs_jax.Area(polygon, crs).")
        return area
    if Path(area).suffix.lower() not in (".geojson", ".json", ".gpkg"):
        raise UserError(f"The area {area} must be a .geojson or .gpkg file. Save it as one.")
    try:
        layers = read_layers(Path(area).expanduser(), None)
    except (BadLabel, OSError) as error:
        reason = str(getattr(error, "strerror", error)).split("; choose with")[0]
        raise UserError(f"The area {area} must be one layer of polygons: {reason}.") from error
    shapes = layers[0].shapes[shapely.get_dimensions(layers[0].shapes) == 2]
    if len(layers) > 1 or not len(shapes):
        raise UserError(f"The area {area} must be one layer, with at least one polygon.")
    return Area(shapely.union_all(shapely.make_valid(np.asarray(shapes))), layers[0].crs)
