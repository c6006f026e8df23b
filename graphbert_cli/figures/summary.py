"""The rows and sentences that the terminal and the report share. Nothing here draws."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from graphbert_cli.scores import METRIC_NAMES, Summary, format_score, format_summary

_SHORTCUTS = {"words": "a node's single words", "labels": "the training labels around a node"}


def data_rows(
    data: Mapping[str, Any], show_roles: Callable[[dict[str, str]], object], unlabelled: str
) -> Iterator[tuple[str, object]]:
    """`data` has the fields of a `PreprocessResult`."""
    yield "nodes", f"{data['nodes']:,} ({data['isolated']:,} isolated)"
    yield "links", f"{data['edges']:,}"
    yield "features", f"{data['features']:,}"
    labels = f"{data['labelled']:,} nodes, {data['classes']:,} distinct values"
    yield "labels", labels if data["labelled"] else unlabelled
    if data["split"]:
        sizes = " / ".join(f"{count:,} {part}" for part, count in data["split"].items())
        yield "split", f"{sizes} ({data['split_source']})"
    if data["recall"] is not None:
        yield "contexts", f"k = {data['k']}, estimated recall {data['recall']:.1%}"
        yield "WL codes", f"{data['wl_codes']:,}"
    for kind, roles in (("node", data["node_roles"]), ("link", data["edge_roles"])):
        if roles:
            yield f"{kind} columns", show_roles(roles)
    yield from (("cleaned", f"{count:,} {what}") for what, count in data["counts"].items())
    yield from (("note", note) for note in data["notes"])


def columns_by_role(roles: dict[str, str], most: int) -> Iterator[tuple[str, list[str], str]]:
    """Each role, the first of its columns, and words for the rest."""
    for role in dict.fromkeys(roles.values()):
        columns = [column for column, own in roles.items() if own == role]
        more = len(columns) - most
        yield role, columns[:most], f" and {more:,} more" * (more > 0)


def clustering_rows(metrics: Summary, counts: Mapping[str, int]) -> list[list[str]]:
    titles = {"val": "without labels", "all": f"against {counts['all']:,} labels"}
    return [
        [titles[part] * (i == 0), METRIC_NAMES[name], format_summary(name, summary)]
        for part, scores in metrics.items()
        for i, (name, summary) in enumerate(scores.items())
    ]


def score_row(title: str, scores: Mapping[str, Any], names: list[str]) -> list[str]:
    return [title, *(format_summary(n, scores[n]) if n in scores else "–" for n in names)]


def remarks(details: Mapping[str, Any], part: str, word: str, unit: str) -> dict[str, str]:
    """Sentences on the scores of `part`, which they call `word`, by their subjects."""
    metric = details["metric"]
    basis = f"The {word} score rests on {details['counts'][part]:,} {unit}"
    if details["interval"]:
        low, high = (format_score(metric, end) for end in details["interval"])
        basis += f": the 95% interval of its {METRIC_NAMES[metric]} is {low} to {high}"
    said = {"basis": f"{basis}."}
    if part == "val":
        said["bias"] = "There is no test part, and validation chose the epoch, so this flatters."
    if read := " and ".join(_SHORTCUTS[name] for name in details.get("shortcuts", [])):
        said["shortcuts"] = f"Beside the network, the model reads {read}."
    if better := ", ".join(details["not_beaten"]):
        said["defeat"] = f"In {METRIC_NAMES[metric]}, the model does not beat: {better}."
    return said
