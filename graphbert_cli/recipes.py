"""Recipes: functions from what is known of a graph to a whole set of settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from graphbert_cli.settings import Settings, parse_settings


@dataclass(frozen=True, kw_only=True)
class Situation:
    """What a recipe may adapt to. It holds no name and no label."""

    task: str
    nodes: int
    links: int
    labelled: int
    vector_width: int  # of a graph whose only column is a vector, else 0


def _published_graph(situation: Situation) -> str:
    """The papers tune for each benchmark. Shape tells them apart, however they were read."""
    shapes = {(3327, 3703): "citeseer", (3312, 3703): "citeseer", (19717, 500): "pubmed"}
    return shapes.get((situation.nodes, situation.vector_width), "cora")


def graphbert_official(situation: Situation) -> Settings:
    """What the authors' code does, less its faults."""
    cora = Settings(wl_rounds=1, readout="residual", pretrain_residual=False)
    return {
        "cora": cora,
        "citeseer": replace(cora, k=5, lr=0.001, epochs=2000),
        # At k=30 a full pretraining batch takes 4 GB; 1,024 nodes are as many tokens as Cora's.
        "pubmed": replace(cora, k=30, lr=0.001, epochs=1000, pretrain_batch_size=1024),
    }[_published_graph(situation)]


def graphbert_paper(situation: Situation) -> Settings:
    """What the paper's text says, and the authors' code where the text is silent."""
    settings = replace(
        graphbert_official(situation),
        normalisation="column",
        tables="sinusoidal",
        wl_rounds=2,
        attribute_loss="euclidean",
        structure_loss="intimacy",
        readout="linear",
        pretrain_residual=True,
    )
    if _published_graph(situation) == "pubmed":
        return replace(settings, lr=0.0005, epochs=500)
    return settings


def graphbert_default(situation: Situation) -> Settings:
    return Settings()


RECIPES: dict[tuple[str, str], Callable[[Situation], Settings]] = {
    ("graphbert", "default"): graphbert_default,
    ("graphbert", "official"): graphbert_official,
    ("graphbert", "paper"): graphbert_paper,
}


def resolve(given: Mapping[str, Any], situation: Situation) -> Settings:
    """The recipe's settings for this graph, with the given ones on top."""
    given = parse_settings(given)
    recipe = RECIPES[given.get("model", "graphbert"), given.get("recipe", "default")]
    return replace(recipe(situation), **given)
