"""Pretraining one encoder on one graph or several."""

from dataclasses import asdict
from pathlib import Path

from graphbert_cli import progress
from graphbert_cli.models.base import Encoder, NodeModel
from graphbert_cli.stages import outcomes
from graphbert_cli.stages.datasets import Dataset
from graphbert_cli.stages.jobs.bench import Bench
from graphbert_cli.stages.outcomes import Outcome
from graphbert_cli.stages.preprocess import summarise
from graphbert_cli.stages.saved_models import (
    SavedModel,
    announce,
    as_in_pretraining,
    starting_model,
)
from graphbert_cli.stages.splitting import visible_graph
from graphbert_cli.stages.workspace import Workspace
from graphbert_cli.store.runs import Run
from graphbert_cli.tasks.contrastive import ContrastivePretraining
from graphbert_cli.tasks.pretraining import Pretraining


class PretrainingJob:
    """Graphs with the same features form a group, with one input map. All share the encoder."""

    def __init__(self, workspace: Workspace, run: Run, datasets: list[Dataset]) -> None:
        self.bench = Bench.of(workspace, run)
        self.groups = self._grouped(datasets)

    def carry_out(self) -> None:
        steps, size = self.bench.settings.pretrain_epochs, self.bench.settings.pretrain_batch_size
        nodes = sum(dataset.graph.node_count for group in self.groups for dataset in group)
        if steps * size < nodes and self.bench.settings.model == "graphbert":
            progress.note(
                f"Pretraining sees a sample of the {nodes:,} nodes: {steps:,} batches of {size:,}. "
                "The setting pretrain_epochs gives it more."
            )
        self.bench.each_seed(self._fit)
        self.bench.workspace.ranks.from_leader(self._deliver)

    def _grouped(self, datasets: list[Dataset]) -> list[list[Dataset]]:
        bench, groups = self.bench, [datasets[:1]]
        for dataset in datasets[1:]:
            for group in groups:
                if bench.fitted(group[:1], None).fits(dataset, bench.settings):
                    group.append(dataset)
                    break
            else:
                groups.append([dataset])
        return groups

    def _fit(self, seed: int, folder: Path) -> None:
        bench, device = self.bench, self.bench.workspace.device
        settings = as_in_pretraining(bench.settings)
        groups = [[visible_graph(d, settings, seed) for d in group] for group in self.groups]
        starts = [bench.start(group[0], seed) for group in groups]
        fitted = [bench.fitted(group, start) for group, start in zip(groups, starts, strict=True)]
        graphs = [[bench.artifacts(d, fitted[i]) for d in group] for i, group in enumerate(groups)]
        models: list[NodeModel] = []
        for own, start in zip(graphs, starts, strict=True):
            if start and seed == settings.seed:
                announce(start)
            # Every group's model must count its WL vocabulary over the same graphs.
            others = [graph for group in graphs if group is not own for graph in group]
            model = starting_model(settings, own + others, 0, start, seed).to(device)
            for name, part in models[0].named_children() if models else ():
                if name != "inputs":
                    setattr(model, name, part)
            models.append(model)
        encoders = [Encoder(model, graph) for i, model in enumerate(models) for graph in graphs[i]]
        form = ContrastivePretraining if settings.objective_form == "contrastive" else Pretraining
        task = form(encoders, settings).to(device)
        position = bench.train("Pretraining", seed, folder, task.phases(), *models, task)

        def save() -> None:
            seen = [dataset for group in groups for dataset in group]
            for i, model in enumerate(models):
                SavedModel(model, None, fitted[i]).save(folder / f"model-{i}", seen, starts[i])
            Outcome(seed=seed, history=position.history).write(folder)

        bench.workspace.ranks.from_leader(save)

    def _deliver(self) -> None:
        bench, run, settings = self.bench, self.bench.run, self.bench.settings
        models: list[dict[str, object]] = []
        for seed in settings.seeds:
            for i, group in enumerate(self.groups):
                name = f"other-models/seed-{seed}-features-{i}" if models else "model"
                outcomes.copy_folder(
                    outcomes.seed_folder(run, seed) / f"model-{i}", run.path / name
                )
                data = [dataset.unlabelled_key for dataset in group]
                models.append({"seed": seed, "folder": name, "data": data})
        first = self.groups[0][0]
        saved = SavedModel.load(run.path / "model", settings, bench.workspace.device)
        artifacts = bench.artifacts(visible_graph(first, settings, settings.seed), saved.fitted)
        assert saved.model
        nodes = outcomes.map_nodes(first.graph)
        table = outcomes.node_table(first.graph, nodes, None, None, None)
        vectors = Encoder(saved.model, artifacts).vectors(nodes)
        outcomes.write_map(run, table, first.graph.texts(nodes), vectors)
        outcomes.write_records(run, bench.outcomes(), {"data": asdict(summarise(first, artifacts))})
        run.finish(models=models)
