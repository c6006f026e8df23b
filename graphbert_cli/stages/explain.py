"""`explain`: why a node got its prediction, measured by taking things away."""

import hashlib
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphbert_cli import progress
from graphbert_cli.errors import InputError
from graphbert_cli.figures import style
from graphbert_cli.figures.explanation import draw_explanation
from graphbert_cli.graph import PART_NAMES, TRAIN
from graphbert_cli.stages.destinations import check_destination
from graphbert_cli.stages.explanation.ids import find_node
from graphbert_cli.stages.explanation.result import ExplainResult, FeatureInfluence, NodeInfluence
from graphbert_cli.stages.workspace import PathLike, open_workspace
from graphbert_cli.store.runs import Run

if TYPE_CHECKING:
    from graphbert_cli.stages.explanation.features import Removal
    from graphbert_cli.stages.explanation.influence import Trials
    from graphbert_cli.stages.trained import Trained


def explain(
    run: PathLike,
    node: str | int,
    dataset: Any = None,
    *,
    output: PathLike | None = None,
    cache: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> ExplainResult:
    """Explain the prediction for the id `node` of `dataset`, or of the run's own graph.

    The picture goes to `output`, or into the run's `figures/`. The files are read as the run's
    were, with any reading `options` on top.
    """
    with open_workspace(cache, device=device, threads=threads) as workspace:
        found = workspace.runs.find(run).check()
        _check_explainable(found)
        path = _destination(found, str(node), output)
        from graphbert_cli.stages.trained import Trained

        trained = Trained.open(workspace, found, dataset, options)
        check_destination(workspace, path, [trained.dataset.source])
        index = find_node(trained.dataset.graph.ids, str(node), trained.dataset.name)
        trained.novelties()
        result = _measure(trained, index)
        try:
            with style.styled():
                result = replace(result, figure=style.save(draw_explanation(result), path))
        except OSError as error:
            if output is not None:
                raise
            progress.warn(f"The picture could not be written ({error}). Give --output FILE.")
        return replace(result, warnings=list(workspace.warnings))


def _check_explainable(run: Run) -> None:
    if run.stage == "pretrain":
        raise InputError(
            f"{run.name} is a pretraining run, which predicts nothing to explain. Train on from "
            f"it with `graphbert finetune --from {run.name}`, and explain that run."
        )
    if run.settings.task == "link":
        raise InputError(
            f"{run.name} scores pairs of nodes, and `explain` is for a prediction about one node. "
            f"For each node's best new links: graphbert predict {run.name} --output links.csv"
        )


def _destination(run: Run, node: str, output: PathLike | None) -> Path:
    figures = run.path / "figures"
    if output is None:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", node)[:60]
        if name != node:  # two such ids must not share a file
            name += "-" + hashlib.sha256(node.encode(errors="replace")).hexdigest()[:8]
        return (figures / f"explain-{name}.png").absolute()
    path = Path(output).expanduser().absolute()
    if path.is_dir() or not path.suffix:
        raise InputError(f"--output {output}: name a file that ends in .png, .svg or .pdf.")
    style.check_format(path.suffix)
    real = path.resolve()
    if real.is_relative_to(run.path.resolve()) and not real.is_relative_to(figures.resolve()):
        raise InputError(f"--output {output}: in a run, only {figures} may be written.")
    return path


def _measure(trained: "Trained", node: int) -> ExplainResult:
    from graphbert_cli.stages.explanation.influence import Trials

    graph, settings, trials = trained.dataset.graph, trained.run.settings, Trials(trained, node)
    answer, context = trials.answer, trials.around.members[1:]
    members = trials.around.members[: 1 + trials.most]
    ids = graph.ids.take(members).to_pylist()
    part, labels = _training_labels(trained, ids)
    nodes = _node_influences(trials, ids, graph.texts(members).to_pylist(), labels)
    features = trials.own.features()
    ends = sparse.triu(graph.adjacency[members][:, members]).nonzero()
    return ExplainResult(
        run=trained.run.name,
        model=settings.model if trained.saved.model else None,
        task=settings.task,
        part=part,
        prediction=answer.prediction,
        confidence=answer.confidence,
        explained=answer.explained,
        value=answer.value(answer.scores),
        node=nodes[0],
        context=sorted(nodes[1:], key=lambda member: -abs(member.effect)),
        context_size=len(context),
        whole_context=trials.without_nodes(context) if len(context) else None,
        labels_around=trials.without_labels(),
        links=[(ids[i], ids[j]) for i, j in zip(*ends, strict=True)],
        features=_feature_influences(trials, features[: trials.most]),
        feature_count=len(features) + trials.own.unmeasured_words,
        columns=_feature_influences(trials, trials.own.columns()),
        figure=None,
        warnings=[],
    )


def _training_labels(trained: "Trained", ids: list[str]) -> tuple[str | None, dict[str, str]]:
    """The first id's part of the split, and the labels that the run recorded for training."""
    known = trained.known
    if known is None:
        return None, {}
    rows = known.table.filter(pc.is_in(known.table["id"], pa.array(ids))).to_pylist()
    parts = {row["id"]: PART_NAMES.get(row["part"]) for row in rows}
    return parts.get(ids[0]), {row["id"]: row["label"] for row in rows if row["part"] == TRAIN}


def _node_influences(
    trials: "Trials", ids: list[str], texts: list[str | None], labels: dict[str, str]
) -> list[NodeInfluence]:
    around, influences = trials.around, []
    with progress.track("Taking context nodes away", len(ids)) as advance:
        for i, id in enumerate(ids):
            influence = NodeInfluence(
                id=id,
                text=texts[i],
                label=labels.get(id),
                intimacy=None if around.intimacy is None or not i else float(around.intimacy[i]),
                hops=int(around.hops[i]),
                attention=None if around.attention is None else float(around.attention[i]),
                **asdict(trials.without_nodes([around.members[i]])),
            )
            influences.append(influence)
            advance(1)
    return influences


def _feature_influences(trials: "Trials", removals: "list[Removal]") -> list[FeatureInfluence]:
    influences = []
    with progress.track("Taking features away", len(removals)) as advance:
        for removal in removals:
            influence = asdict(trials.without_feature(removal))
            influences.append(FeatureInfluence(name=removal.name, **influence))
            advance(1)
    return sorted(influences, key=lambda feature: -abs(feature.effect))
