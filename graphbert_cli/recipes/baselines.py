"""The recipes of GAT, GCN and the MLP."""

from collections.abc import Callable

from graphbert_cli.recipes.situation import Situation
from graphbert_cli.settings import Settings

RECIPES: dict[tuple[str, str], Callable[[Situation], Settings]] = {}
