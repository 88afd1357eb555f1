"""Where a ResNet's weights are in timm's and torchvision's state dicts."""

from rs_core.layers.resnet import BLOCKS, Depth, ResNetConfig
from rs_core.weights.hub import load_tensors
from rs_core.weights.porting import Tensors, Variables, count_of, part_of, port, renamer, with_part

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


def depth_of(tensors: Tensors, third_stage: str, bottleneck: bool) -> Depth:
    """The depth nearest to a state dict's, by the blocks that the pattern `third_stage` finds."""
    blocks = count_of(tensors, third_stage)
    depths = [depth for depth in BLOCKS if (depth >= 50) == bottleneck]
    return min(depths, key=lambda depth: abs(BLOCKS[depth][2] - blocks))
