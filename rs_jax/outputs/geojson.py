"""GeoJSON, in longitude and latitude."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from input_pipeline.georeference import near_longitude
from rs_core.files import written_whole
from rs_jax.outputs.fields import anticlockwise_rings, map_fields, rows
from rs_jax.results import Result


def write_geojson(results: Sequence[Result], path: Path) -> None:
    features = [feature for result in results for feature in _features(result)]
    collection = {"type": "FeatureCollection", "features": features}
    with written_whole(path) as draft:
        draft.write_text(json.dumps(collection) + "\n", encoding="utf-8")


def _features(result: Result) -> Iterator[dict[str, Any]]:
    assert result.source.georeference is not None
    corners = result.source.georeference.to_lonlat(result.polygons)
    # A ship on the antimeridian stays one small polygon, not one that circles the Earth.
    rings = anticlockwise_rings(near_longitude(corners, corners[:, :1, 0]))
    for ring, properties in zip(rings.round(9).tolist(), rows(map_fields(result)), strict=True):
        geometry = {"type": "Polygon", "coordinates": [ring]}
        yield {"type": "Feature", "properties": properties, "geometry": geometry}
