"""Random views of an image and its phrases, made in JAX inside the training step."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from input_pipeline.symmetry import move_image, move_upright, symmetries_allowed
from rs_core.errors import UserError
from rs_core.settings import Settings


@dataclass(frozen=True)
class GroundingAugment(Settings):
    """The `augment` section of a grounding config. Direction words move with the image.

    Attributes:
        shrink_to: The image is moved to the canvas's top left, with its long side at one of these
            shares of the canvas's. If none is given it stays centred, as in prediction.
    """

    flips: bool = False
    quarter_turns: bool = False
    shrink_to: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not all(0 < share <= 1 for share in self.shrink_to):
            raise UserError("shrink_to must hold shares above 0 and up to 1")


def augment_phrases(
    key: Array,
    image: Array,
    extent: Array,
    boxes: Array,
    tokens: Array,
    valid: Array,
    config: GroundingAugment,
) -> tuple[Array, Array, Array]:
    """A view under a symmetry that all the `valid` phrases allow: its image, boxes and tokens.

    Args:
        image: [S, S, 3], normalised, and 0 outside the xyxy `extent`.
        boxes: [P, 4] xyxy.
        tokens: [P, 8, T], under each symmetry; all 0 where the phrase cannot be restated.
    """
    symmetry_key, size_key = jax.random.split(key)
    allowed = symmetries_allowed(flips=config.flips, quarter_turns=config.quarter_turns)
    allowed &= (tokens[..., 0] != 0).all(axis=0, where=valid[:, None])
    symmetry = jax.random.categorical(symmetry_key, jnp.log(allowed))
    image = move_image(image, symmetry)
    extent, boxes = (move_upright(x, symmetry, len(image)) for x in (extent, boxes))

    if config.shrink_to:
        share = jax.random.choice(size_key, jnp.array(config.shrink_to))
        shift = -extent[:2] * share
        image = jax.image.scale_and_translate(
            image, image.shape, (0, 1), jnp.full(2, share), shift[::-1], "linear"
        )
        boxes = boxes * share + jnp.tile(shift, 2)
    return image, boxes, jnp.take(tokens, symmetry, axis=1)
