"""GRAPH-BERT (Zhang, Zhang, Xia and Sun, 2020, arXiv:2001.05140).

A node becomes a sequence: itself, then its k most intimate nodes. A BERT encoder reads it.
Shapes: B targets, S = k + 1 slots, U distinct nodes, F features, H hidden units.
"""

from collections.abc import Sequence
from functools import cache
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, initialization

from graphbert_cli.models.base import Encoding, GraphData, NodeModel
from graphbert_cli.models.bert_layer import LAYER_NORM_EPS, BertLayer
from graphbert_cli.models.context_batcher import ContextBatch, ContextBatcher, frequent_codes
from graphbert_cli.models.dropout import dropout
from graphbert_cli.models.rows import FeatureMap
from graphbert_cli.settings import Settings

_INITIAL_DEVIATION = 0.02


class GraphBertConfig(PreTrainedConfig):
    model_type = "graphbert"

    feature_size: int = 1
    output_size: int = 0  # of the second residual term, which goes straight to a task's scores
    k: int = 7
    hidden_size: int = 32
    intermediate_size: int = 32
    num_attention_heads: int = 2
    num_hidden_layers: int = 2
    embeddings: str = "features+role+rank+hop"
    tables: str = "learned"
    residual: str = "graph-raw"
    dropout: float = 0.5
    attention_dropout: float = 0.3
    # The WL codes with a role vector, in hexadecimal: many JSON readers round 64-bit numbers.
    role_codes: list[str] | tuple[str, ...] = ()


class GraphBert(NodeModel):
    config_class = GraphBertConfig

    def __init__(self, config: GraphBertConfig) -> None:
        super().__init__(config)
        hidden, used = config.hidden_size, config.embeddings.split("+")
        self.inputs = nn.ModuleDict()
        if "features" in used:
            self.inputs["token"] = FeatureMap(config.feature_size, hidden)
        if config.residual != "none":
            self.inputs["residual"] = FeatureMap(config.feature_size, hidden)
        # A context is connected through nodes at least as close, so hops seldom pass k.
        sizes = {"role": len(config.role_codes) + 1, "rank": config.k + 1, "hop": config.k + 2}
        table = nn.Embedding if config.tables == "learned" else Sinusoids
        self.tables = nn.ModuleDict({n: table(sizes[n], hidden) for n in sizes if n in used})
        self.token_norm = nn.LayerNorm(hidden, eps=LAYER_NORM_EPS)
        self.layers = nn.ModuleList(
            BertLayer(
                hidden,
                config.num_attention_heads,
                config.intermediate_size,
                config.dropout,
                config.attention_dropout,
            )
            for _ in range(config.num_hidden_layers)
        )
        self.readout = None
        if config.output_size and config.residual != "none":
            self.readout = FeatureMap(config.feature_size, config.output_size)
        self.post_init()

    def forward(self, batch: ContextBatch) -> Encoding:
        tokens = self.embed(batch)  # [B, S, H]
        residual = self.residual(batch)  # [B, 1, H]
        for layer in self.layers:
            tokens = layer(tokens, batch.mask)
            if residual is not None:
                tokens = tokens + residual
        share = batch.mask / batch.mask.sum(1, keepdim=True)
        vectors = (tokens * share[..., None]).sum(1)  # fusion: the mean of the filled slots
        if self.readout is None:
            return Encoding(vectors)
        return Encoding(vectors, self.readout(batch.residual_features, batch.residual_scale))

    def embed(self, batch: ContextBatch) -> Tensor:
        """A token is the sum of a node's features, its WL role, its rank and its hop distance."""
        device, hidden = batch.slots.device, self.config.hidden_size
        # Each distinct node is projected once; only the short vectors are gathered.
        nodes = torch.zeros(len(batch.roles), hidden, device=device)  # [U, H]
        if "token" in self.inputs:
            nodes = nodes + self.inputs["token"](batch.features)
        if "role" in self.tables:
            nodes = nodes + _gather(self.tables["role"].weight, batch.roles)
        tokens = _gather(nodes, batch.slots)  # [B, S, H]
        if "rank" in self.tables:
            tokens = tokens + self.tables["rank"].weight[: tokens.shape[1]]
        if "hop" in self.tables:
            hops = batch.hops.clamp(max=self.config.k + 1)
            tokens = tokens + _gather(self.tables["hop"].weight, hops)
        return dropout(self.token_norm(tokens), self.config.dropout, self.training)

    def residual(self, batch: ContextBatch) -> Tensor | None:
        """The target's row of Linear(X) (`raw`) or of Â·Linear(X) (`graph-raw`)."""
        if "residual" not in self.inputs:
            return None
        return self.inputs["residual"](batch.residual_features, batch.residual_scale)[:, None]

    @classmethod
    def create(
        cls, settings: Settings, graphs: Sequence[GraphData], outputs: int, earlier: Self | None
    ) -> Self:
        if earlier:
            codes = earlier.vocabulary
        else:
            codes = frequent_codes(np.concatenate([g.wl_codes for g in graphs]), settings.roles)
        config = GraphBertConfig(
            feature_size=int(graphs[0].features.shape[1]),
            output_size=outputs if settings.readout == "residual" else 0,
            k=settings.k,
            hidden_size=settings.hidden,
            intermediate_size=settings.feed_forward,
            num_attention_heads=settings.heads,
            num_hidden_layers=settings.layers,
            embeddings=settings.embeddings,
            tables=settings.tables,
            residual=settings.residual,
            dropout=settings.dropout,
            attention_dropout=settings.attention_dropout,
            role_codes=[f"{code:016x}" for code in codes],
        )
        return cls(config)

    @property
    def vocabulary(self) -> np.ndarray:
        return np.array([int(code, 16) for code in self.config.role_codes], np.uint64)

    def batcher(self, graph: GraphData) -> ContextBatcher:
        return ContextBatcher(graph, self.device, self.vocabulary, self.config.residual, self.width)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.LayerNorm):
            initialization.ones_(module.weight)
        elif isinstance(module, nn.Linear | nn.Embedding | FeatureMap):
            initialization.normal_(module.weight, std=_INITIAL_DEVIATION)
        if isinstance(module, nn.LayerNorm | nn.Linear | FeatureMap):
            initialization.zeros_(module.bias)


class Sinusoids(nn.Module):
    """The paper's fixed table. Row x holds sin(x/10000^(2l/d)) and cos(x/10000^((2l+1)/d))."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.rows, self.width = rows, width
        # The table is derived, not stored; this empty buffer only follows the model's device.
        self.place: Tensor
        self.register_buffer("place", torch.empty(0), persistent=False)

    @property
    def weight(self) -> Tensor:
        return _sinusoids(self.rows, self.width, self.place.device)


@cache
def _sinusoids(rows: int, width: int, device: torch.device) -> Tensor:
    angles = np.arange(rows)[:, None] / 10000 ** (np.arange(width) / width)
    table = np.where(np.arange(width) % 2 == 0, np.sin(angles), np.cos(angles))
    return torch.tensor(table, dtype=torch.float32, device=device)


def _gather(table: Tensor, rows: Tensor) -> Tensor:
    """table[rows], through the operator with the quickest gradient on a CPU."""
    return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)
