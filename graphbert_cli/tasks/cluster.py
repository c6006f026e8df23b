"""Clustering: k-means on the encoder's vectors, or on raw features where there is no encoder."""

import copy
import warnings
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor, nn

from graphbert_cli import progress
from graphbert_cli.graph import Matrix
from graphbert_cli.models.base import Encoder, Encoding, GraphData, NodeModel
from graphbert_cli.models.rows import to_device
from graphbert_cli.settings import Settings
from graphbert_cli.tasks.agreement import disagreement, sample_pairs
from graphbert_cli.tasks.base import Head, Phase, Step
from graphbert_cli.tasks.blend import Blend

_MOST_FITTED = 20_000
_SHARES = {"vector": 0.25, "deep": 0.75}
_COMPONENTS, _SPREAD = 32, 1.5
# The L2 penalty's value at k-means' weights. A fixed factor would crush them with many clusters.
_FIRST_PENALTY = 0.03
_LEAST_KEPT = 0.1  # of its size, or a cluster counts as dissolved
_PAIRS, _PAIRS_A_STEP = 16_384, 512
_ROWS_AT_ONCE = 16_384


class ClusterHead(Head):
    """A node's cluster is the largest of linear scores. For k-means these are 2·c·x − ‖c‖²."""

    def __init__(self, model: NodeModel | None, width: int, clusters: int) -> None:
        super().__init__()
        self.blend = None
        if model and model.view_widths:
            self.blend = Blend(model.width, {"deep": model.view_widths["deep"]})
            self.mean: Tensor
            self.register_buffer("mean", torch.zeros(width))
        self.linear = nn.Linear(width, clusters)

    @classmethod
    def new(cls, model: NodeModel | None, graph: GraphData, clusters: int) -> Self:
        width = model.width + model.view_widths.get("deep", 0) if model else graph.features.shape[1]
        return cls(model, int(width), clusters)

    @torch.no_grad()
    def points(self, encoder: Encoder | None, graph: GraphData, nodes: np.ndarray) -> Matrix:
        """What is clustered of each node."""
        if encoder is None:
            return graph.features[nodes]
        return np.concatenate([self._points(encoding) for encoding in encoder.stream(nodes)])

    @torch.no_grad()
    def outputs(self, encoder: Encoder | None, graph: GraphData) -> np.ndarray:
        """Every node's cluster."""
        if encoder:
            blocks = (self._points(encoding) for _, encoding in encoder.stream_all("Clustering"))
        else:
            starts = range(0, graph.node_count, _ROWS_AT_ONCE)
            blocks = (graph.features[at : at + _ROWS_AT_ONCE] for at in starts)
        return np.concatenate([self.scores(points).argmax(1) for points in blocks])

    def scores(self, points: Matrix) -> np.ndarray:
        weight, bias = (tensor.detach().cpu().numpy() for tensor in self.linear.parameters())
        return points @ weight.T + bias

    @torch.no_grad()
    def start(
        self, encoder: Encoder | None, graph: GraphData, settings: Settings, seed: int
    ) -> None:
        """k-means."""
        count, clusters = graph.node_count, self.linear.out_features
        most = max(_MOST_FITTED, 10 * clusters)
        if count > most:
            progress.note(f"k-means is fitted on a sample of {most:,} of the {count:,} nodes.")
        nodes = Step(0, np.random.default_rng(seed)).sample(count, most)
        if encoder and self.blend:
            self.blend.set_shares(_SHARES if settings.head_views else {"vector": 1.0})
            self.blend.centre.copy_(
                encoder.encode(nodes[:: 1 + len(nodes) // 2048]).vectors.mean(0)
            )
        points = self.points(encoder, graph, nodes)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            kmeans = KMeans(clusters, n_init=10, random_state=seed)
            kmeans.fit(_main_directions(points, clusters) if self.blend else points)
        sizes = np.bincount(kmeans.labels_, minlength=clusters)
        order, centres = np.argsort(-sizes, kind="stable"), kmeans.cluster_centers_
        weight, bias = 2 * centres, -np.square(centres).sum(1)
        if self.blend:  # by the angle to each cluster's mean, with a spread that suits a softmax
            self.mean.copy_(torch.from_numpy(points.mean(0)))
            points = points - points.mean(0)
            weight = (np.eye(clusters)[kmeans.labels_] / np.maximum(sizes, 1)).T @ points
            weight *= _SPREAD / max((points @ weight.T).std(0).mean(), 1e-6)
            bias = np.zeros(clusters)
        self.linear.weight.copy_(torch.from_numpy(weight[order]))
        self.linear.bias.copy_(torch.from_numpy(bias[order]))
        self._sample, self._k_means = points, copy.deepcopy(self.linear.state_dict())
        self._prior = torch.tensor(sizes[order] / len(nodes) + 1e-6).to(self.linear.bias)

    def phases(self, encoder: Encoder | None, settings: Settings, seed: int) -> list[Phase]:
        """With views, the borders between clusters then move to where few contexts cross them."""
        if encoder is None or self.blend is None or not settings.agreement:
            return []
        pairs = sample_pairs(encoder.graph.contexts, _PAIRS, seed)
        nodes, places = np.unique(pairs, return_inverse=True)
        points = to_device(self.points(encoder, encoder.graph, nodes), encoder.device)
        places = places.reshape(pairs.shape)
        penalty = _FIRST_PENALTY / self._k_means["weight"].square().sum().clamp(min=1e-6)

        def losses(step: Step) -> dict[str, Tensor]:
            rows = to_device(places[:, step.sample(_PAIRS, _PAIRS_A_STEP)], encoder.device)
            return {
                "agreement": disagreement(self.linear(points[rows]), self._prior, 2.0, balance=2.0),
                "penalty": penalty * self.linear.weight.square().sum(),
            }

        steps = settings.probe_steps
        return [
            Phase(name="agree", steps=steps, lr=0.1, weight_decay=0, losses=losses, decays=True)
        ]

    def undo_if_dissolved(self) -> None:
        """Go back to k-means if refining has bought its agreement with fewer clusters."""
        refined, after = copy.deepcopy(self.linear.state_dict()), self._sample_sizes()
        self.linear.load_state_dict(self._k_means)
        if (after < _LEAST_KEPT * self._sample_sizes()).any():
            progress.note("Refining would dissolve a cluster, so those of k-means stay.")
        else:
            self.linear.load_state_dict(refined)

    def _sample_sizes(self) -> np.ndarray:
        return np.bincount(self.scores(self._sample).argmax(1), minlength=self.linear.out_features)

    def columns(self, outputs: np.ndarray, probabilities: bool = False) -> dict[str, Any]:
        return {"prediction": pa.array(outputs), "confidence": pa.nulls(len(outputs), pa.float64())}

    def describe(self) -> dict[str, Any]:
        return {"width": self.linear.in_features, "clusters": self.linear.out_features}

    @classmethod
    def restore(
        cls, description: dict[str, Any], model: NodeModel | None, settings: Settings
    ) -> Self:
        return cls(model, **description)

    def _points(self, encoding: Encoding) -> np.ndarray:
        return (self.blend(encoding) - self.mean if self.blend else encoding.vectors).cpu().numpy()


def _main_directions(points: np.ndarray, clusters: int) -> np.ndarray:
    """Unit rows in the first principal components: the others only blur the distances."""
    centred = points - points.mean(0)
    main = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -max(_COMPONENTS, clusters) :]
    return main / np.maximum(np.linalg.norm(main, axis=1, keepdims=True), 1e-9)
