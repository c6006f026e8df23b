"""The skeleton that GAT, GCN and the MLP share. They differ only in their `layer`.

plain, as in their papers:  h ← σ(layer(dropout(h))), with no σ after the last layer
residual:                   h ← h + dropout(σ(layer(u) + u·W)), where u = LayerNorm(h)

In a residual block, u·W keeps a node's own vector apart from its neighbours', which matters where
linked nodes differ.
"""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedConfig, initialization

from graphbert_cli.models.base import Batcher, Encoding, GraphData, NodeModel
from graphbert_cli.models.edges import Edges
from graphbert_cli.models.graph_batcher import GraphBatch, GraphBatcher, refuse_unless_it_fits
from graphbert_cli.models.kernels.dropout import dropout
from graphbert_cli.models.rows import FeatureMap, Rows, drop_features
from graphbert_cli.settings import Settings


class StackConfig(PreTrainedConfig):
    model_type = "graphbert-stack"

    feature_size: int = 1
    output_size: int = 0  # of the last layer, if that gives a task's scores
    hidden_size: int = 16
    num_hidden_layers: int = 2
    num_attention_heads: int = 1
    output_heads: int = 1
    block: str = "plain"
    input_dropout: float = 0.0
    dropout: float = 0.0
    attention_dropout: float = 0.0


class Linear(FeatureMap):
    """dropout(x)·W + b. It takes edges as every layer does, and has no use for them."""

    def __init__(self, inputs: int, outputs: int, rate: float = 0.0, bias: bool = True) -> None:
        super().__init__(inputs, outputs, bias)
        self.rate = rate

    def forward(self, rows: Rows, edges: Edges | None = None) -> Tensor:  # type: ignore[override]
        return super().forward(drop_features(rows, self.rate, self.training))

    def initialise(self) -> None:
        initialization.xavier_uniform_(self.weight)
        if self.bias is not None:
            initialization.zeros_(self.bias)


class ResidualBlock(nn.Module):
    def __init__(self, layer: nn.Module, width: int, rate: float) -> None:
        super().__init__()
        self.layer, self.rate = layer, rate
        self.norm = nn.LayerNorm(width)
        self.own = None if type(layer) is Linear else Linear(width, width, bias=False)

    def forward(self, vectors: Tensor, edges: Edges | None) -> Tensor:
        normed = self.norm(vectors)
        change = self.layer(normed, edges)
        if self.own is not None:
            change = change + self.own(normed)
        return vectors + dropout(change.relu(), self.rate, self.training)


class Stack(NodeModel):
    config_class = StackConfig
    activation = staticmethod(functional.relu)

    def __init__(self, config: StackConfig) -> None:
        super().__init__(config)
        width, rate = config.hidden_size, config.dropout
        depth = config.num_hidden_layers - bool(config.output_size)  # before the readout
        self.inputs: nn.Module | None = None
        self.layers, self.norm = nn.ModuleList(), None
        if config.block == "residual":
            self.inputs = Linear(config.feature_size, width, config.input_dropout)
            for _ in range(depth):
                self.layers.append(ResidualBlock(self.layer(width, width, 0.0), width, rate))
            self.norm = nn.LayerNorm(width)
        elif depth:
            self.inputs = self.layer(config.feature_size, width, config.input_dropout)
            self.layers.extend(self.layer(width, width, rate) for _ in range(depth - 1))
        self.readout = None
        if config.output_size and self.inputs:
            self.readout = self.last_layer(width, config.output_size, rate)
        elif config.output_size:
            sizes = (config.feature_size, config.output_size)
            self.readout = self.last_layer(*sizes, config.input_dropout)
        self.post_init()

    def layer(self, inputs: int, outputs: int, rate: float) -> nn.Module:
        """A module (rows [N, inputs], edges) -> [N, outputs], with dropout `rate` on its input."""
        raise NotImplementedError

    def last_layer(self, inputs: int, outputs: int, rate: float) -> nn.Module:
        return self.layer(inputs, outputs, rate)

    def encode(self, features: Rows, by_layer: Sequence[Edges | None]) -> Encoding:
        """Every row's vector, and its scores if the last layer gives them."""
        edges = iter(by_layer)
        if self.inputs is None:  # a single layer, whose scores are the only vectors there are
            assert self.readout
            scores = self.readout(features, next(edges))
            return Encoding(scores, scores)
        if self.norm:
            vectors = dropout(self.inputs(features), self.config.dropout, self.training)
            for block in self.layers:
                vectors = block(vectors, next(edges))
            vectors = self.norm(vectors)
        else:
            vectors = self.inputs(features, next(edges))
            for layer in self.layers:
                vectors = layer(self.activation(vectors), next(edges))
            vectors = self.activation(vectors) if self.readout else vectors
        return Encoding(vectors, self.readout(vectors, next(edges)) if self.readout else None)

    @property
    def width(self) -> int:
        return self.config.hidden_size if self.inputs else self.config.output_size

    @classmethod
    def create(
        cls, settings: Settings, graphs: Sequence[GraphData], outputs: int, earlier: Self | None
    ) -> Self:
        config = StackConfig(
            feature_size=int(graphs[0].features.shape[1]),
            output_size=outputs if settings.readout == "layer" else 0,
            hidden_size=settings.hidden,
            num_hidden_layers=settings.layers,
            num_attention_heads=settings.heads,
            output_heads=settings.output_heads,
            block=settings.block,
            input_dropout=settings.input_dropout,
            dropout=settings.dropout,
            attention_dropout=settings.attention_dropout,
        )
        return cls(config)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.LayerNorm):
            initialization.ones_(module.weight)
            initialization.zeros_(module.bias)
        elif initialise := getattr(module, "initialise", None):
            initialise()


class GraphStack(Stack):
    """A stack whose layers pass messages, so that a node's vector needs the graph around it."""

    name: ClassVar[str]

    def forward(self, batch: GraphBatch) -> Encoding:
        every = self.encode(batch.needed.features, batch.needed.edges)
        scores = None if every.scores is None else every.scores.index_select(0, batch.places)
        return Encoding(every.vectors.index_select(0, batch.places), scores)

    def batcher(self, graph: GraphData) -> Batcher:
        refuse_unless_it_fits(self.name, self.memory(graph), graph, self.device)
        return GraphBatcher(graph, self.device, self.config.num_hidden_layers)

    @property
    def attention_heads(self) -> int:
        return 0

    def memory(self, graph: GraphData) -> int:
        """About how many bytes a pass over the whole graph takes, with gradients if it trains."""
        config, features, on_cpu = self.config, graph.features, self.device.type == "cpu"
        nodes, edges = graph.node_count, graph.adjacency.nnz + graph.node_count
        width, heads = config.hidden_size, self.attention_heads
        # Tensors that a layer keeps for the backward pass, counted in the code and rounded up.
        layer = nodes * width * (7 if heads or self.norm else 4) + edges * heads * 3
        if not on_cpu:
            layer += edges * (width + heads * 3)
        is_dense = isinstance(features, np.ndarray) or not on_cpu
        inputs = nodes * config.feature_size if is_dense else 3 * features.size
        if self.training:
            masks = max(heads, 1) if is_dense and not self.norm else 1
            inputs *= 1 + (masks + 1) * bool(config.input_dropout)
        layers = config.num_hidden_layers + (not config.output_size) if self.training else 1
        scores = nodes * config.output_size * config.output_heads * 4
        return 4 * (inputs + layers * layer + scores + edges * 4)
