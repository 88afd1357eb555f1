"""Reading the state dict of MMRotate 0.3.4's S2ANet."""

import jax
import jax.numpy as jnp

from rs_core.layers.resnet import ResNetConfig
from rs_core.weights.porting import Tensors, Variables, length_of, port, renamer
from rs_core.weights.resnet import TORCHVISION_RULES, depth_of
from s2a_jax.config import S2ANetConfig
from s2a_jax.model import S2ANet

_RULES = [
    *TORCHVISION_RULES,
    (r"pyramid\.lateral(\d)", r"neck.lateral_convs.\1.conv"),
    (r"pyramid\.out(\d)", r"neck.fpn_convs.\1.conv"),
    (r"heads\.(fam|odm)_(cls|reg)\.conv(\d)", r"\1_head.\2_convs.\3.conv"),
    (r"heads\.fam_(cls|reg)\.out", r"fam_head.retina_\1"),
    (r"heads\.odm_(cls|reg)\.out", r"odm_head.odm_\1"),
    (r"heads\.align(\d)", r"align_conv.ac.\1.deform_conv"),
    (r"heads\.oriented", "odm_head.or_conv"),
]
_ORIENTED = "odm_head.or_conv.weight"


def is_s2anet(tensors: Tensors) -> bool:
    return any(key.startswith(("fam_head.", "odm_head.")) for key in tensors)


def s2anet_of(tensors: Tensors) -> S2ANet:
    """The model that these weights belong to, with MMRotate's caps on detections."""
    bottleneck = any(key.startswith("backbone.") and ".conv3." in key for key in tensors)
    depth = depth_of(tensors, r"backbone\.layer3\.(\d+)\.", bottleneck)
    config = S2ANetConfig(
        backbone=ResNetConfig(depth, width=length_of(tensors, "backbone.conv1.weight")),
        channels=length_of(tensors, "neck.fpn_convs.0.conv.weight"),
        sea=False,
        hqfpn=False,
        max_iou_hq=False,
        cells_per_level=2000,
        max_detections=2000,
    )
    return S2ANet(config, length_of(tensors, "odm_head.odm_cls.weight"))


def port_s2anet(template: Variables, tensors: Tensors, source: str) -> Variables:
    """Fills `template`, which is all or part of a model's variables."""
    tensors = dict(tensors)
    if _ORIENTED in tensors and tensors[_ORIENTED].ndim == 5 and tensors[_ORIENTED].shape[2] == 1:
        tensors[_ORIENTED] = tensors[_ORIENTED][:, :, 0]  # the input has a single orientation
    return port(template, tensors, renamer(_RULES), source=source, unused=r".*or_conv\.indices")


def convert_s2anet(tensors: Tensors, source: str) -> tuple[S2ANet, Variables]:
    """The model and its variables. `source` names the file in messages."""
    model = s2anet_of(tensors)
    template = jax.eval_shape(model.init, jax.random.key(0), jnp.zeros((1, 128, 128, 3)))
    return model, port_s2anet(template, tensors, source)
