"""Box and sampling operations on arrays alone. All work under jit and vmap.

A rotated box is (cx, cy, w, h, angle) in pixels and radians, y down, positive clockwise on
screen. An upright box is (x1, y1, x2, y2) unless its name says otherwise.
"""

from rs_core.ops.coder import decode_deltas, encode_deltas
from rs_core.ops.nms import multiclass_rotated_nms, rotated_nms
from rs_core.ops.overlap import paired_rotated_intersection, paired_rotated_iou
from rs_core.ops.pairwise import rotated_iou
from rs_core.ops.rboxes import (
    long_side_first,
    points_in_rboxes,
    polygons_to_rboxes,
    rboxes_to_polygons,
    wrap_angle,
)
from rs_core.ops.sampling import bilinear_sample
from rs_core.ops.upright import cxcywh_to_xyxy, paired_giou, paired_iou, xyxy_to_cxcywh

__all__ = [
    "bilinear_sample",
    "cxcywh_to_xyxy",
    "decode_deltas",
    "encode_deltas",
    "long_side_first",
    "multiclass_rotated_nms",
    "paired_giou",
    "paired_iou",
    "paired_rotated_intersection",
    "paired_rotated_iou",
    "points_in_rboxes",
    "polygons_to_rboxes",
    "rboxes_to_polygons",
    "rotated_iou",
    "rotated_nms",
    "wrap_angle",
    "xyxy_to_cxcywh",
]
