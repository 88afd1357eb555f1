"""What the config inside an S2ANet checkpoint says about its weights. `settings` is its text."""

import logging
from typing import Any

from rs_core.errors import UserError
from rs_core.weights.config_text import stated_numbers, stated_values
from rs_core.weights.porting import Variables
from rs_core.weights.resnet import renormalised

log = logging.getLogger(__name__)

# These change what the weights mean, and no key or shape shows them.
_REQUIRED: dict[str, Any] = {
    "angle_version": "le135",
    "angle_range": "le135",
    "edge_swap": False,
    "norm_factor": 1,
    "proj_xy": True,
    "target_means": (0,) * 5,
    "target_stds": (1,) * 5,
    "ratios": (1,),
    "anchor_ratios": (1,),
    "relu_before_extra_convs": False,
    "style": "pytorch",
}


def check_settings(settings: str, source: str) -> None:
    if not settings:
        log.warning(
            f"{source} does not hold its config. It is taken to be the published one: le135 "
            "angles, and RGB images with ImageNet's mean and deviation."
        )
    for name, required in _REQUIRED.items():
        if other := [value for value in stated_values(settings, name) if value != required]:
            raise UserError(
                f"{source} was trained with {name}={other[0]!r}, and would give wrong boxes here. "
                f"Only {name}={required!r}, as in the published le135 configs, can be converted."
            )


def stated_anchor_scale(settings: str) -> float:
    (scale,) = stated_numbers(settings, "scales|anchor_scales", 1) or (4.0,)
    return scale


def for_our_pixels(variables: Variables, settings: str, source: str) -> Variables:
    """Folds the config's channel order, mean and deviation into the first convolution."""
    mean, deviation = (stated_numbers(settings, name, 3) for name in ("mean", "std"))
    if not (mean and deviation):
        return variables
    # Unless told, 0.x's Normalize turns OpenCV's BGR into RGB, and 1.x's preprocessor does not.
    stated = stated_values(settings, "to_rgb|bgr_to_rgb")
    rgb = stated[-1] if stated else "DataPreprocessor" not in settings
    return renormalised(variables, mean, deviation, bgr=not rgb, source=source)
