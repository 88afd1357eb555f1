"""GeoPackage, in each scene's own coordinate system: one layer for each system."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from input_pipeline.georeference import LONLAT
from rs_core.files import written_whole
from rs_jax.outputs import fields
from rs_jax.outputs.names import numbered_apart
from rs_jax.results import Result


def write_geopackage(results: Sequence[Result], path: Path) -> None:
    by_crs: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        assert result.source.georeference is not None
        by_crs[result.source.georeference.crs.to_wkt()].append(result)
    groups = by_crs or {LONLAT: []}
    name = "groundings" if fields.text_field(results) == "phrase" else "detections"
    with written_whole(path) as draft:
        for layer, crs in zip(numbered_apart([name] * len(groups)), groups, strict=True):
            _write_layer(groups[crs], draft, layer, crs)


def _write_layer(results: Sequence[Result], path: Path, layer: str, crs: str) -> None:
    from pyogrio import raw  # loads a second copy of GDAL, which only this format needs

    types = dict.fromkeys(("image", fields.text_field(results)), "O")
    types |= dict.fromkeys(("score", *fields.GROUND_FIELDS), "f8")
    tables = [fields.map_fields(result) for result in results]
    columns = [np.array([x for t in tables for x in t[name]], kind) for name, kind in types.items()]
    corners = [r.source.georeference.to_map(r.polygons) for r in results if r.source.georeference]
    rings = fields.anticlockwise_rings(np.concatenate([np.empty((0, 4, 2)), *corners]))
    raw.write(
        str(path),
        shapely.to_wkb(shapely.polygons(rings)),
        columns,
        list(types),
        layer=layer,
        driver="GPKG",
        geometry_type="Polygon",
        crs=crs,
        dataset_options={"VERSION": "1.2"},  # GDAL before 3.7.1 warns on opening a newer one
    )
