"""Starting the backbone and the fusion from RT-DETR (Zhao et al., 2024), whose design they have."""

from pathlib import Path

from rs_core.errors import UserError
from rs_core.weights.attention import ATTENTION_RULES, unpacked
from rs_core.weights.hub import load_tensors
from rs_core.weights.porting import Tensors, Variables, port, renamer, state_dict_in
from rs_core.weights.torch_pickle import load_torch_file

_BACKBONE_RULES = [
    (r"^(backbone\..*)(?<!norm)\.weight$", r"\1.conv.weight"),
    (r"^backbone\.stem(\d)", r"backbone.conv1.conv1_\1"),
    (r"^(backbone\.layer1_\d+)\.shortcut", r"\1.short"),
    (r"^(backbone\.layer\d_\d+)\.shortcut", r"\1.short.conv"),
    *((rf"^(backbone\.layer\d_\d+)\.conv{i}", rf"\1.branch2{c}") for i, c in enumerate("abc", 1)),
    *((rf"^backbone\.layer{i + 1}_", f"backbone.res_layers.{i}.blocks.") for i in range(4)),
]
_FUSION_RULES = [
    (r"^fusion\.project(\d)\.norm", r"fusion.input_proj.\1.1"),
    (r"^fusion\.project(\d)", r"fusion.input_proj.\1.0"),
    (r"^(fusion\.(lateral|shrink|top_down|bottom_up).*)(?<!norm)\.weight$", r"\1.conv.weight"),
    (r"^fusion\.transformer", "fusion.encoder.0.layers.0"),
    (r"^fusion\.lateral", "fusion.lateral_convs."),
    (r"^fusion\.shrink", "fusion.downsample_convs."),
    (r"^fusion\.top_down", "fusion.fpn_blocks."),
    (r"^fusion\.bottom_up", "fusion.pan_blocks."),
    (r"\.rep(\d)", r".bottlenecks.\1"),
    (r"^fusion", "encoder"),
]
RTDETR_RULES = [*_BACKBONE_RULES, *_FUSION_RULES]

# From the keys of Hugging Face's port, and of RT-DETRv2, to those of RT-DETR's own repository.
_OTHER_NAMES = [
    (r"^model\.", ""),
    (r"^backbone\.model\.encoder\.stages\.(\d)\.layers", r"backbone.res_layers.\1.blocks"),
    *(
        (rf"^backbone\.model\.embedder\.embedder\.{i}", f"backbone.conv1.conv1_{i + 1}")
        for i in range(3)
    ),
    *((rf"\.layer\.{i}\.", f".branch2{letter}.") for i, letter in enumerate("abc")),
    (r"\.shortcut\.1\.", ".short.conv."),
    (r"\.shortcut\.", ".short."),
    (r"\.convolution\.", ".conv."),
    (r"\.normalization\.", ".norm."),
    (r"^encoder_input_proj", "encoder.input_proj"),
    (r"\.fc(\d)\.", r".linear\1."),
    (r"\.self_attn_layer_norm\.", ".norm1."),
    (r"\.final_layer_norm\.", ".norm2."),
    *((rf"\.{p[0]}_proj\.(\w+)$", rf".in_proj_\1 ({p})") for p in ("query", "key", "value")),
    (r"(input_proj\.\d)\.conv\.", r"\1.0."),
    (r"(input_proj\.\d)\.norm\.", r"\1.1."),
]


def is_rtdetr(tensors: Tensors) -> bool:
    """Whether a state dict, in either naming, has RT-DETR's encoder."""
    return any(k.removeprefix("model.").startswith("encoder.fpn_blocks.") for k in tensors)


def with_rtdetr(variables: Variables, source: str) -> Variables:
    """`variables`, with `backbone` and `fusion` from a .pth file, a hub model or its folder.

    The backbone must fit. A fusion weight that does not keeps its value, as in TACMT's recipe,
    whose feed-forward layer is twice as wide as RT-DETR's.
    """
    tensors = _read(source)
    parts = ("backbone", "fusion")
    ported = port(
        {kind: {name: tree[name] for name in parts} for kind, tree in variables.items()},
        tensors,
        renamer([*RTDETR_RULES, *ATTENTION_RULES]),
        source=source,
        unused=r"(?!backbone\.|encoder\.).*",  # its decoder
        optional=r"encoder\..*",
    )
    return {kind: tree | ported[kind] for kind, tree in variables.items()}


def _read(source: str) -> Tensors:
    path = Path(source).expanduser()
    if path.suffix in (".pth", ".pt"):
        tensors = state_dict_in(load_torch_file(path), source)
    else:
        tensors = load_tensors(source)
    if not is_rtdetr(tensors):
        raise UserError(
            f"{source} is not an RT-DETR: its weights start with {', '.join(list(tensors)[:3])}. "
            "ImageNet weights go in model.backbone.pretrained."
        )
    rename = renamer(_OTHER_NAMES)
    return unpacked({rename(key): tensor for key, tensor in tensors.items()})
