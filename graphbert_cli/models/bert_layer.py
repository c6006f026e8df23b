"""A BERT layer for very many, very short sequences.

It computes what transformers' `BertLayer` does, and a test holds the two equal. It is here for
speed, which `benchmarks/speed.py` measures.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from graphbert_cli.models.kernels.add_norm import add_norm
from graphbert_cli.models.kernels.short_attention import short_attention

LAYER_NORM_EPS = 1e-12


class BertLayer(nn.Module):
    def __init__(
        self, hidden: int, heads: int, feed_forward: int, dropout: float, attention_dropout: float
    ) -> None:
        super().__init__()
        self.heads, self.dropout, self.attention_dropout = heads, dropout, attention_dropout
        self.query = nn.Linear(hidden, hidden)
        self.key_value = nn.Linear(hidden, 2 * hidden)
        self.attention_output = nn.Linear(hidden, hidden)
        self.attention_norm = nn.LayerNorm(hidden, eps=LAYER_NORM_EPS)
        self.expand = nn.Linear(hidden, feed_forward)
        self.contract = nn.Linear(feed_forward, hidden)
        self.output_norm = nn.LayerNorm(hidden, eps=LAYER_NORM_EPS)

    def forward(self, tokens: Tensor, mask: Tensor, target_only: bool = False) -> Tensor:
        """tokens [B, S, H] and mask [B, S], which is False in empty slots -> [B, S, H].

        With `target_only`, just the first token's output is computed: [B, 1, H].
        """
        dropout, on_attention = (self.dropout, self.attention_dropout) if self.training else (0, 0)
        if target_only:
            mixed, tokens = self._attend_from_target(tokens, mask, on_attention), tokens[:, :1]
        else:
            attend = short_attention if tokens.device.type == "cpu" else fused_attention
            mixed = attend(
                self.query(tokens), self.key_value(tokens), mask, self.heads, on_attention
            )
        tokens = add_norm(self.attention_norm, tokens, self.attention_output(mixed), dropout)
        update = self.contract(functional.gelu(self.expand(tokens)))
        return add_norm(self.output_norm, tokens, update, dropout)

    def _attend_from_target(self, tokens: Tensor, mask: Tensor, dropout: float) -> Tensor:
        """As q·(Wₖ·h) = (Wₖᵀ·q)·h and Σ a·(Wᵥ·h) = Wᵥ·Σ a·h, no token needs a key or a value."""
        keys, values = self.key_value.weight.unflatten(0, (2, self.heads, -1))  # [heads, d, H]
        query = self.query(tokens[:, 0]).unflatten(1, (self.heads, -1)) * keys.shape[1] ** -0.5
        scores = torch.einsum("bhd,hde->bhe", query, keys) @ tokens.transpose(1, 2)
        weights = scores.masked_fill(~mask[:, None], -torch.inf).softmax(2)  # [B, heads, S]
        weights = functional.dropout(weights, dropout)
        bias = self.key_value.bias.view(2, self.heads, -1)[1] * weights.sum(2, keepdim=True)
        return (torch.einsum("bhe,hde->bhd", weights @ tokens, values) + bias).flatten(1)[:, None]

    def attention(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """softmax(Q·Kᵀ/√d), as [B, heads, query, key]."""
        query, key, _ = _by_head(self.query(tokens), self.key_value(tokens), self.heads)
        scores = query @ key.transpose(2, 3) * query.shape[3] ** -0.5
        return scores.masked_fill(~mask[:, None, None, :], -torch.inf).softmax(3)


def fused_attention(
    query: Tensor, key_value: Tensor, mask: Tensor, heads: int, dropout: float
) -> Tensor:
    """As `short_attention`, by torch's own fused kernels, for GPUs."""
    mixed = functional.scaled_dot_product_attention(
        *_by_head(query, key_value, heads), attn_mask=mask[:, None, None, :], dropout_p=dropout
    )
    return mixed.transpose(1, 2).flatten(2)


def _by_head(query: Tensor, key_value: Tensor, heads: int) -> tuple[Tensor, Tensor, Tensor]:
    """Q, K and V, each [B, heads, tokens, d]."""
    q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, *key_value.chunk(2, 2)))
    return q, k, v
