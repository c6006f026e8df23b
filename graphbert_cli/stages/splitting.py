"""Which nodes or links a seed trains, validates and tests on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphbert_cli import progress, splits
from graphbert_cli.graph import TEST, TRAIN, UNUSED, VAL, Graph
from graphbert_cli.settings import Settings
from graphbert_cli.stages.datasets import Dataset
from graphbert_cli.tasks import labels

NODE_SHARES, LINK_SHARES = "60/20/20", "85/5/10"
_VALIDATION_FROM_TRAINING = (0.75, 0.125, 0.125)  # the last two are joined


def uses_stored_split(graph: Graph, settings: Settings) -> bool:
    return graph.splits is not None and settings.split == "auto"


def node_split(graph: Graph, settings: Settings, seed: int) -> np.ndarray:
    """int8 [N]. Repeat i uses stored split i, or draws its own. Unlabelled nodes are unused."""
    shares = _shares(settings.split, NODE_SHARES)
    strata, stored = labels.strata(graph, settings), None
    if graph.splits is not None and uses_stored_split(graph, settings):
        stored = graph.splits[(seed - settings.seed) % len(graph.splits)]
        stored = np.where(strata >= 0, stored, UNUSED).astype(np.int8)
    if settings.labels_per_class:
        per_class = settings.labels_per_class
        return splits.few_labels_split(graph.ids, strata, per_class, seed, stored, shares)
    if stored is None:
        return splits.stratified_split(graph.ids, strata, shares, seed)
    if not (stored == VAL).any():
        progress.warn(
            "The stored split has no labelled validation nodes, so a quarter of its training "
            "nodes choose the epoch."
        )
        # Unstratified, since strata can depend on test labels.
        training = np.where(stored == TRAIN, 0, -1)
        held = splits.stratified_split(graph.ids, training, _VALIDATION_FROM_TRAINING, seed)
        stored[(held == VAL) | (held == TEST)] = VAL
    return stored


def headline_metric(graph: Graph, settings: Settings) -> str:
    """The metric to judge a run by. With a heavy tail, RMSE says only how a few giants fared."""
    if (settings.task, settings.metric) == ("regress", "auto"):
        known = np.isin(node_split(graph, settings, settings.seed), (TRAIN, VAL))
        if labels.has_heavy_tail(labels.label_numbers(graph)[known]):
            return "spearman"
    return settings.chosen_metric


def training_size(graph: Graph, given: Mapping[str, Any]) -> int:
    """About how many nodes will train, known before the settings are whole."""
    if graph.labels is None:
        return 0
    is_stored = graph.splits is not None and given.get("split", "auto") == "auto"
    if per_class := given.get("labels_per_class"):
        known = graph.labels
        if graph.splits is not None and is_stored:
            known = known.filter(np.isin(graph.splits[0], (TRAIN, VAL)))
        return per_class * len(known.drop_null().unique())
    if graph.splits is not None and is_stored:
        return int((graph.splits[0] == TRAIN).sum())
    shares = _shares(given.get("split", "auto"), NODE_SHARES)
    return round(shares[0] * (graph.node_count - graph.labels.null_count))


def _shares(split: str, default: str) -> splits.Fractions:
    return splits.parse_fractions(default if split == "auto" else split)


def link_split(dataset: Dataset, settings: Settings, seed: int) -> splits.LinkSplit:
    shares = _shares(settings.split, LINK_SHARES)
    return splits.split_links(dataset.graph.adjacency, dataset.graph.ids, shares, seed)


def visible_graph(dataset: Dataset, settings: Settings, seed: int) -> Dataset:
    """All that training may see: for link prediction, the graph of the training links alone."""
    if settings.task != "link":
        return dataset
    return dataset.with_links(link_split(dataset, settings, seed).train_adjacency)
