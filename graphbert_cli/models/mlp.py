"""A multilayer perceptron. It sees a node's features alone, so it shows what the links add."""

from graphbert_cli.models.base import Batcher, Encoding, GraphData
from graphbert_cli.models.rows import FeatureTable, Rows
from graphbert_cli.models.stack import Linear, Stack


class Mlp(Stack):
    def layer(self, inputs: int, outputs: int, rate: float) -> Linear:
        return Linear(inputs, outputs, rate)

    def forward(self, features: Rows) -> Encoding:
        return self.encode(features, [None] * self.config.num_hidden_layers)

    def batcher(self, graph: GraphData) -> Batcher:
        return Batcher(FeatureTable(graph.features, self.device).__getitem__)
