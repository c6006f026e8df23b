"""GRAPH-BERT (Zhang, Zhang, Xia and Sun, 2020, arXiv:2001.05140).

A node becomes a sequence: itself, then its k most intimate nodes. A BERT encoder reads it.
Shapes: B targets, S = k + 1 slots, U distinct nodes, F features, H hidden units.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, initialization

from graphbert_cli.host import require_memory
from graphbert_cli.models.base import Encoding, GraphData, NodeModel
from graphbert_cli.models.bert_layer import LAYER_NORM_EPS, BertLayer
from graphbert_cli.models.context_batcher import ContextBatch, ContextBatcher, frequent_codes
from graphbert_cli.models.kernels.dropout import dropout
from graphbert_cli.models.rows import FeatureMap, drop_features
from graphbert_cli.models.view_map import ViewMap
from graphbert_cli.settings import VIEWS, Settings

_INITIAL_DEVIATION = 0.02
# So small that what pretraining learns soon outweighs the random start.
_VIEW_DEVIATION = 0.002
_FEWEST_TO_DROP = 32  # fewer columns have no redundancy for dropout to lean on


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
    fusion: str = "mean"
    view_size: int = 0  # above 0, tokens read these views of the features instead of the features
    token_views: list[str] | tuple[str, ...] = ()
    input_dropout: float = 0.0
    view_dropout: float = 0.0
    context_dropout: float = 0.0
    dropout: float = 0.5
    attention_dropout: float = 0.3
    # The WL codes with a role vector, in hexadecimal: many JSON readers round 64-bit numbers.
    role_codes: list[str] | tuple[str, ...] = ()


def _layer_weights(config: GraphBertConfig) -> int:
    hidden = config.hidden_size
    return config.num_hidden_layers * hidden * (4 * hidden + 2 * config.intermediate_size)


def step_bytes(config: GraphBertConfig, tokens: int) -> int:
    """A lower bound: what is kept for the backward pass, or the weights with Adam's state."""
    whole_layers = max(config.num_hidden_layers - (config.fusion == "target"), 0)
    kept = 2 * config.hidden_size + whole_layers * (
        6 * config.hidden_size + config.intermediate_size
    )
    return 4 * max(tokens * kept, 4 * _layer_weights(config))


