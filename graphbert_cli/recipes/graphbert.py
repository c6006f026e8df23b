"""GRAPH-BERT's recipes."""

from dataclasses import replace

from graphbert_cli.recipes.situation import Situation
from graphbert_cli.settings import Settings


def official(situation: Situation) -> Settings:
    """What the authors' code does, less its faults."""
    cora = Settings(wl_rounds=1, readout="residual", pretrain_residual=False)
    return {
        "cora": cora,
        "citeseer": replace(cora, k=5, lr=0.001, epochs=2000),
        # At k=30 a full pretraining batch takes 4 GB; 1,024 nodes are as many tokens as Cora's.
        "pubmed": replace(cora, k=30, lr=0.001, epochs=1000, pretrain_batch_size=1024),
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
    return Settings()
