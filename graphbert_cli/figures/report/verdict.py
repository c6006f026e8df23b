"""Whether a model really beats the simple methods, in words and as a chart."""

from graphbert_cli.figures.report.bars import Bar, bars
from graphbert_cli.figures.report.markup import Markup, joined, listing, note, sentences, tag
from graphbert_cli.figures.report.standing import GUESSING, Measure, Standing, outcome_against
from graphbert_cli.figures.results import scored_part
from graphbert_cli.scores import LOWER_IS_BETTER, PERCENTAGES
from graphbert_cli.tasks.meanings import BASELINE_MEANINGS

# An outcome's tone, its title, and what follows from the interval.
_VERDICTS = {
    "better": (
        "good",
        "It clearly beats {every}.",
        "outside that range, so the lead is hardly luck",
    ),
    "ahead": (
        "unsure",
        "It may be no better than {one}.",
        "inside that range, so the lead could be luck",
    ),
    "level": ("bad", "It does not beat {one}.", "inside that range, so the two are about level"),
    "worse": ("bad", "It does worse than {one}.", "outside that range, so the gap is hardly luck"),
}


def verdict(standing: Standing) -> Markup:
    run, measure = standing.run, standing.headline
    if measure is None or measure.rival is None:
        cause = "The test has too few cases of some class" if run.metrics else "Nothing was tested"
        return _box("unsure", "There is no telling how good it is.", f"{cause}: label more.")
    (title, theirs), interval = measure.rival, run.details["interval"]
    tone, words, conclusion = _VERDICTS[outcome_against(measure, theirs, interval)]
    who = "Guessing" if title == GUESSING else f"The best simple method, {title},"
    compared = f"{who} scores {measure.shown(theirs)}"
    if interval:
        low, high = map(measure.shown, interval)
        said = [
            f"At {_in_quotes(measure)} it scores {measure.shown(measure.score)}, or between {low} "
            f"and {high} when the luck of the test is allowed for.",
            f"{compared}. That is {conclusion}.",
        ]
    else:
        said = [f"{compared}. Without an interval, the difference could be luck."]
    if tone == "good":
        said += _unbeaten_elsewhere(standing)
    if scored_part(run) == "val":
        tone = "unsure" if tone == "good" else tone
        said.append("But these answers also steered the training, so the score flatters.")
    if count := len(run.details["data"]["warnings"]):
        said.append(f"Before you rely on it, read the warning{'s' * (count > 1)} below.")
    every = "the simple methods" if measure.baselines else GUESSING
    one = GUESSING if title == GUESSING else "a simple method"
    return _box(tone, words.format(every=every, one=one), *said)


def _unbeaten_elsewhere(standing: Standing) -> list[str]:
    names = [
        _in_quotes(measure)
        for measure in standing.measures.values()
        if any(measure.lead_over(theirs) <= 0 for theirs in measure.baselines.values())
    ]
    return [joined(["At ", listing(names), ", a simple method does as well."])] * bool(names)


def _in_quotes(measure: Measure) -> str:
    return f"“{measure.title.lower()}”"


def _box(tone: str, title: str, *said: object) -> Markup:
    return tag("div", tag("h2", title), sentences(*said), class_=f"verdict {tone}", id="verdict")


def comparison(standing: Standing, measure: Measure) -> Markup:
    """The model's bar with its interval, above those of the baselines and of guessing."""
    run, muted = standing.run, "var(--faint)"
    interval = run.details["interval"] and tuple(run.details["interval"])
    rivals = dict(measure.baselines)
    if measure.guess is not None and measure.guess not in rivals.values():
        rivals[GUESSING] = measure.guess

    def rival(title: str, score: float) -> Bar:
        remark = BASELINE_MEANINGS.get(title)
        return Bar(title[0].upper() + title[1:], score, measure.shown(score), remark, muted)

    own = Bar(
        tag("strong", "This model"), measure.score, measure.shown(measure.score), whisker=interval
    )
    way = "Shorter" if measure.metric in LOWER_IS_BETTER else "Longer"
    return tag(
        "figure",
        tag("figcaption", measure.title, tag("small", measure.name)),
        bars([own, *(rival(*r) for r in rivals.items())], measure.metric in PERCENTAGES, interval),
        note(f"{way} is better.", " The shaded band is the model's 95% interval." * bool(interval)),
        class_="card",
    )
