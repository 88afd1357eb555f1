"""Running the detector over a scene of any size, a batch of tiles at a time."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain, pairwise
from typing import NamedTuple

import jax
import numpy as np
import shapely

from input_pipeline.rasters import Scene
from input_pipeline.tiling import Tile, cut_tiles, missing_as_padding, on_canvas
from rs_core.progress import progress
from rs_core.training.task import Batch
from rs_jax.merging import Pieces, joined, rejoin, suppress
from s2a_jax.decode import PaddedDetections

log = logging.getLogger(__name__)

type Flip = tuple[bool, bool]  # along x, along y

NO_FLIP = ((False, False),)
ALL_FLIPS = (*NO_FLIP, (True, False), (False, True), (True, True))
_CANVAS_SIZES = 4  # small images share this many shapes, so that few are compiled


class _Shot(NamedTuple):
    tile: Tile
    flip: Flip
    pixels: np.ndarray  # flipped
    valid: np.ndarray  # not flipped


@dataclass(frozen=True)
class SceneSearch:
    """`network` takes a batch of `image` and `size` to its detections."""

    network: Callable[[Batch], PaddedDetections]
    tile: int
    overlap: int
    batch_size: int
    nms_iou: float
    flips: Sequence[Flip] = NO_FLIP

    def __call__(
        self, scene: Scene, scales: Sequence[float], area: shapely.Geometry | None
    ) -> Pieces:
        """The scene's objects, best first. `area` is in its pixels."""
        plans = [self._tiles(scene, scale, area) for scale in scales]
        with progress(f"Tiles of {scene.name}", sum(map(len, plans))) as advance:
            views = [
                view
                for tiles in plans
                for view in self._views(self._shots(scene, tiles, advance), tiles)
            ]
        if sum(map(len, plans)) * len(self.flips) == 1:
            found = joined(views)  # the network has already suppressed within a tile
        else:
            mended = [rejoin(view, scene.height, scene.width) for view in views]
            found = suppress(joined(mended), self.nms_iou)
        if area is None:
            return found
        return found.take(shapely.intersects_xy(area, found.boxes[:, :2]))

    def _tiles(self, scene: Scene, scale: float, area: shapely.Geometry | None) -> list[Tile]:
        tiles = cut_tiles(scene.height, scene.width, self.tile, self.overlap, scale)
        return [t for t in tiles if area is None or area.intersects(shapely.box(*t.bounds))]

    def _shots(
        self, scene: Scene, tiles: list[Tile], advance: Callable[[], None]
    ) -> Iterator[_Shot]:
        for tile in tiles:
            pixels, valid = scene.read(tile.window, tile.size)
            pixels = missing_as_padding(pixels, valid)
            for x, y in self.flips if valid.any() else ():
                yield _Shot(tile, (x, y), pixels[:: -1 if y else 1, :: -1 if x else 1], valid)
            advance()

    def _views(self, shots: Iterator[_Shot], tiles: list[Tile]) -> list[Pieces]:
        """What was found at one scale, under each flip."""
        count = self.batch_size if len(tiles) * len(self.flips) > 1 else 1
        launched = ((group, self._launch(group, count)) for group in batched(shots, count))
        views: dict[Flip, list[Pieces]] = {flip: [] for flip in self.flips}
        cut = 0
        # Pairing each batch with the next reads and launches that one before this is awaited.
        for (group, result), _ in pairwise(chain(launched, [((), None)])):
            found = jax.device_get(result)
            for shot, *row in zip(group, *found, strict=False):
                views[shot.flip].append(_in_scene(shot, PaddedDetections(*row)))
            cut += found.cut[: len(group)].sum()
        if cut:
            log.warning(
                f"{cut} candidate(s) were cut by a cap on detections in a tile. Use a smaller "
                "tile, or raise model.cells_per_level and model.max_detections."
            )
        return [joined(parts) for parts in views.values()]

    def _launch(self, shots: Sequence[_Shot], count: int) -> PaddedDetections:
        shots = [*shots, *[shots[0]] * (count - len(shots))]
        step = 32 * -(-self.tile // (32 * _CANVAS_SIZES))
        side = min(self.tile, step * -(-max(shots[0].tile.size) // step))
        images = np.stack([on_canvas(shot.pixels, side) for shot in shots])
        return self.network(
            {"image": images, "size": np.array([s.tile.size for s in shots], np.int32)}
        )


def _in_scene(shot: _Shot, found: PaddedDetections) -> Pieces:
    """One tile's detections in the scene's pixels, less those centred on missing data."""
    boxes, scores, labels = (np.asarray(part)[found.valid] for part in found[:3])
    extent = np.array(shot.tile.size[::-1])
    boxes[:, :2] = np.where(shot.flip, extent - boxes[:, :2], boxes[:, :2])
    boxes[:, 4] *= -1 if sum(shot.flip) == 1 else 1
    x, y = np.clip(boxes[:, :2].astype(int), 0, extent - 1).T
    windows = np.tile(np.array(shot.tile.bounds, float), (len(boxes), 1))
    pieces = Pieces(shot.tile.to_scene(boxes), scores, labels, windows)
    return pieces.take(shot.valid[y, x])
