"""A multilayer perceptron. It sees a node's features alone, so it shows what the links add."""

from functools import lru_cache

import numpy as np
import torch

from graphbert_cli.models.base import Encoding, GraphData
from graphbert_cli.models.rows import FeatureTable, Rows
from graphbert_cli.models.stack import Linear, Stack


class Mlp(Stack):
    def layer(self, inputs: int, outputs: int, rate: float) -> Linear:
        return Linear(inputs, outputs, rate)

    def forward(self, features: Rows) -> Encoding:
        return self.encode(features, [None] * self.config.num_hidden_layers)

    def batcher(self, graph: GraphData) -> "FeatureBatcher":
        return FeatureBatcher(graph, self.device)


class FeatureBatcher:
    whole_graph = False
    inference_size = 4096

    def __init__(self, graph: GraphData, device: torch.device) -> None:
        features = FeatureTable(graph.features, device)
        # On a small graph every step trains and validates on the same nodes.
        self._remembered = lru_cache(maxsize=2)(lambda n: features[np.frombuffer(n, np.int64)])

    def batch(self, nodes: np.ndarray) -> Rows:
        return self._remembered(nodes.astype(np.int64).tobytes())
