"""`predict`: a trained model's answers for its own graph, or for a changed or new one."""

from dataclasses import dataclass, field
from datetime import date
from numbers import Integral
from pathlib import Path
from typing import Any

from graphbert_cli import progress
from graphbert_cli.errors import InputError
from graphbert_cli.experiment.asking import Asking
from graphbert_cli.experiment.destinations import Guard
from graphbert_cli.experiment.trained import Trained
from graphbert_cli.experiment.workspace import PathLike, open_workspace
from graphbert_cli.learners.base import Applied
from graphbert_cli.scores import over_seeds
from graphbert_cli.store.files import user_path
from graphbert_cli.store.runs import Run
from graphbert_cli.store.tables import check_output, write_table
from graphbert_cli.tasks import task_named, task_on
from graphbert_cli.tasks.base import Question


@dataclass(frozen=True, kw_only=True)
class PredictResult:
    run: str
    path: Path  # of the output
    rows: int
    scored: int = 0  # labelled nodes that the model never learned from
    metrics: dict[str, float] = field(default_factory=dict)  # on those nodes
    new: dict[str, int]  # words, categories and WL codes that the model had never met
    warnings: list[str]


def predict(
    run: PathLike,
    dataset: Any = None,
    *,
    output: PathLike,
    probabilities: bool = False,
    pairs: PathLike | None = None,
    top: int | None = None,
    threshold: float | None = None,
    at: str | date | None = None,
    examples: PathLike | None = None,
    verbatim: bool = False,
    cache: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> PredictResult:
    """Write a row for each node of `dataset`, or of the run's own graph, to `output`.

    A link model scores the file `pairs`, or lists each node's `top` best new links. The files are
    read as the run's were, with any reading `options` on top. `threshold` replaces the probability
    from which the run predicts a rare or positive class, or each of several labels.

    A forecast answers for every entity as of now, or `at` a date, or for the file `examples`.
    """
    with open_workspace(cache, device=device, threads=threads) as workspace:
        found, path = workspace.runs.find(run).check(), user_path(output, "output")
        question = Question(
            probabilities=probabilities,
            pairs=user_path(pairs, "pairs") if pairs else None,
            top=top,
            threshold=threshold,
        )
        _check_question(found, question)
        check_output(path)
        guard = Guard(workspace, [found], pairs=pairs, examples=examples)
        guard.check(path)
        asking = Asking(at=at, examples=str(user_path(examples, "examples")) if examples else None)
        trained = Trained.open(workspace, found, dataset, options, asking)
        guard.protect(trained.dataset.source)
        graph, known, new = trained.dataset.graph, trained.known, trained.novelties()
        task = task_on(graph, found.settings)
        applied = Applied(trained.predictor(), trained.data)
        trained.check_answers(applied)
        answers = question.put_to(applied)
        scored, scores = task.score_unlearned(answers, known.use(graph) if known else None)
        tables = task.answer(answers, question, known.split(graph) if known else None)
        with guard.writing(path):
            rows = write_table(path, tables, verbatim)
        return PredictResult(
            run=found.name,
            path=path.absolute(),
            rows=rows,
            scored=scored,
            metrics={name: score["mean"] for name, score in over_seeds([{"": scores}])[""].items()},
            new=new,
            warnings=progress.warnings_so_far(),
        )


def _check_question(run: Run, question: Question) -> None:
    if run.is_pretraining:
        raise InputError(
            f"{run.name} is a pretraining run, which predicts nothing. Get its vectors with "
            f"`graphbert embed`, or train on from it with `graphbert finetune --from {run.name}`."
        )
    if not isinstance(question.top, Integral | None):
        raise InputError(f"top must be a whole number, not {question.top!r}.")
    task = run.settings.task
    task_named(task).check_question(question, f"{run.name} has the task {task}")
