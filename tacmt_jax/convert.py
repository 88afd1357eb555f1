"""Reading the state dict of the authors' TACMT."""

import jax

from rs_core.layers.resnet import ResNetConfig
from rs_core.weights.attention import ATTENTION_RULES, unpacked
from rs_core.weights.porting import Tensors, Variables, count_of, length_of, port, renamer
from rs_core.weights.resnet import depth_of
from tacmt_jax.bert import BertShape
from tacmt_jax.bert_weights import BERT_RULES, BERT_UNUSED
from tacmt_jax.config import TACMTConfig
from tacmt_jax.model import TACMT
from tacmt_jax.rtdetr import RTDETR_RULES
from tacmt_jax.task import GroundingTask

_BODY = "backbone.0.body"
_FUSION = "trans_encoder.encoder"
_DECODER = "multi_stage_decoder.decoder"
_CROSS_MODAL_RULES = [
    (r"^word_proj", "bert_proj"),
    (r"\.text_attn", ".img2text_attn"),
    (r"\.image_attn", ".img2img_attn"),
    (r"\.image_proj", ".img_proj.layers.0"),
    (r"\.text_proj", ".text_proj.layers.0"),
    (r"\.norm_image", ".norm_img"),
    (r"\.norm_context", ".norm_modulated_img"),
    (r"\.alpha$", ".scale"),
    (r"^cross_modal(\d)", r"cross_modal_encoder.\1.encoder.encoder_layers.0"),
]
_DECODER_RULES = [
    (r"(_head\d*)\.linear", r"\1.layers."),
    (r"^decoder\.layer", f"{_DECODER}.decoder.layers."),
    (r"^decoder\.box_head", f"{_DECODER}.dec_bbox_head."),
    (r"^decoder\.position_head", f"{_DECODER}.query_pos_head"),
    (r"^selection\.box_head", f"{_DECODER}.enc_bbox_head"),
    (r"^selection\.output", f"{_DECODER}.enc_output.0"),
    (r"^selection\.norm", f"{_DECODER}.enc_output.1"),
]
_RULES = [
    *BERT_RULES,
    *RTDETR_RULES,
    (r"^backbone", _BODY),
    (r"^encoder", _FUSION),
    *_CROSS_MODAL_RULES,
    *_DECODER_RULES,
    *ATTENTION_RULES,
]


def is_tacmt(tensors: Tensors) -> bool:
    return any(key.startswith(("cross_modal_encoder.", _DECODER)) for key in tensors)


def tacmt_of(tensors: Tensors) -> TACMT:
    """The model that these weights belong to."""
    bottleneck = any(".branch2c." in key for key in tensors)
    depth = depth_of(tensors, rf"{_BODY}\.res_layers\.2\.blocks\.(\d+)\.", bottleneck)
    layers = f"{_DECODER}.decoder.layers"
    config = TACMTConfig(
        variant="released",
        backbone=ResNetConfig(
            depth, length_of(tensors, f"{_BODY}.conv1.conv1_3.conv.weight"), vd=True
        ),
        width=length_of(tensors, "bert_proj.weight"),
        heads=length_of(tensors, f"{layers}.0.cross_attn1.attention_weights.weight") // 12,
        feed_forward=length_of(tensors, f"{layers}.0.linear1.weight"),
        fusion_width=length_of(tensors, f"{_FUSION}.fpn_blocks.0.conv1.conv.weight"),
        fusion_depth=count_of(tensors, rf"{_FUSION}\.fpn_blocks\.0\.bottlenecks\.(\d+)\."),
        decoder_layers=count_of(tensors, rf"{layers}\.(\d+)\."),
    )
    hidden = length_of(tensors, "bert.embeddings.LayerNorm.weight")
    bert = BertShape(
        vocab_size=length_of(tensors, "bert.embeddings.word_embeddings.weight"),
        hidden_size=hidden,
        num_hidden_layers=count_of(tensors, r"bert\.encoder\.layer\.(\d+)\."),
        num_attention_heads=max(hidden // 64, 1),  # no shape tells; Google's BERTs all have this
        intermediate_size=length_of(tensors, "bert.encoder.layer.0.intermediate.dense.weight"),
        max_position_embeddings=length_of(tensors, "bert.embeddings.position_embeddings.weight"),
    )
    return TACMT(config, bert)


def convert_tacmt(tensors: Tensors, source: str) -> tuple[TACMT, Variables]:
    """The model and its variables. `source` names the file in messages."""
    model = tacmt_of(tensors)
    template = jax.eval_shape(GroundingTask(model).init, jax.random.key(0))
    return model, port(
        template, unpacked(tensors), renamer(_RULES), source=source, unused=BERT_UNUSED
    )