class GraphBert(NodeModel):
    config_class = GraphBertConfig

    def __init__(self, config: GraphBertConfig) -> None:
        super().__init__(config)
        hidden, used = config.hidden_size, config.embeddings.split("+")
        require_memory(4 * _layer_weights(config), "the model")
        self.inputs: Any = nn.ModuleDict()
        if config.view_size:
            rates = (config.input_dropout, config.view_dropout)
            self.inputs["views"] = ViewMap(config.token_views, config.view_size, hidden, *rates)
        elif "features" in used:
            self.inputs["token"] = FeatureMap(config.feature_size, hidden)
        if config.residual != "none":
            self.inputs["residual"] = FeatureMap(config.feature_size, hidden)
        # A context is connected through nodes at least as close, so hops seldom pass k.
        sizes = {"role": len(config.role_codes) + 1, "rank": config.k + 1, "hop": config.k + 2}
        table = nn.Embedding if config.tables == "learned" else Sinusoids
        self.tables: Any = nn.ModuleDict({n: table(sizes[n], hidden) for n in sizes if n in used})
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
        if self.training and torch.is_grad_enabled() and batch.mask.is_cpu:
            require_memory(step_bytes(self.config, batch.mask.numel()), "a training step")
        tokens, mask = self.embed(batch), self._thinned(batch.mask)  # [B, S, H], [B, S]
        residual = self.residual(batch)  # [B, 1, H]
        by_target = self.config.fusion == "target"
        for layer in self.layers:
            tokens = layer(tokens, mask, target_only=by_target and layer is self.layers[-1])
            if residual is not None:
                tokens = tokens + residual
        if by_target:
            vectors = tokens[:, 0]
        else:  # the paper's fusion: the mean of the filled slots
            vectors = (tokens * (mask / mask.sum(1, keepdim=True))[..., None]).sum(1)
        scores = None
        if self.readout:
            scores = self.readout(batch.residual_features, batch.residual_scale)
        views = self.inputs["views"].scaled(batch.target_views) if self.config.view_size else {}
        return Encoding(vectors, scores, views)

    def embed(self, batch: ContextBatch) -> Tensor:
        """A token is the sum of a node's features, its WL role, its rank and its hop distance."""
        config, slots = self.config, batch.slots
        # Each distinct node is projected once; only the short vectors are gathered.
        if "features" not in config.embeddings:
            nodes = torch.zeros(len(batch.roles), config.hidden_size, device=slots.device)
        elif batch.features is None:
            nodes = self.inputs["views"](batch.views)  # [U, H]
        else:
            features = drop_features(batch.features, config.input_dropout, self.training)
            nodes = self.inputs["token"](features)
        if "role" in self.tables:
            nodes = nodes + _gather(self.tables["role"].weight, batch.roles)
        tokens = _gather(nodes, slots)  # [B, S, H]
        if "rank" in self.tables:
            tokens += self.tables["rank"].weight[: slots.shape[1]]
        if "hop" in self.tables:
            tokens += _gather(self.tables["hop"].weight, batch.hops.clamp(max=config.k + 1))
        return dropout(self.token_norm(tokens), config.dropout, self.training)

    def _thinned(self, mask: Tensor) -> Tensor:
        """Dropout on the members of a context. The target stays."""
        if not self.training or not self.config.context_dropout:
            return mask
        kept = torch.rand(mask.shape, device=mask.device) >= self.config.context_dropout
        kept[:, 0] = True
        return mask & kept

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
        views = graphs[0].hop_features if settings.view_width else {}
        learned = earlier.config.token_views if earlier else settings.token_views.split("+")
        added = [name for name in settings.tuning_views.split("+") if name and name not in learned]
        view_size = views["own"].shape[1] if views else 0
        config = GraphBertConfig(
            fusion=settings.fusion,
            view_size=view_size,
            token_views=[*learned, *added] if views else [],
            input_dropout=0.0 if 0 < view_size < _FEWEST_TO_DROP else settings.input_dropout,
            view_dropout=settings.view_dropout,
            context_dropout=settings.context_dropout,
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
        model = cls(config)
        if views:
            model.inputs["views"].measure(views)
            for name, linear in model.inputs["views"].maps.items():
                # An added view starts at zero, which leaves the pretrained output as it is.
                nn.init.normal_(linear.weight, std=_VIEW_DEVIATION * (name in learned))
            for table in model.tables.parameters():  # they would drown so small a start
                nn.init.zeros_(table)
        return model

    @property
    def view_widths(self) -> dict[str, int]:
        size = self.config.view_size
        return dict.fromkeys(VIEWS, size) | {"size": 2} if size else {}

    @property
    def vocabulary(self) -> np.ndarray:
        return np.array([int(code, 16) for code in self.config.role_codes], np.uint64)

    def novelties(self, graph: GraphData) -> dict[str, int]:
        if "role" not in self.tables:
            return {}
        unknown = np.setdiff1d(graph.wl_codes, self.vocabulary)
        return {"WL codes outside the vocabulary": len(unknown)}

    def batcher(self, graph: GraphData) -> ContextBatcher:
        residual, views = self.config.residual, self.config.token_views
        return ContextBatcher(graph, self.device, self.vocabulary, residual, self.width, views)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.LayerNorm):
            initialization.ones_(module.weight)
        elif isinstance(module, nn.Linear | nn.Embedding | FeatureMap):
            initialization.normal_(module.weight, std=_INITIAL_DEVIATION)
        if getattr(module, "bias", None) is not None:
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
