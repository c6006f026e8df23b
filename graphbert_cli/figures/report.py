"""The report: one page that holds all it needs, and opens offline."""

import base64
from collections.abc import Mapping
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from typing import Any

from graphbert_cli.figures import schema_words, summary
from graphbert_cli.figures.markup import Markup, joined, note, table, tag
from graphbert_cli.figures.node_map import NodeMap
from graphbert_cli.figures.report_map import map_section
from graphbert_cli.figures.results import PART_WORDS, scored_examples, scored_part, task_of
from graphbert_cli.learners import model_named
from graphbert_cli.scores import METRIC_NAMES, format_score, format_summary
from graphbert_cli.store.files import replacing
from graphbert_cli.store.runs import Run

_MOST_COLUMNS_LISTED = 40
_WARNED_OF = ("bias", "defeat")
# The browser itself refuses any request. Plotly's WebGL code compiles functions as it goes.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; "
    "img-src data: blob:"
)


def write_report(path: Path, run: Run, node_map: NodeMap, pictures: Mapping[str, bytes]) -> Path:
    """`pictures` are PNG files, by the names of their figures."""

    def shown(*starts: str) -> list[Markup]:
        return [_picture(n, png) for s in starts for n, png in pictures.items() if n.startswith(s)]

    is_clustering = not task_of(run).supervised
    sections = {
        "Scores": _scores(run) + shown("score", "predicted") if run.metrics else [],
        "Warnings": _warnings(run),
        "Map": map_section(node_map),
        "Clusters" if is_clustering else "Classes": _classes(run) + shown("confusion", "f1"),
        "Probabilities": shown("precision", "reliability"),
        "Curves": shown("learning", "compared", "pretraining"),
        "Mistakes": _mistakes(run),
        "Data": _data(run.details["data"]) + shown("schema"),
        "Settings": _settings(run),
    }
    sections = {title: parts for title, parts in sections.items() if parts}
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{run.name} · graphbert"),
        tag("style", _file(__package__, "report.css")),
    )
    links = (tag("a", title, href=f"#{title.lower()}") for title in sections)
    body = tag(
        "body",
        tag("header", tag("h1", run.name), tag("p", _subtitle(run)), tag("nav", *links)),
        tag(
            "main",
            *(tag("section", tag("h2", t), *parts, id=t.lower()) for t, parts in sections.items()),
        ),
        tag("script", _file("plotly", "package_data/plotly.min.js")),
        tag("script", _file(__package__, "report.js")),
    )
    page = f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return path


def _file(package: str, name: str) -> Markup:
    return Markup(resources.files(package).joinpath(name).read_text(encoding="utf-8"))


def _picture(name: str, png: bytes) -> Markup:
    pixels = int.from_bytes(png[16:20])  # the width in a PNG file's header
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return tag("img", src=source, alt=name.replace("-", " "), width=round(pixels * 0.56))


def _subtitle(run: Run) -> str:
    settings, earlier = run.settings, run.manifest.pretrained
    task = "Pretraining" if run.is_pretraining else task_of(run).title
    model = model_named(settings.model).title
    model += f", started from {earlier}" if earlier else ", from scratch" * (not run.is_pretraining)
    if not (run.is_pretraining or task_of(run).supervised or earlier):
        model = "k-means on the raw features"
    seeds = f"{settings.repeats} seeds" if settings.repeats > 1 else f"seed {settings.seed}"
    data = " and ".join(source.name for source in run.manifest.sources)
    return f"{task} on {data} · {model} · {seeds} · {str(run.manifest.finished)[:10]}"


