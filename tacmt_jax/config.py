"""The grounding model's settings. The defaults are the paper's sizes."""

from dataclasses import dataclass, field
from typing import Literal

from rs_core.errors import UserError
from rs_core.layers.resnet import ResNetConfig
from rs_core.settings import Settings

RELEASED_WORDS = 40  # the authors pad every phrase to this, and their model sees the padding


@dataclass(frozen=True)
class TextConfig(Settings):
    """The text encoder.

    Attributes:
        pretrained: A BERT's hub name or local folder. If not set, a BERT of `width` and `layers`
            is trained from scratch, with the training phrases' words as its vocabulary.
    """

    pretrained: str | None = None
    width: int = 64
    layers: int = 2
    dropout: float = 0.1

    def __post_init__(self) -> None:
        self.require_positive("width", "layers")
        self.require_fraction("dropout")
        if self.width % 16:
            raise UserError(f"width must be a multiple of 16, not {self.width}")


@dataclass(frozen=True)
class TACMTConfig(Settings):
    """The `model` section of a grounding config.

    Attributes:
        variant: `paper` follows the paper's equations; `released` is the authors' code exactly.
        rtdetr: RT-DETR weights that start the backbone and the fusion, in place of
            `backbone.pretrained`: a .pth file, or a hub name or folder.
        fusion_width: Inside the fusion blocks; `width` if not set.
        fusion_depth: RepConvs in each fusion block.
        train_fusion_norm: The fusion's BatchNorm uses the batch's statistics in training.
        max_keys: Image-to-image attention pools its keys down to this many positions.
        selection_loss: Trains the choice of the first box, which the paper leaves untrained.
        proposals: Every token proposes a box, and selection ranks those. Needs `selection_loss`.
        coarse_text: The finest level takes its VL from the next, which is a quarter of the size.
    """

    variant: Literal["paper", "released"] = "paper"
    backbone: ResNetConfig = field(default_factory=lambda: ResNetConfig(vd=True))
    rtdetr: str | None = None
    text: TextConfig = field(default_factory=TextConfig)
    width: int = 256
    heads: int = 8
    feed_forward: int = 2048
    fusion_width: int | None = None
    fusion_depth: int = 3
    train_fusion_norm: bool = True
    decoder_layers: int = 6
    max_keys: int | None = None
    dropout: float = 0.1
    selection_loss: bool = False
    proposals: bool = False
    coarse_text: bool = False

    def __post_init__(self) -> None:
        self.require_positive("width", "heads", "feed_forward", "decoder_layers", "max_keys")
        self.require_positive("fusion_width", "fusion_depth")
        self.require_fraction("dropout")
        if self.width % 4 or self.width % self.heads:
            raise UserError(f"width must be a multiple of 4 and of heads, not {self.width}")
        if self.proposals and not self.selection_loss:
            raise UserError("proposals needs selection_loss: turn both on, or both off")
        # RT-DETR's shallower ResNets have a convolution in their first shortcut, and ours do not.
        if self.rtdetr and not (self.backbone.vd and self.backbone.depth >= 50):
            raise UserError("rtdetr needs a backbone with vd: true and a depth of 50 or 101")

    @property
    def released(self) -> bool:
        return self.variant == "released"
