"""Reading S2ANet's state dict, as MMRotate 0.3.4, MMRotate 1.x or csuhan/s2anet wrote it."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from rs_core.layers.resnet import ResNetConfig
from rs_core.weights.porting import Tensors, Variables, length_of, port, renamer
from rs_core.weights.resnet import TORCHVISION_RULES, depth_of
from s2a_jax.config import AnchorForm, S2ANetConfig
from s2a_jax.model import S2ANet
from s2a_jax.stated_settings import check_settings, for_our_pixels, stated_anchor_scale


@dataclass(frozen=True)
class _Form:
    """Where a code base keeps the heads' weights, and how its anchors differ from ours.

    The names are replacements for the patterns in `key`, whose groups are the branch (`cls` or
    `reg`) and a layer's or a level's index.
    """

    fam: tuple[str, str]  # a hidden layer, and the last one
    odm: tuple[str, str]
    align: str
    oriented: str
    anchor_form: AnchorForm = "corner"
    turned_anchors: bool = False

    def key(self, name: str) -> str:
        """From one of our dotted paths to the key in the state dict."""
        rules = [
            *TORCHVISION_RULES,
            (r"pyramid\.lateral(\d)", r"neck.lateral_convs.\1.conv"),
            (r"pyramid\.out(\d)", r"neck.fpn_convs.\1.conv"),
            (r"heads\.fam_(cls|reg)\.conv(\d)", self.fam[0]),
            (r"heads\.fam_(cls|reg)\.out", self.fam[1]),
            (r"heads\.odm_(cls|reg)\.conv(\d)", self.odm[0]),
            (r"heads\.odm_(cls|reg)\.out", self.odm[1]),
            (r"heads\.align(\d)", self.align),
            (r"heads\.oriented", self.oriented),
        ]
        return renamer(rules)(name)


def _csuhan(head: str, anchor_form: AnchorForm) -> _Form:
    return _Form(
        fam=(rf"{head}.fam_\1_convs.\2.conv", rf"{head}.fam_\1"),
        odm=(rf"{head}.odm_\1_convs.\2.conv", rf"{head}.odm_\1"),
        align=f"{head}.align_conv.deform_conv",  # one kernel serves every level
        oriented=f"{head}.or_conv",
        anchor_form=anchor_form,
    )


_MMROTATE_0 = _Form(
    fam=(r"fam_head.\1_convs.\2.conv", r"fam_head.retina_\1"),
    odm=(r"odm_head.\1_convs.\2.conv", r"odm_head.odm_\1"),
    align=r"align_conv.ac.\1.deform_conv",
    oriented="odm_head.or_conv",
)
_MMROTATE_1 = _Form(
    fam=(r"bbox_head_init.\1_convs.\2.conv", r"bbox_head_init.retina_\1"),
    odm=(r"bbox_head_refine.0.\1_convs.\2.conv", r"bbox_head_refine.0.retina_\1"),
    align="bbox_head_refine.0.feat_refine_module.deform_conv",  # one kernel serves every level
    oriented="bbox_head_refine.0.or_conv",
    turned_anchors=True,
)
_FORMS = {  # by how a key of theirs starts
    ("fam_head.", "odm_head."): _MMROTATE_0,
    ("bbox_head_refine.0.or_conv.",): _MMROTATE_1,
    ("bbox_head.fam_",): _csuhan("bbox_head", "centre"),
    ("rbox_head.fam_",): _csuhan("rbox_head", "centre_inset"),  # its first version
}
_UNUSED = r".*\.or_conv\.indices|.box_head\.or_pool\.conv\..*"


def is_s2anet(tensors: Tensors) -> bool:
    return any(key.startswith(starts) for starts in _FORMS for key in tensors)


def convert_s2anet(tensors: Tensors, source: str, settings: str = "") -> tuple[S2ANet, Variables]:
    """The model and its variables.

    Args:
        source: Names the file in messages.
        settings: The text of the config that it was trained with, if the file holds it.
    """
    check_settings(settings, source)
    form = next(f for starts, f in _FORMS.items() if any(k.startswith(starts) for k in tensors))
    if "rbox_head" in settings:  # csuhan's upgrade script renames the keys, and nothing else
        form = replace(form, anchor_form="centre_inset")
    model = _model_of(tensors, form, settings)

    # A script of csuhan's strips FAM's class branch, which only training uses.
    stripped = form.anchor_form != "corner" and not any(".fam_cls" in key for key in tensors)
    inputs = jax.random.key(0), jax.ShapeDtypeStruct((1, 128, 128, 3), jnp.float32)
    template = model.lazy_init(*inputs) if stripped else jax.eval_shape(model.init, *inputs)
    variables = _port(dict(template), tensors, source, form, ".*fam_cls.*" if stripped else "")
    if form.turned_anchors:
        _turn_back(variables["params"]["heads"]["fam_reg"]["out"])
    return model, for_our_pixels(variables, settings, source)


def port_s2anet(template: Variables, tensors: Tensors, source: str) -> Variables:
    """Fills `template`, which is all or part of a model's variables, from MMRotate 0.3.4's keys."""
    return _port(template, tensors, source, _MMROTATE_0)


def _model_of(tensors: Tensors, form: _Form, settings: str) -> S2ANet:
    """The model that these weights belong to, with MMRotate's caps on detections."""
    bottleneck = any(key.startswith("backbone.") and ".conv3." in key for key in tensors)
    depth = depth_of(tensors, r"backbone\.layer3\.(\d+)\.", bottleneck)
    config = S2ANetConfig(
        backbone=ResNetConfig(depth, width=length_of(tensors, "backbone.conv1.weight")),
        channels=length_of(tensors, "neck.fpn_convs.0.conv.weight"),
        sea=False,
        hqfpn=False,
        max_iou_hq=False,
        anchor_scale=stated_anchor_scale(settings),
        anchor_form=form.anchor_form,
        cells_per_level=2000,
        max_detections=2000,
    )
    return S2ANet(config, length_of(tensors, form.key("heads.odm_cls.out.weight")))


def _port(
    template: Variables, tensors: Tensors, source: str, form: _Form, optional: str = ""
) -> Variables:
    oriented = form.key("heads.oriented.weight")
    last = [form.key(f"heads.fam_{branch}.out.weight") for branch in ("cls", "reg")]
    reshaped = dict(tensors)
    for key, tensor in tensors.items():
        if key == oriented and tensor.shape[2:] == (1, 3, 3):
            reshaped[key] = tensor[:, :, 0]  # the input has a single orientation
        elif key in last and tensor.shape[2:] == (1, 1):
            reshaped[key] = np.pad(tensor, ((0, 0), (0, 0), (1, 1), (1, 1)))
    return port(template, reshaped, form.key, source=source, unused=_UNUSED, optional=optional)


def _turn_back(layer: dict[str, np.ndarray]) -> None:
    """Restates FAM's last layer, learnt on squares turned by a quarter, for upright ones."""
    for weights in layer.values():
        weights[..., :2] = weights[..., [1, 0]] * (-1, 1)
    layer["bias"][4] += 0.5  # in half turns
