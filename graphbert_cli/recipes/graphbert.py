"""GRAPH-BERT's recipes."""

from dataclasses import replace

from graphbert_cli.errors import InputError
from graphbert_cli.recipes.profile import Profile
from graphbert_cli.settings import Settings

_MANY_LABELS = 1000


def official(profile: Profile) -> Settings:
    """What the authors' code does, less its faults."""
    cora = Settings(wl_rounds=1, readout="residual", pretrain_residual=False)
    return {
        "cora": cora,
        "citeseer": replace(cora, k=5, lr=0.001, epochs=2000, validate_every=5),
        # At k=30 a full pretraining batch takes 4 GB; 1,024 nodes are as many tokens as Cora's.
        "pubmed": replace(
            cora, k=30, lr=0.001, epochs=1000, validate_every=5, pretrain_batch_size=1024
        ),
    }[profile.published_graph]


def paper(profile: Profile) -> Settings:
    """What the paper's text says, and the authors' code where the text is silent."""
    settings = replace(
        official(profile),
        normalisation="column",
        tables="sinusoidal",
        wl_rounds=2,
        attribute_loss="euclidean",
        structure_loss="intimacy",
        readout="linear",
        pretrain_residual=True,
    )
    if profile.published_graph == "pubmed":
        return replace(settings, lr=0.0005, epochs=500)
    return settings


def default(profile: Profile) -> Settings:
    """Ours. docs/models.md gives the reason for each part."""
    has_many_labels = profile.labelled >= _MANY_LABELS and not profile.about_pairs
    settings = Settings(
        add_structure=True,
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
        shortcuts="words+labels" if has_many_labels and profile.supervised else "",
        # A few labels overfit an encoder that moves, so it stays frozen unless the user asks.
        epochs=300 if has_many_labels else 50 * profile.has_own_lr,
        validate_every=50 if has_many_labels else 10,
        lr=0.001,
        weight_decay=0.0,
        batch_size=256,
    )
    if profile.about_pairs:
        return replace(settings, epochs=100, validate_every=20, batch_size=128)
    return settings


RECIPES = {"default": default, "official": official, "paper": paper}
IDLE = ("block", "deep_layers", "fanout", "output_heads")


def check(settings: Settings) -> None:
    if settings.hidden % settings.heads:
        raise InputError(f"hidden={settings.hidden} is not a multiple of heads={settings.heads}.")
    if settings.tables == "sinusoidal" and settings.hidden % 2:
        raise InputError(f"Sinusoidal tables need an even width, not hidden={settings.hidden}.")
    if settings.readout == "layer":
        raise InputError("readout=layer does not apply to the model graphbert.")
    if settings.objective_form == "contrastive" and not settings.view_width:
        raise InputError("objective_form=contrastive needs views: set view_width above 0.")
