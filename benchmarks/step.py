"""Print the processor seconds of one pretraining step: python -m benchmarks.step DATASET CACHE"""

import sys
import time
from dataclasses import replace

from torch import nn

from graphbert_cli.experiment.planning import make_plan
from graphbert_cli.experiment.preprocessing import prepare
from graphbert_cli.experiment.request import parse_request
from graphbert_cli.experiment.workspace import open_workspace
from graphbert_cli.learners.network import starting_model
from graphbert_cli.learners.pretraining import as_in_pretraining
from graphbert_cli.models.base import Encoder
from graphbert_cli.training.contrastive import ContrastivePretraining
from graphbert_cli.training.loop import Trainer

STEPS = 60

if __name__ == "__main__":
    with open_workspace(sys.argv[2]) as workspace:
        plan = make_plan(workspace, [sys.argv[1]], parse_request({}))
        settings = as_in_pretraining(plan.settings)
        graph = prepare(workspace, replace(plan, settings=settings))
        model = starting_model(settings, [graph], 0, None, 0).to(workspace.host.device)
        task = ContrastivePretraining([Encoder(model, graph)], settings).to(workspace.host.device)
        for steps in (5, STEPS):  # the first few warm up
            began = time.process_time()
            Trainer(nn.ModuleList([model, task]), seed=steps).fit(
                [replace(task.phases()[0], steps=steps)]
            )
        print((time.process_time() - began) / STEPS)
