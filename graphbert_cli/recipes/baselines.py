"""The recipes of GAT, GCN and the MLP."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from graphbert_cli.recipes.situation import Situation
from graphbert_cli.settings import Settings

_FEW_LABELS, _PLENTY_OF_LABELS = 300, 10_000
_WIDE = 100  # features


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
        epochs=5000,  # patience ends it, unless a perfect score ties with itself for ever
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
    """Ours, chosen on validation scores. docs/baselines.md lists the cases."""
    base = Settings(
        model=model,
        objective="none",
        hidden=64,
        heads=4,
        # Each of many words says little, and is easily learned by heart. A few numbers all count.
        input_dropout=0.7 if _has_words(situation) else 0.2 * (situation.vector_width >= _WIDE),
        attention_dropout=0.0,
        validate_every=5,
        attribute_loss="euclidean",
        pretrain_epochs=100,
        pretrain_lr=0.001,
        pretrain_weight_decay=0.0,
    )
    if situation.task == "cluster":
        # The structure loss drives nearly all cosines to 0, which pulls clusters apart.
        return replace(base, objective="attributes", pretrain_lr=0.002)
    if situation.task == "link":
        layers = 1 if _is_wide(situation) else 2
        return replace(base, layers=layers, hidden=128, weight_decay=0.0, epochs=300, patience=40)
    if situation.labelled < _FEW_LABELS and situation.task == "classify":
        return _for_few_labels(base, situation)
    return _for_many_labels(base, situation)


def _for_few_labels(base: Settings, situation: Situation) -> Settings:
    """The papers' two layers, heavily regularised."""
    settings = replace(base, readout="layer", epochs=250, attention_dropout=0.3, weight_decay=5e-3)
    if _is_bag_of_words(situation):
        settings = replace(settings, scaling="row-sum", weight_decay=5e-4, lr=0.02)
        return {
            "gat": replace(
                settings, heads=8, input_dropout=0.6, dropout=0.6, attention_dropout=0.6, lr=0.01
            ),
            "gcn": replace(settings, input_dropout=0.8, dropout=0.7),
            "mlp": replace(settings, input_dropout=0.5, dropout=0.7, weight_decay=2e-3),
        }[base.model]
    return settings


def _for_many_labels(base: Settings, situation: Situation) -> Settings:
    settings = replace(base, block="residual", epochs=300, patience=50, lr=0.005)
    if not _is_wide(situation):  # the answer must come from the links, and from further away
        settings = replace(settings, dropout=0.1, lr=0.01, weight_decay=0.0, validate_every=10)
        if base.model != "mlp":
            settings = replace(settings, layers=5, hidden=32, heads=2, epochs=150)
    elif base.model == "mlp":
        settings = replace(settings, layers=1)
    elif base.model == "gat":
        settings = replace(settings, attention_dropout=0.3)
    if situation.labelled >= _PLENTY_OF_LABELS:
        settings = replace(settings, input_dropout=min(settings.input_dropout, 0.3))
        return replace(settings, hidden=2 * settings.hidden, epochs=1000, patience=100)
    return settings


def _is_bag_of_words(situation: Situation) -> bool:
    return situation.vector_is_sparse and situation.vector_width >= _WIDE


def _has_words(situation: Situation) -> bool:
    return _is_bag_of_words(situation) or situation.has_text


def _is_wide(situation: Situation) -> bool:
    return _has_words(situation) or situation.vector_width >= _WIDE


RECIPES: dict[tuple[str, str], Callable[[Situation], Settings]] = {}
for _model, _paper in {"gat": gat_paper, "gcn": gcn_paper, "mlp": mlp_paper}.items():
    RECIPES[_model, "default"] = partial(default, _model)
    # `official` is there so that a sweep over models works with any recipe.
    RECIPES[_model, "official"] = RECIPES[_model, "paper"] = _paper