def _scores(run: Run) -> list[Markup]:
    details, part = run.details, scored_part(run)
    repeats = run.settings.repeats
    spread = f"Mean ± standard deviation over {repeats} seeds. " * (repeats > 1)
    if not task_of(run).supervised:
        listed = summary.clustering_rows(run.metrics, details["counts"])
        return [table(["", "metric", "score"], listed, numbers_from=2), note(spread)]
    names, metric = summary.compared_metrics(run.metrics[part]), details["metric"]

    def row(title: str, scores: dict[str, Any], kind: str = "span") -> list[Markup]:
        return [tag(kind, cell) for cell in summary.score_row(title, scores, names)]

    word = PART_WORDS[part]
    rows = [row(f"model, {word}", run.metrics[part], "strong")]
    rows += [row(f"{name}, {word}", own[part]) for name, own in summary.baselines(details).items()]
    if part == "test":
        rows.append(row("model, validation", run.metrics["val"], "em"))
    parts = []
    if headline := run.metrics[part].get(metric):
        score = tag("strong", format_summary(metric, headline))
        parts.append(tag("p", score, f" {word} {METRIC_NAMES[metric]}", class_="headline"))
    facts = details | {"metrics": run.metrics, "seeds": run.settings.seeds}
    if lead := summary.lead(facts, part):
        parts.insert(0, tag("p", tag("strong", lead)))
    for subject, sentence in summary.remarks(facts, part, word, task_of(run).unit).items():
        parts.append(tag("p", sentence, class_="warning" if subject in _WARNED_OF else None))
    parts.append(table(["", *(METRIC_NAMES[n] for n in names)], rows, numbers_from=1))
    method = f"{spread}The baselines are simple methods, scored on the same split."
    if run.settings.refit:
        method += " After scoring, the delivered model was trained again on all labels."
    parts.append(note(method))
    if members := summary.member_table(facts, {name: PART_WORDS[name] for name in ("val", "test")}):
        parts.append(table(*members, numbers_from=1))
        parts.append(note("A learner without weight has no part in the predictions."))
    if groups := details.get("by_history"):
        cells = [
            [g["links"], f"{g['sources']:,}", *(format_score(n, g[n]) for n in names)]
            for g in groups
        ]
        header = ["links before", "sources", *(METRIC_NAMES[n] for n in names)]
        parts += [table(header, cells, numbers_from=1), note(f"On {scored_examples(run)}.")]
    return parts


def _warnings(run: Run) -> list[Markup]:
    return [tag("p", text, class_="warning") for text in run.details["data"]["warnings"]]


def _classes(run: Run) -> list[Markup]:
    if sizes := run.details.get("cluster_sizes"):
        listed = [[i, f"{size:,}", f"{size / sum(sizes):.1%}"] for i, size in enumerate(sizes)]
        return [table(["cluster", "nodes", "share"], listed, numbers_from=1)]
    if "classes" not in run.details:
        return []
    shares = ("precision", "recall", "f1")
    rows = [
        [row["name"], *(f"{row[name]:.1%}" for name in shares), f"{row['nodes']:,}"]
        for row in run.details["classes"]
    ]
    basis = f"On {scored_examples(run)}."
    if "positive" in run.details:
        basis += f" Average precision is about the class “{run.details['positive']}”."
    header = [task_of(run).class_word, "precision", "recall", "F1", "nodes"]
    return [note(basis), table(header, rows, numbers_from=1)]


def _mistakes(run: Run) -> list[Markup]:
    if "mistakes" not in run.details:
        return []
    mistakes, task = run.details["mistakes"], task_of(run)
    if not mistakes:
        return [tag("p", f"The model made no mistake on the {PART_WORDS[scored_part(run)]} part.")]
    columns = ["id", "label", "prediction", "confidence", "text"]
    columns = [name for name in columns if any(row[name] is not None for row in mistakes)]

    def cell(name: str, value: Any) -> object:
        if name == "id" and not task.about_pairs:
            return tag("button", value, class_="node", title="Find on the map")
        if name == "prediction" and isinstance(value, float):
            return format_score("rmse", value)
        return f"{value:.1%}" if name == "confidence" and value is not None else value

    rows = [[cell(name, row[name]) for name in columns] for row in mistakes]
    return [note(f"The {task.mistakes_title} among {scored_examples(run)}."), table(columns, rows)]


def _data(data: dict[str, Any]) -> list[Markup]:
    rows = [row for row in summary.data_rows(data, _roles, "none") if row[0] != "WL codes"]
    found = [table([], [("dataset", data["dataset"]), *rows])]
    if listed := list(schema_words.table_rows(data.get("tables", []))):
        cells = [[joined(tag("div", line) for line in cell) for cell in row] for row in listed]
        found.append(table(list(schema_words.HEADER), cells))
    return found


def _roles(roles: dict[str, str]) -> Markup:
    return joined(
        tag("div", f"{role}: ", *(tag("code", column) for column in columns), more)
        for role, columns, more in summary.columns_by_role(roles, _MOST_COLUMNS_LISTED)
    )


def _settings(run: Run) -> list[Markup]:
    values = asdict(run.settings) | run.manifest.sources[0].options
    listed = (tag("div", tag("dt", n), tag("dd", _setting(value))) for n, value in values.items())
    versions = ", ".join(f"{name} {version}" for name, version in run.manifest.versions.items())
    return [
        tag("p", "This command repeats the run:"),
        tag("pre", run.details["repeat_command"]),
        tag("dl", *listed),
        note(f"Made with {versions}."),
    ]


def _setting(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
