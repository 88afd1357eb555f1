"""The detector's settings. With `sea`, `hqfpn` and `max_iou_hq` off, the defaults are S2ANet."""

from dataclasses import dataclass, field
from typing import Literal

from rs_core.errors import UserError
from rs_core.layers.resnet import ResNetConfig
from rs_core.settings import Settings

type AnchorForm = Literal["corner", "centre", "centre_inset"]


@dataclass(frozen=True)
class S2ANetConfig(Settings):
    """The `model` section of a detection config.

    Attributes:
        channels: Width of the pyramid and the heads.
        sea: Self-attention and ECA on each lateral map.
        max_keys: SEA pools its keys and values down to this many positions.
        hqfpn: A bottom-up path after the top-down one.
        max_iou_hq: An object cannot take an anchor from a match better by `constant_factor`.
        head_norm: LayerNorm after each hidden convolution of the heads' branches.
        anchor_scale: An anchor's side, in strides.
        anchor_form: What FAM's deltas start from: an anchor on its cell's `corner`, as in MMRotate;
            on its `centre`, as in csuhan/s2anet; or there and a pixel smaller, as in its first
            version.
        positive_share: An anchor is also positive at this share of its object's best IoU.
        iou_loss_weight: Weight of 1 - rotated IoU, added to each head's box loss.
        box_loss_weight: Of each head's whole box loss, beside its class loss.
        smooth_angles: Box targets have no jump where the angle wraps. FAM then has no IoU loss.
        iou_scores: ODM learns to score a box by its IoU, so that NMS keeps the best-placed one.
        cells_per_level: At most this many cells of a level are decoded.
        max_detections: At most this many detections are kept in a tile.
    """

    backbone: ResNetConfig = field(default_factory=ResNetConfig)
    channels: int = 256
    sea: bool = True
    max_keys: int | None = None
    hqfpn: bool = True
    max_iou_hq: bool = True
    constant_factor: float = 0.6
    head_norm: bool = False
    anchor_scale: float = 4.0
    anchor_form: AnchorForm = "corner"
    positive_share: float | None = None
    iou_loss_weight: float = 0.0
    box_loss_weight: float = 1.0
    smooth_angles: bool = False
    iou_scores: bool = False
    cells_per_level: int | None = None
    max_detections: int | None = None

    def __post_init__(self) -> None:
        self.require_positive("channels", "max_keys", "constant_factor", "anchor_scale")
        self.require_positive("positive_share", "cells_per_level", "max_detections")
        self.require_positive("box_loss_weight")
        if self.channels % 8:
            raise UserError(f"channels must be a multiple of 8, not {self.channels}")
