"""BERT (Devlin et al., 2019) without its pooler, and where its weights are in a state dict."""

from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from rs_core.layers.norm import layer_norm
from rs_core.weights.hub import load_tensors
from rs_core.weights.porting import Variables, port, renamer
from tacmt_jax.blocks import EncoderLayer, dropped

BERT_RULES = [
    (r"bert\.(\w+_embeddings)", r"bert.embeddings.\1"),
    (r"bert\.norm\.", "bert.embeddings.LayerNorm."),
    (r"(bert\.layer\d+)\.self_attn\.out\.", r"\1.attention.output.dense."),
    (r"(bert\.layer\d+)\.self_attn\.", r"\1.attention.self."),
    (r"(bert\.layer\d+)\.norm1", r"\1.attention.output.LayerNorm"),
    (r"(bert\.layer\d+)\.linear1", r"\1.intermediate.dense"),
    (r"(bert\.layer\d+)\.linear2", r"\1.output.dense"),
    (r"(bert\.layer\d+)\.norm2", r"\1.output.LayerNorm"),
    (r"bert\.layer(\d+)", r"bert.encoder.layer.\1"),
]
BERT_UNUSED = r"bert\.(pooler\..*|cls\..*|embeddings\.position_ids)"


@dataclass(frozen=True)
class BertShape:
    """A BERT's sizes, under the names of its `config.json`."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12


class Bert(nn.Module):
    """Takes [..., T] token ids and their mask to every layer's [..., T, hidden] output."""

    shape: BertShape
    dropout: float = 0.1

    @nn.compact
    def __call__(
        self, tokens: Array, mask: Array, *, train: bool = False, dtype: DTypeLike = jnp.float32
    ) -> list[Array]:
        shape, init = self.shape, nn.initializers.normal(0.02)

        def embed(ids: Array, count: int, name: str) -> Array:
            return nn.Embed(count, shape.hidden_size, embedding_init=init, name=name)(ids)

        positions = jnp.arange(tokens.shape[-1])
        x = embed(tokens, shape.vocab_size, "word_embeddings")
        x += embed(jnp.zeros_like(positions), shape.type_vocab_size, "token_type_embeddings")
        x += embed(positions, shape.max_position_embeddings, "position_embeddings")
        x = layer_norm(x, "norm", epsilon=shape.layer_norm_eps).astype(dtype)
        x = dropped(x, self.dropout, train)

        outputs = []
        for i in range(shape.num_hidden_layers):
            x = EncoderLayer(
                shape.num_attention_heads,
                shape.intermediate_size,
                self.dropout,
                inner_dropout=0.0,
                epsilon=shape.layer_norm_eps,
                name=f"layer{i}",
            )(x, mask=mask, train=train)
            outputs.append(x)
        return outputs


def pretrained_bert(template: Variables, model: str) -> Variables:
    """The variables of a `Bert`, from a hub name or a local folder."""
    modern = renamer([(r"^(bert\.)?", "bert."), (r"\.gamma$", ".weight"), (r"\.beta$", ".bias")])
    tensors = {modern(key): tensor for key, tensor in load_tensors(model).items()}
    torch_key = renamer([("^", "bert."), *BERT_RULES])
    return port(template, tensors, torch_key, source=model, unused=BERT_UNUSED)
