"""BERT (Devlin et al., 2019) without its pooler."""

from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from rs_core.layers.norm import layer_norm
from tacmt_jax.blocks import EncoderLayer, dropped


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
