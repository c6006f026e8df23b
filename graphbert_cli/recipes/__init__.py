"""Recipes: functions from what is known of a graph to a whole set of settings."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from graphbert_cli.errors import InputError
from graphbert_cli.recipes import baselines, graphbert
from graphbert_cli.recipes.situation import Situation
from graphbert_cli.settings import Settings, parse_settings

RECIPES: dict[tuple[str, str], Callable[[Situation], Settings]] = {
    ("graphbert", "default"): graphbert.default,
    ("graphbert", "official"): graphbert.official,
    ("graphbert", "paper"): graphbert.paper,
    **baselines.RECIPES,
}


def resolve(given: Mapping[str, Any], situation: Situation) -> Settings:
    """The recipe's settings for this graph, with the given ones on top."""
    given = parse_settings(given)
    model, name = given.get("model", "graphbert"), given.get("recipe", "default")
    if (model, name) not in RECIPES:
        others = ", ".join(recipe for owner, recipe in RECIPES if owner == model)
        raise InputError(f"--model {model} has no recipe {name!r}. Choose from: {others}.")
    return replace(RECIPES[model, name](situation), **given)
