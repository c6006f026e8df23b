"""A whole run, from top to bottom.

Read, split and choose the recipe; pretrain; for each seed fit, evaluate and save; and deliver the
seed that validation likes best. What differs between tasks is in `tasks/`, and what differs between
ways of learning is in `learners/`.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphbert_cli import progress
from graphbert_cli.context.graph_data import GraphData
from graphbert_cli.data.graph import TEST
from graphbert_cli.errors import InputError
from graphbert_cli.experiment import baselines, delivery, pretraining
from graphbert_cli.experiment.effects import tell_of_effects, tell_of_lost_shortcuts
from graphbert_cli.experiment.job import Job
from graphbert_cli.experiment.lifecycle import create_run, datasets_of, stopped_run, working_on
from graphbert_cli.experiment.outcomes import Outcome
from graphbert_cli.experiment.planning import Plan, make_plan
from graphbert_cli.experiment.preprocessing import prepare, summarise
from graphbert_cli.experiment.request import Request
from graphbert_cli.experiment.saved_models import load_earlier, load_predictor, save_predictor
from graphbert_cli.experiment.starts import Start
from graphbert_cli.experiment.too_good import warn_if_too_good
from graphbert_cli.experiment.workspace import PathLike, Workspace
from graphbert_cli.learners import learner_for
from graphbert_cli.learners.base import Applied, Predictor, Setup, Steps
from graphbert_cli.scores import signed
from graphbert_cli.store.datasets import Dataset
from graphbert_cli.store.files import check_arrays, write_matrix
from graphbert_cli.store.known_labels import KnownLabels, write_known_labels
from graphbert_cli.store.runs import Run
from graphbert_cli.tasks import task_on
from graphbert_cli.tasks.base import Split
from graphbert_cli.threads import meanwhile


def run_experiment(
    workspace: Workspace, dataset: Any, request: Request, name: str | None, command: str
) -> Run:
    """The command `run` preprocesses and pretrains. `finetune` takes what it finds."""
    if name:
        workspace.runs.check_free(name)
    plan = make_plan(workspace, [dataset], request, ("text_model",) * (command == "run"))
    if command == "finetune":
        plan = pretraining.matching_what_is_there(workspace, plan)
    check_plan(plan)
    if command == "run":
        progress.found(summarise(plan.dataset, plan.task, prepare(workspace, plan)))
    return train(workspace, plan, name, command)


def check_plan(plan: Plan) -> None:
    """Refuse what cannot work, before any time is spent on it."""
    task, settings = plan.task, plan.settings
    start = plan.start and Start.of(plan.start, plan.dataset, settings, settings.seed)
    if start and not start.shares_features and not task.supervised:
        raise InputError(
            f"--from {start.run.name} does not fit: it has other features, and clustering "
            f"trains no input map. First run: graphbert pretrain DATASET --from {start.run.name}"
        )
    task.check()
    learner = learner_for(settings, task.target_type)
    learner.check()
    tell_of_effects(plan, learner)


def train(workspace: Workspace, plan: Plan, name: str | None, command: str, **fields: Any) -> Run:
    """Create the run, with any pretraining that it needs, and carry out both."""

    def create() -> Run:
        # Under the lock, a second command finds this one's pretraining instead of repeating it.
        with workspace.cache.lock("new-run"):
            start = plan.start or pretraining.choose_start(workspace, plan, command, name)
            settings = plan.settings
            if start and start.is_pretraining:  # so that the saved settings tell the truth
                settings = replace(settings, **start.settings.within("pretraining"))
            whole = replace(plan, start=start, settings=settings)
            return create_run(workspace, whole, "finetune", name, command=command, **fields)

    workspace.host.join_ranks()
    return _carry_out(workspace, workspace.host.ranks.from_leader(create), plan.dataset)


def resume(
    workspace: Workspace, stopped: PathLike, dataset: Any, request: Request, name: str | None
) -> Run:
    run = stopped_run(workspace, stopped, request, name)
    if run.is_pretraining:
        tuned = [other for other in workspace.runs.all() if not other.is_pretraining]
        if not (waiting := [other for other in tuned if other.manifest.pretrained == run.name]):
            raise InputError(f"Go on with: graphbert pretrain --resume {stopped}")
        run = waiting[-1]
    if run.finished:
        progress.note(f"The run {run.name} is already finished.")
        return run.check()
    (opened,) = datasets_of(workspace, run, [] if dataset is None else [dataset])
    workspace.host.join_ranks()
    return _carry_out(workspace, run, opened)


def _carry_out(workspace: Workspace, run: Run, dataset: Dataset) -> Run:
    with working_on(workspace, run):
        if run.manifest.pretrained_at:
            pretraining.finish(workspace, run.manifest.pretrained_at, dataset)
        Experiment(workspace, run, dataset).carry_out()
    return Run(run.path)


class Experiment(Job):
    """A seed leaves in its folder `model/` and, for nodes, `outputs.npy` and `split.npy`."""

    def __init__(self, workspace: Workspace, run: Run, dataset: Dataset) -> None:
        super().__init__(workspace, run)
        self.dataset, self.task = dataset, task_on(dataset.graph, self.settings)
        self.learner = learner_for(self.settings, self.task.target_type)

    def carry_out(self) -> None:
        self._announce_start()
        self._announce_ranks()
        outcomes, metric = self.each_seed(self.fit_and_evaluate), self.task.selection_metric
        best = max(outcomes, key=lambda outcome: signed(metric, outcome.scores["val"][metric]))
        warn_if_too_good(self.task, best)
        folder = self.refit(best) if self.settings.refit else self.folder(best.seed)
        self.ranks.from_leader(
            lambda: delivery.deliver(self, self.dataset, self.task, outcomes, best, folder)
        )

    def fit_and_evaluate(self, seed: int, folder: Path) -> None:
        task, split, data = self.task, self._split(seed), self._visible_data(seed)
        setup = self._setup("Fine-tuning", seed, folder, split.known)
        task.check_metric(setup.target)
        train, val = (task.examples(setup.target, part) for part in (split.train, split.val))

        began = time.perf_counter()

        def evaluate(predictor: Predictor) -> None:
            seconds = time.perf_counter() - began
            tell_of_lost_shortcuts(setup.earlier, predictor)
            answers = Applied(predictor, data)
            if len(val):
                predictor.calibrate(answers.of(val.subjects), val)
                task.calibrate(answers, split)
            rivals = partial(baselines.baseline_scores, task, data, split, setup)
            with meanwhile(rivals, data.is_large and not task.about_pairs) as of_rivals:
                self._save(folder, answers, split, seed, refitted=False)
                evaluation = task.evaluate(answers, split)
                members = baselines.member_scores(task, answers, split)
                yardsticks, sliced = of_rivals()
            evaluation.details["shortcuts"] = predictor.shortcuts
            evaluation.details["labels_read"] = predictor.label_count
            alone = {"name": self.settings.model, "weight": 1.0, "seconds": seconds}
            alone["scores"] = evaluation.scores
            evaluation.details["sliced_baselines"] = sliced
            outcome = Outcome(
                seed=seed,
                **vars(evaluation),
                yardsticks=yardsticks,
                members=members or [alone],
                history=predictor.steps.history,
                kept_steps=predictor.steps.kept,
            )
            outcome.write(folder)
            progress.note(
                outcome.in_words(task.headline_metric, setup.metric, len(self.settings.seeds) > 1)
            )

        self._fit(lambda: self.learner.fit(data, train, val, setup), then=evaluate)

    def refit(self, best: Outcome) -> Path:
        """Train again on every label, repeating the choices that validation made."""
        progress.note("The scores are from before refitting; the predictions are from after.")
        seed, folder = best.seed, self.run.work / "refit"
        scored = load_predictor(self.run, self.folder(seed) / "model", self.host)
        scored.main.steps = Steps(kept=best.kept_steps)
        data, labelled = (
            self._visible_data(seed),
            np.flatnonzero(self.dataset.graph.label_codes() >= 0),
        )
        setup = self._setup("Refitting on all labels", seed, folder, labelled, validated=scored)
        setup.target.adopt_calibration(scored.target)
        everything = self.task.examples(setup.target, labelled)

        def save(predictor: Predictor) -> None:
            self._save(folder, Applied(predictor, data), self._split(seed), seed, refitted=True)

        self._fit(lambda: self.learner.fit(data, everything, everything[:0], setup), then=save)
        return folder

    def _fit(self, fit: Callable[[], Predictor], then: Callable[[Predictor], None]) -> None:
        """All ranks fit a learner that can share its steps. The first does the rest."""
        shared = fit() if self.learner.uses_ranks else None
        self.ranks.from_leader(lambda: then(shared or fit()))

    def _split(self, seed: int) -> Split:
        split = self.task.split(seed)
        known = self._learned_before(seed)
        return self.task.unspoilt(split, known.use(self.dataset.graph)) if known else split

    def _learned_before(self, seed: int) -> KnownLabels | None:
        start, places = self.start(self.dataset, seed), self.task.split(seed).places
        readable = None if places is None else places != TEST
        return KnownLabels.read(start.folder, self.dataset, readable) if start else None

    def _visible(self, seed: int) -> Dataset:
        return self.dataset.with_links(self.task.visible_links(seed))

    def _visible_data(self, seed: int) -> GraphData:
        visible = self._visible(seed)
        return self.data(visible, self.fitted([visible], self.start(visible, seed)))

    def _setup(self, verb: str, seed: int, folder: Path, known: np.ndarray, **fields: Any) -> Setup:
        earlier = load_earlier(self.start(self.dataset, seed), self.host)
        old = earlier.predictor.target if earlier and earlier.shares_features else None
        target = self.task.fit_target(known, old if type(old) is self.task.target_type else None)
        metric = self.task.selection_metric
        return self.setup(
            verb, seed, folder, target=target, metric=metric, earlier=earlier, **fields
        )

    def _save(
        self, folder: Path, answers: Applied, split: Split, seed: int, refitted: bool
    ) -> None:
        start, model = self.start(self.dataset, seed), folder / "model"
        save_predictor(model, answers.predictor, answers.data.fitted, [self._visible(seed)], start)
        if not self.task.about_pairs:
            write_matrix(folder, "outputs", answers.every_node)
        if split.places is not None:
            np.save(folder / "split.npy", split.places)
            before = self._learned_before(seed)
            write_known_labels(model, self.dataset.graph, split.places, refitted, before)
        check_arrays(folder)

    def _announce_ranks(self) -> None:
        if self.ranks.size > 1:
            progress.note(
                f"The {self.ranks.size} ranks share a network's steps. The first rank alone fits "
                "any other learner, predicts and scores."
            )

    def _announce_start(self) -> None:
        if not (start := self.start(self.dataset, self.settings.seed)):
            return
        start.announce()
        is_new = start.fitted and not start.run.has_seen(self.dataset.keys)
        if is_new and (unseen := self._visible_data(self.settings.seed).unseen):
            listed = "; ".join(f"{what}: {count:,}" for what, count in unseen.items())
            progress.warn(
                f"The feature encoders are those of {start.run.name}, so these stay unknown to "
                f"the model: {listed}. To learn them, use `graphbert run` without --from."
            )
