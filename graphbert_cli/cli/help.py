"""How `--help` is laid out: the common options first, and no names of Python types."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

# These join a command's own options in the first panel, where it can learn something.
_COMMON = (
    *("label", "task", "text", "ignore", "entity", "forecast", "horizon"),
    *("name", "model", "effort", "repeats"),
)
_MOVED = dict.fromkeys(("scratch", "from_run", "resume"), "Going on from another run")
_MOVED |= dict.fromkeys(
    ("recipe", "k", "layers", "residual", "objective", "epochs", "lr", "pretrain_epochs"),
    "The network",
)
_MOVED |= dict.fromkeys(("set", "config"), "Any other setting")
_PANELS = (
    *(None, "Reading tables", "Databases", "Settings", "Going on from another run"),
    *("The network", "Any other setting", "Machine"),
)


def _without_types(parameters: list[Any]) -> list[Any]:
    for one in parameters:
        if one.param_type_name == "argument" or one.is_flag:
            one.display_type_rich = lambda ctx: None
    return parameters


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class Arranged(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        given: list[Any] = super().get_params(ctx)
        arguments = [one for one in given if one.param_type_name == "argument"]
        options = [one for one in given if one not in arguments]
        common = _COMMON * any(one.name == "task" for one in options)
        for one in options:
            panel = _MOVED.get(one.name, one.rich_help_panel)
            one.rich_help_panel = None if one.name in common else panel
        options.sort(key=lambda one: common.index(one.name) if one.name in common else len(common))
        options.sort(key=lambda one: (not one.required, _PANELS.index(one.rich_help_panel)))
        return _without_types(arguments + options)
