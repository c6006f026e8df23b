"""Noticing that a new graph's columns are not what a model was trained on."""

from typing import Any

import numpy as np

from graphbert_cli import progress
from graphbert_cli.data.graph import Graph

_MORE_BLANKS = 0.5


def column_profile(graph: Graph) -> dict[str, dict[str, Any]]:
    """Each column's share of blanks, and for numbers their least, median and greatest."""
    profile: dict[str, dict[str, Any]] = {}
    for column in graph.columns:
        if column.kind in ("category", "text"):
            profile[column.name] = {"blank": column.values.null_count / graph.node_count}
        elif column.kind != "vector":
            filled = column.values[~np.isnan(column.values)]
            profile[column.name] = {"blank": 1 - len(filled) / graph.node_count}
            if column.kind == "number" and len(filled):
                profile[column.name]["range"] = np.quantile(filled, [0, 0.5, 1]).tolist()
    return profile


def warn_of_drift(trained: dict[str, dict[str, Any]], graph: Graph) -> None:
    for name, now in column_profile(graph).items():
        then = trained.get(name, now)
        if now["blank"] > then["blank"] + _MORE_BLANKS:
            progress.warn(
                f"The column {name!r} is {now['blank']:.0%} blank, and was {then['blank']:.0%} "
                "blank in training."
            )
        elif "range" in now and "range" in then:
            (low, _, high), median = then["range"], now["range"][1]
            if not low <= median <= high:
                progress.warn(
                    f"The column {name!r} has a median of {median:g}, and ran from {low:g} to "
                    f"{high:g} in training. Check its units."
                )
