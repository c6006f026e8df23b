"""The recipes of GAT, GCN and the MLP."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from graphbert_cli.recipes.situation import Situation
from graphbert_cli.settings import Settings


def gat_paper(situation: Situation) -> Settings:
    cora = Settings(
        model="gat",
        objective="none",
        scaling="row-sum",
        hidden=64,
        heads=8,
        readout="layer",
        input_dropout=0.6,
        dropout=0.6,
        attention_dropout=0.6,
        lr=0.005,
        epochs=100_000,  # patience ends it
        patience=100,
        selection="both",
    )
    if situation.published_graph == "pubmed":
        return replace(cora, output_heads=8, lr=0.01, weight_decay=1e-3)
    return cora


def gcn_paper(situation: Situation) -> Settings:
    return Settings(
        model="gcn",
        objective="none",
        scaling="row-sum",
        hidden=16,
        readout="layer",
        input_dropout=0.5,
        dropout=0.5,
        attention_dropout=0.0,
        epochs=200,
    )


def mlp_paper(situation: Situation) -> Settings:
    """The GCN paper's own ablation: its model without Â."""
    return replace(gcn_paper(situation), model="mlp")


def default(model: str, situation: Situation) -> Settings:
    settings = replace(gcn_paper(situation), model=model, hidden=64, heads=4, validate_every=5)
    if situation.labelled < 300 and situation.task == "classify":
        return replace(settings, input_dropout=0.6, dropout=0.6, epochs=300, patience=100)
    return replace(
        settings, block="residual", readout="linear", scaling="none", dropout=0.3, patience=50
    )


RECIPES: dict[tuple[str, str], Callable[[Situation], Settings]] = {
    (model, name): recipe
    for model, paper in {"gat": gat_paper, "gcn": gcn_paper, "mlp": mlp_paper}.items()
    # `official` is there so that a sweep over models works with any recipe.
    for name, recipe in {
        "default": partial(default, model),
        "official": paper,
        "paper": paper,
    }.items()
}
