"""Print the processor seconds of one pretraining step: python -m benchmarks.step DATASET CACHE"""

import sys
import time
from dataclasses import replace

from graphbert_cli.stages.planning import make_plan
from graphbert_cli.stages.preprocess import prepare
from graphbert_cli.stages.request import parse_request
from graphbert_cli.stages.saved_models import as_in_pretraining, starting_model
from graphbert_cli.stages.workspace import open_workspace
from graphbert_cli.tasks.contrastive import ContrastivePretraining
from torch import nn

from graphbert_cli.models.base import Encoder
from graphbert_cli.training.loop import Trainer

STEPS = 60

if __name__ == "__main__":
    with open_workspace(sys.argv[2]) as workspace:
        plan = make_plan(workspace, [sys.argv[1]], parse_request({}))
        settings = as_in_pretraining(plan.settings)
        graph = prepare(workspace, plan.dataset, settings)
        model = starting_model(settings, [graph], 0, None, 0).to(workspace.device)
        task = ContrastivePretraining([Encoder(model, graph)], settings).to(workspace.device)
        for steps in (5, STEPS):  # the first few warm up
            began = time.process_time()
            Trainer(nn.ModuleList([model, task]), seed=steps).fit(
                [replace(task.phases()[0], steps=steps)]
            )
        print((time.process_time() - began) / STEPS)
