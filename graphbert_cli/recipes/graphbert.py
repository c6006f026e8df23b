"""GRAPH-BERT's recipes."""

from dataclasses import replace

from graphbert_cli.recipes.situation import Situation
from graphbert_cli.settings import Settings

_MANY_LABELS = 1000


def official(situation: Situation) -> Settings:
    """What the authors' code does, less its faults."""
    cora = Settings(wl_rounds=1, readout="residual", pretrain_residual=False)
    return {
        "cora": cora,
        "citeseer": replace(cora, k=5, lr=0.001, epochs=2000, validate_every=5),
        # At k=30 a full pretraining batch takes 4 GB; 1,024 nodes are as many tokens as Cora's.
        "pubmed": replace(
            cora, k=30, lr=0.001, epochs=1000, validate_every=5, pretrain_batch_size=1024
        ),
    }[situation.published_graph]


def paper(situation: Situation) -> Settings:
    """What the paper's text says, and the authors' code where the text is silent."""
    settings = replace(
        official(situation),
        normalisation="column",
        tables="sinusoidal",
        wl_rounds=2,
        attribute_loss="euclidean",
        structure_loss="intimacy",
        readout="linear",
        pretrain_residual=True,
    )
    if situation.published_graph == "pubmed":
        return replace(settings, lr=0.0005, epochs=500)
    return settings


def default(situation: Situation) -> Settings:
    """Ours. docs/recipe.md gives the reason for each part, and what it is worth."""
    has_many_labels = situation.labelled >= _MANY_LABELS and situation.task != "link"
    settings = Settings(
        view_width=256,
        k=5,
        layers=1,
        hidden=128,
        feed_forward=128,
        heads=4,
        embeddings="features+rank",
        residual="none",
        fusion="target",
        dropout=0.0,
        attention_dropout=0.0,
        input_dropout=0.2,
        context_dropout=0.2,
        objective_form="contrastive",
        pretrain_epochs=60,
        pretrain_batch_size=512,
        pretrain_weight_decay=0.0,
        tuning_views="one-hop+two-hop" if has_many_labels else "",
        shortcuts="words+labels" if has_many_labels and situation.task != "cluster" else "",
        # A few labels overfit an encoder that moves, so it stays frozen unless the user asks.
        epochs=300 if has_many_labels else 50 * situation.has_own_lr,
        validate_every=50 if has_many_labels else 10,
        lr=0.001,
        weight_decay=0.0,
        batch_size=256,
    )
    if situation.task == "link":
        return replace(settings, epochs=100, validate_every=20, batch_size=128)
    return settings
