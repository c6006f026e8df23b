"""Where a run's scores stand: beside guessing, and beside the simple methods."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from graphbert_cli.figures import summary
from graphbert_cli.figures.report.markup import Markup, filled, joined, listing, tag
from graphbert_cli.figures.results import scored_part, task_of
from graphbert_cli.scores import METRIC_NAMES, format_score, signed
from graphbert_cli.store.runs import Run

GUESSING = "guessing"


@dataclass(frozen=True, kw_only=True)
class Measure:
    metric: str
    summary: dict[str, Any]  # over the seeds
    title: str  # in plain words
    says: Markup  # what the score means, in a sentence that holds it
    guess: float | None
    baselines: dict[str, float]  # the best first

    @property
    def score(self) -> float:
        return self.summary["mean"]

    @property
    def name(self) -> str:
        return METRIC_NAMES[self.metric]

    def shown(self, score: float) -> str:
        return format_score(self.metric, score)

    def lead_over(self, other: float, own: float | None = None) -> float:
        """Above 0 where `own`, or else the model's score, is the better one."""
        return signed(self.metric, self.score if own is None else own) - signed(self.metric, other)

    @property
    def rival(self) -> tuple[str, float] | None:
        """The best of the baselines and of guessing, which wins a tie."""
        rivals = ({} if self.guess is None else {GUESSING: self.guess}) | self.baselines
        return min(rivals.items(), key=lambda rival: self.lead_over(rival[1]), default=None)


Outcome = Literal["better", "ahead", "level", "worse"]


def outcome_against(measure: Measure, rival: float, interval: list[float] | None) -> Outcome:
    """A lead or a loss is clear only if the rival lies outside the model's interval."""
    leads = [measure.lead_over(rival, end) for end in interval or []]
    if measure.lead_over(rival) > 0:
        return "better" if leads and min(leads) > 0 else "ahead"
    return "worse" if leads and max(leads) < 0 else "level"


@dataclass(frozen=True)
class Standing:
    run: Run

    @property
    def headline(self) -> Measure | None:
        """None where the test could not measure it, as without a case of the rare class."""
        return self.measures.get(self.run.details.get("metric", ""))

    @property
    def is_yes_or_no(self) -> bool:
        """Whether its classes are the 0 and 1 of a forecast's comparison."""
        options = self.run.manifest.sources[0].options
        return bool(options.get("forecast")) and "positive" in self.run.details

    @cached_property
    def sought(self) -> Markup:
        details = self.run.details
        classes = details.get("decision", {}).get("classes") or [details.get("positive")]
        return self.quoted(classes)

    def quoted(self, classes: list[str]) -> Markup:
        if self.is_yes_or_no:
            classes = [{"0": "no", "1": "yes"}.get(name, name) for name in classes]
        return listing([joined(["“", tag("bdi", name), "”"]) for name in classes], 4)

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """The headline first. Without supervision no part is a test, so all parts count."""
        run, task = self.run, task_of(self.run)
        if not run.metrics:
            return {}
        part, details = scored_part(run), run.details
        parts = [part] if task.supervised else list(run.metrics)
        scores = {name: own for part in parts for name, own in run.metrics[part].items()}
        simple = {t: own.get(part, {}) for t, own in summary.simple_baselines(details).items()}
        guesses, found = task.guessing(details, part), {}
        for name in sorted(scores, key=lambda name: name != details["metric"]):
            theirs = {title: own[name]["mean"] for title, own in simple.items() if name in own}
            score = tag("strong", format_score(name, scores[name]["mean"]))
            found[name] = Measure(
                metric=name,
                summary=scores[name],
                title=task.meanings[name].title,
                says=filled(task.meanings[name].says, score=score, sought=self.sought),
                guess=guesses.get(name),
                baselines=dict(sorted(theirs.items(), key=lambda own: -signed(name, own[1]))),
            )
        return found
