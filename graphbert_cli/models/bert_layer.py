"""A BERT layer for very many, very short sequences.

It computes what transformers' `BertLayer` does, and a test holds the two equal. It is here for
speed: one product gives queries, keys and values, and dropout is cheap.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from graphbert_cli.models.dropout import dropout

LAYER_NORM_EPS = 1e-12


class BertLayer(nn.Module):
    def __init__(
        self, hidden: int, heads: int, feed_forward: int, dropout: float, attention_dropout: float
    ) -> None:
        super().__init__()
        self.heads, self.dropout, self.attention_dropout = heads, dropout, attention_dropout
        self.query_key_value = nn.Linear(hidden, 3 * hidden)
        self.attention_output = nn.Linear(hidden, hidden)
        self.attention_norm = nn.LayerNorm(hidden, eps=LAYER_NORM_EPS)
        self.expand = nn.Linear(hidden, feed_forward)
        self.contract = nn.Linear(feed_forward, hidden)
        self.output_norm = nn.LayerNorm(hidden, eps=LAYER_NORM_EPS)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """tokens [B, S, H] and mask [B, S], which is False in empty slots -> [B, S, H]."""
        update = self.attention_output(self._attend(tokens, mask))
        tokens = self.attention_norm(tokens + dropout(update, self.dropout, self.training))
        update = self.contract(functional.gelu(self.expand(tokens)))
        return self.output_norm(tokens + dropout(update, self.dropout, self.training))

    def attention(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """softmax(Q·Kᵀ/√d), as [B, heads, query, key]."""
        query, key, _ = self._project(tokens)
        return _weights(query, key, mask)

    def _project(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """Q, K and V, each [B, heads, S, d]."""
        projected = self.query_key_value(tokens).unflatten(2, (3, self.heads, -1))
        return projected.permute(2, 0, 3, 1, 4).unbind()

    def _attend(self, tokens: Tensor, mask: Tensor) -> Tensor:
        query, key, value = self._project(tokens)
        rate = self.attention_dropout if self.training else 0.0
        if tokens.device.type == "cpu":
            mixed = dropout(_weights(query, key, mask), rate, self.training) @ value
        else:
            mixed = functional.scaled_dot_product_attention(
                query, key, value, mask[:, None, None, :], dropout_p=rate
            )
        return mixed.transpose(1, 2).flatten(2)


def _weights(query: Tensor, key: Tensor, mask: Tensor) -> Tensor:
    scores = query @ key.transpose(2, 3) * query.shape[3] ** -0.5
    return (scores + torch.where(mask, 0.0, -torch.inf)[:, None, None, :]).softmax(3)
