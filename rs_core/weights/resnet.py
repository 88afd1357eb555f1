"""Where a ResNet's weights are in timm's and torchvision's state dicts."""

import logging
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from rs_core.layers.resnet import BLOCKS, Depth, ResNetConfig, normalise
from rs_core.weights.hub import load_tensors
from rs_core.weights.porting import Tensors, Variables, count_of, part_of, port, renamer, with_part

log = logging.getLogger(__name__)

_BLOCK_RULES = [(r"layer(\d)_(\d+)\.", r"layer\1.\2."), (r"conv(\d)\.norm\.", r"bn\1.")]
TORCHVISION_RULES = [
    (r"stem1\.", "conv1."),
    *_BLOCK_RULES,
    (r"shortcut\.norm\.", "downsample.1."),
    (r"shortcut\.", "downsample.0."),
]
_TIMM_VD_RULES = [
    *_BLOCK_RULES,
    (r"stem1\.norm\.", "conv1.1."),
    (r"stem2\.norm\.", "conv1.4."),
    (r"stem3\.norm\.", "bn1."),
    (r"stem1\.", "conv1.0."),
    (r"stem2\.", "conv1.3."),
    (r"stem3\.", "conv1.6."),
    (r"shortcut\.norm\.", "downsample.2."),
    (r"shortcut\.", "downsample.1."),
]


def with_pretrained_backbone(variables: Variables, config: ResNetConfig) -> Variables:
    """`variables`, with their `backbone` loaded from `config.pretrained`, if that is set."""
    if config.pretrained is None:
        return variables
    backbone = port(
        part_of(variables, "backbone"),
        load_tensors(config.pretrained),
        renamer(_TIMM_VD_RULES if config.vd else TORCHVISION_RULES),
        source=config.pretrained,
        unused=r"fc\..*",
    )
    return with_part(variables, "backbone", backbone)


def renormalised(
    variables: Variables,
    mean: Sequence[float],
    deviation: Sequence[float],
    *,
    bgr: bool,
    source: str,
) -> Variables:
    """`variables`, whose `backbone` learnt on (pixels - mean) / deviation, for `normalise`'s.

    `mean` and `deviation` are on the 0..255 scale, in the order that the backbone's channels had.
    """
    order = slice(None, None, -1 if bgr else 1)
    colours = jnp.array([mean, np.add(mean, deviation)])[:, order]
    zero, one = np.asarray(normalise(colours))  # where their 0 and 1 lie on our scale
    if not bgr and np.allclose([zero, one - 1], 0, atol=1e-5):
        return variables
    if np.abs(zero).max() > 0.05:
        log.warning(
            f"{source} was trained with the mean {tuple(mean)}, not ImageNet's. Its weights are "
            "adjusted, but padding has another colour here, so results differ near an image's edge."
        )
    variables = jax.tree.map(np.asarray, variables)  # a new tree, to leave the caller's alone
    stem, stored = (variables[kind]["backbone"]["stem1"] for kind in ("params", "batch_stats"))
    stem["kernel"] = stem["kernel"][:, :, order] / (one - zero)[:, None]
    stored["norm"]["mean"] = stored["norm"]["mean"] + np.einsum("yxio,i->o", stem["kernel"], zero)
    return variables


def depth_of(tensors: Tensors, third_stage: str, bottleneck: bool) -> Depth:
    """The depth nearest to a state dict's, by the blocks that the pattern `third_stage` finds."""
    blocks = count_of(tensors, third_stage)
    depths = [depth for depth in BLOCKS if (depth >= 50) == bottleneck]
    return min(depths, key=lambda depth: abs(BLOCKS[depth][2] - blocks))
