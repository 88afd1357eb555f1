"""The fields that the tables and maps share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rs_jax.results import Groundings, Result

GROUND_FIELDS = ("longitude", "latitude", "length_m", "width_m", "bearing")

type Columns = dict[str, list[Any]]


def text_field(results: Sequence[Result]) -> str:
    return "phrase" if results and isinstance(results[0], Groundings) else "class"


def described(result: Result) -> Columns:
    """`class` or `phrase`, and `score`."""
    texts = result.phrases if isinstance(result, Groundings) else result.names
    scores = [None] * len(result) if result.scores is None else result.scores.round(6).tolist()
    return {text_field([result]): list(texts), "score": scores}


def rounded_boxes(result: Result) -> np.ndarray:
    boxes = result.boxes
    return np.hstack([boxes[:, :4].round(3), boxes[:, 4:].round(6)])


def on_the_ground(result: Result) -> Columns:
    """GROUND_FIELDS, or nothing for an image with no georeferencing.

    Sides are measured on the ellipsoid, since a pixel need not be square on the ground. The
    bearing is the longer side's, in degrees clockwise from true north, in [0, 180).
    """
    if (georeference := result.source.georeference) is None:
        return {}
    corners = result.polygons
    middles = (corners + np.roll(corners, -1, axis=1)) / 2
    axes = georeference.ground_vectors(middles[:, :2], middles[:, 2:])  # [N, 2 axes, (east, north)]
    sides = np.linalg.norm(axes, axis=-1)
    east, north = axes[np.arange(len(axes)), sides.argmax(axis=1)].T
    columns = (
        *georeference.to_lonlat(corners.mean(axis=1)).round(8).T,
        sides.max(axis=1).round(3),
        sides.min(axis=1).round(3),
        np.rint(100 * np.degrees(np.arctan2(east, north))) % 18000 / 100,
    )
    return {name: column.tolist() for name, column in zip(GROUND_FIELDS, columns, strict=True)}


def map_fields(result: Result) -> Columns:
    """The attributes of a map feature."""
    return {"image": [result.source.name] * len(result)} | described(result) | on_the_ground(result)


def anticlockwise_rings(corners: np.ndarray) -> np.ndarray:
    """[N, 4, 2] map corners as the closed [N, 5, 2] outer rings that map formats ask for."""
    (ax, ay), (bx, by) = (corners[:, 2] - corners[:, 0]).T, (corners[:, 3] - corners[:, 1]).T
    rings = corners[:, [0, 1, 2, 3, 0]]
    return np.where((ax * by < ay * bx)[:, None, None], rings[:, ::-1], rings)


def rows(columns: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for values in zip(*columns.values(), strict=True):
        yield dict(zip(columns, values, strict=True))
