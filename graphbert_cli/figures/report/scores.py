"""Every score with its meaning, and the tables behind them."""

from typing import Any

from graphbert_cli.figures import summary
from graphbert_cli.figures.report.bars import Bar, bars
from graphbert_cli.figures.report.markup import Markup, folded, note, table, tag
from graphbert_cli.figures.report.standing import Measure, Standing
from graphbert_cli.figures.results import PART_WORDS, scored_examples, scored_part, task_of
from graphbert_cli.scores import METRIC_NAMES, format_score, format_summary
from graphbert_cli.store.runs import Run

_TOLD_ELSEWHERE = ("basis", "bias", "coverage", "found", "rare")


def scores(standing: Standing) -> list[Markup]:
    run = standing.run
    if not standing.measures:
        return []
    parts = [tag("ul", *map(_measure, standing.measures.values()), class_="measures")]
    if (repeats := run.settings.repeats) > 1:
        said = f"The run was repeated with {repeats} random seeds. A score is their mean, and ± "
        parts.append(note(said, "their standard deviation."))
    if run.settings.refit:
        parts.append(note("After scoring, the delivered model was trained again on all labels."))
    if task_of(run).supervised:
        parts.append(folded("The scores of every method", *_tables(run)))
    return parts


def _measure(measure: Measure) -> Markup:
    beside = {} if measure.guess is None else {"Guessing": measure.guess}
    if best := next(iter(measure.baselines.items()), None):
        beside[f"Best simple method ({best[0]})"] = best[1]
    others = (tag("span", f"{who}: ", tag("b", measure.shown(s))) for who, s in beside.items())
    return tag(
        "li",
        tag("h3", tag("b", format_summary(measure.metric, measure.summary)), measure.name),
        tag("div", tag("p", measure.says), tag("p", *others, class_="note beside")),
    )


def _tables(run: Run) -> list[Markup]:
    details, part = run.details, scored_part(run)
    names, word = summary.compared_metrics(run.metrics[part]), PART_WORDS[part]

    def row(title: str, scores: dict[str, Any], kind: str = "span") -> list[Markup]:
        return [tag(kind, cell) for cell in summary.score_row(title, scores, names)]

    rows = [row(f"model, {word}", run.metrics[part], "strong")]
    rows += [row(f"{name}, {word}", own[part]) for name, own in summary.baselines(details).items()]
    if part != "val" and "val" in run.metrics:
        rows.append(row("model, validation", run.metrics["val"], "em"))
    parts = [table(["", *(METRIC_NAMES[name] for name in names)], rows, numbers_from=1)]
    facts = details | {"metrics": run.metrics, "seeds": run.settings.seeds}
    if members := summary.member_table(facts, {name: PART_WORDS[name] for name in ("val", "test")}):
        parts.append(tag("p", "The model is a blend of these. One without weight has no say."))
        parts.append(table(*members, numbers_from=1))
    remarks = summary.remarks(facts, part, word, task_of(run).unit)
    return parts + [note(said) for about, said in remarks.items() if about not in _TOLD_ELSEWHERE]


def by_history(run: Run) -> list[Markup]:
    if not (groups := run.details.get("by_history")):
        return []
    metric = run.details["metric"]
    rows = [
        Bar(
            f"Earlier links: {group['links']}",
            group[metric],
            format_score(metric, group[metric]),
            f"{group['sources']:,} {task_of(run).unit}",
        )
        for group in groups
    ]
    names = [name for name in groups[0] if name in METRIC_NAMES]
    cells = [
        [own["links"], f"{own['sources']:,}", *(format_score(name, own[name]) for name in names)]
        for own in groups
    ]
    header = ["links before", "sources", *(METRIC_NAMES[name] for name in names)]
    said = f"The {METRIC_NAMES[metric]} of {scored_examples(run)}, by how much was known of each."
    every = folded("Every score of these groups", table(header, cells, numbers_from=1))
    return [tag("p", said), bars(rows), every]
