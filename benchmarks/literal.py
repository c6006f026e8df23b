"""GRAPH-BERT written literally from its equations: the yardstick for speed, and a test oracle.

It has a dense inverse, the N×(k+1)×F tensor, an N×N loss, a whole-graph residual, and
transformers' own BERT layer.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertConfig
from transformers.models.bert.modeling_bert import BertLayer


def contexts(adjacency: sparse.csr_array, k: int, alpha: float = 0.15) -> tuple[np.ndarray, ...]:
    """Each node and its top k of S = α(I − (1−α)Ā)⁻¹, and their hops."""
    links = adjacency.toarray()
    scale = np.maximum(links.sum(1), 1e-9) ** -0.5
    links *= -(1 - alpha) * scale[:, None]
    links *= scale
    np.fill_diagonal(links, 1)
    intimacy = alpha * torch.linalg.inv(torch.from_numpy(links))
    members = intimacy.fill_diagonal_(np.inf).topk(k + 1).indices.numpy()
    del links, intimacy
    hops = sparse.csgraph.shortest_path(adjacency, unweighted=True)
    return members, np.minimum(np.take_along_axis(hops, members, 1), k + 1).astype(np.int64)


def bert_layer(hidden: int, heads: int, feed_forward: int) -> BertLayer:
    config = BertConfig(
        hidden_size=hidden,
        num_attention_heads=heads,
        intermediate_size=feed_forward,
        hidden_dropout_prob=0.5,
        attention_probs_dropout_prob=0.3,
        attn_implementation="eager",
    )
    return BertLayer(config)


class LiteralGraphBert(nn.Module):
    """The `official` recipe's network, with the graph inside it."""

    def __init__(
        self,
        features: np.ndarray,
        normalised_adjacency: sparse.csr_array,
        members: np.ndarray,
        hops: np.ndarray,
        roles: np.ndarray,
        classes: int,
        hidden: int = 32,
    ) -> None:
        super().__init__()
        self.features, self.hops = torch.from_numpy(features), torch.from_numpy(hops)
        self.adjacency = torch.from_numpy(normalised_adjacency.toarray())
        self.sparse_adjacency = self.adjacency.to_sparse()
        self.gathered = self.features[members]  # N×(k+1)×F
        self.roles = torch.from_numpy(roles[members])
        self.mask = torch.zeros(members.shape)  # additive
        width, slots = features.shape[1], members.shape[1]
        self.token, self.residual, self.readout = (
            nn.Linear(width, size) for size in (hidden, hidden, classes)
        )
        self.role, self.rank, self.hop = (
            nn.Embedding(size, hidden) for size in (int(roles.max()) + 1, slots, slots + 1)
        )
        self.norm = nn.LayerNorm(hidden, eps=1e-12)
        self.layers = nn.ModuleList(bert_layer(hidden, 2, hidden) for _ in range(2))
        self.decoder, self.classifier = nn.Linear(hidden, width), nn.Linear(hidden, classes)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)

    def forward(self, nodes: Tensor | slice, with_residual: bool = True) -> Tensor:
        tokens = self.token(self.gathered[nodes]) + self.role(self.roles[nodes])
        tokens = tokens + self.rank.weight + self.hop(self.hops[nodes])
        tokens = functional.dropout(self.norm(tokens), 0.5, self.training)
        residual: Tensor | float = 0.0
        if with_residual:
            residual = (self.sparse_adjacency @ self.residual(self.features))[nodes][:, None]
        for layer in self.layers:
            tokens = layer(tokens, self.mask[nodes][:, None, None, :]) + residual
        filled = (self.mask[nodes] == 0)[..., None]
        return (tokens * filled).sum(1) / filled.sum(1)

    def scores(self, nodes: Tensor) -> Tensor:
        direct = (self.sparse_adjacency @ self.readout(self.features))[nodes]
        return self.classifier(self(nodes)) + direct

    def attribute_loss(self) -> Tensor:
        return functional.mse_loss(self.decoder(self(slice(None), False)), self.features)

    def structure_loss(self) -> Tensor:
        units = functional.normalize(self(slice(None), False))
        return functional.mse_loss(units @ units.T, self.adjacency)
