"""Random views of a detection tile, made in JAX inside the training step."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from input_pipeline.config import check_side
from input_pipeline.symmetry import move_image, move_rboxes, symmetries_allowed
from rs_core.errors import UserError
from rs_core.ops import bilinear_sample, paired_rotated_intersection, wrap_angle
from rs_core.ops.rboxes import turn
from rs_core.settings import Settings

_CROPS_ON_OBJECTS = 0.8  # the others fall anywhere, so that background is learned too


@dataclass(frozen=True)
class DetectionAugment(Settings):
    """The `augment` section of a detection config.

    Attributes:
        crop: Trains on a square of this side, most often around an object, not the whole tile.
        zoom: Scales by a factor from 1 / zoom to zoom.
        rotated_share: The share of views turned by a free angle.
        min_visible: An object is a target if at least this share of it is in view.
        ignore_cut: What shows of the others is left out of the loss, not taken for background.
    """

    flips: bool = True
    quarter_turns: bool = False
    crop: int | None = None
    zoom: float = 1.0
    rotated_share: float = 0.0
    min_visible: float = 0.7
    ignore_cut: bool = True

    def __post_init__(self) -> None:
        self.require_fraction("rotated_share", "min_visible")
        if self.crop is not None:
            check_side("crop", self.crop)
        if self.zoom < 1:
            raise UserError(f"zoom must be 1 or more, not {self.zoom}")


class View(NamedTuple):
    image: Array  # [S, S, 3]
    boxes: Array  # [G, 5]
    whole: Array  # [G]: enough of it is in view
    cut: Array  # [G]: some, but too little


def augment_tile(
    key: Array, image: Array, size: Array, boxes: Array, valid: Array, config: DetectionAugment
) -> View:
    """One random view of a normalised square `image`, whose top left (height, width) is `size`."""
    warp_key, symmetry_key = jax.random.split(key)
    visible = _share_inside(boxes, size)
    if config.crop or config.zoom > 1 or config.rotated_share:
        image, boxes = _warp(warp_key, image, size, boxes, valid & (visible > 0.5), config)
        visible = jnp.minimum(visible, _share_inside(boxes, jnp.array(image.shape[:2])))

    allowed = symmetries_allowed(flips=config.flips, quarter_turns=config.quarter_turns)
    symmetry = jax.random.categorical(symmetry_key, jnp.log(allowed))
    shown = valid & (visible > 0)
    whole = shown & (visible >= config.min_visible - 1e-4)
    moved = move_rboxes(boxes, symmetry, len(image))
    return View(move_image(image, symmetry), moved, whole, shown & ~whole)


def _share_inside(boxes: Array, size: Array) -> Array:
    height, width = size
    frame = jnp.array([width / 2, height / 2, width, height, 0])
    return paired_rotated_intersection(boxes, frame) / jnp.maximum(boxes[:, 2] * boxes[:, 3], 1e-9)


def _warp(
    key: Array, image: Array, size: Array, boxes: Array, worth: Array, config: DetectionAugment
) -> tuple[Array, Array]:
    """Crops, zooms and turns in one resampling."""
    keys = jax.random.split(key, 4)
    side = config.crop or len(image)
    zoom = config.zoom ** jax.random.uniform(keys[0], minval=-1, maxval=1)
    angle = jax.random.uniform(keys[1], minval=-jnp.pi, maxval=jnp.pi)
    angle *= jax.random.bernoulli(keys[2], config.rotated_share)
    centre, zoom = _aim(keys[3], size[::-1], side, zoom, boxes, worth, config.min_visible)
    cos, sin = jnp.cos(angle), jnp.sin(angle)

    rows, columns = (jnp.indices((side, side)) + 0.5 - side / 2) / zoom
    points = jnp.stack(turn(columns, rows, cos, -sin), axis=-1) + centre
    x, y = (boxes[:, :2] - centre).T
    centres = jnp.stack(turn(x, y, cos, sin), axis=-1) * zoom + side / 2
    moved = jnp.concatenate([centres, boxes[:, 2:4] * zoom, wrap_angle(boxes[:, 4:] + angle)], -1)
    return bilinear_sample(image, points - 0.5), moved


def _aim(
    key: Array,
    extent: Array,
    side: int,
    zoom: Array,
    boxes: Array,
    worth: Array,
    min_visible: float,
) -> tuple[Array, Array]:
    """A crop's centre and zoom. It stays on the image, of (width, height) `extent`, if it fits."""
    keys = jax.random.split(key, 3)
    spot = jax.random.uniform(keys[0], (2,))
    chosen = jnp.take(boxes, jax.random.categorical(keys[1], jnp.where(worth, 0, -1e9)), axis=0)
    on_object = worth.any() & jax.random.bernoulli(keys[2], _CROPS_ON_OBJECTS)

    # An object that no crop holds enough of would never be learned: step back from it.
    too_large = on_object & (jnp.minimum(side / chosen[2:4], 1).prod() < min_visible)
    zoom = jnp.where(too_large, jnp.minimum(zoom, side / chosen[2]), zoom)
    reach = side / zoom / 2
    wander = (2 * spot - 1) * jnp.where(too_large, 0.2, 0.8) * reach
    centre = jnp.where(on_object, chosen[:2] + wander, spot * extent)
    low, high = jnp.minimum(reach, extent - reach), jnp.maximum(reach, extent - reach)
    return jnp.clip(centre, low, high), zoom
