"""GRAPH-BERT over a database's rows, trained as any network is."""

from dataclasses import dataclass, replace

import torch

from graphbert_cli.data.examples import Examples
from graphbert_cli.learners.base import Setup
from graphbert_cli.learners.network import PROBE_SETTINGS, earlier_network
from graphbert_cli.learners.neural import Neural, NodeNetwork
from graphbert_cli.models.base import Encoder
from graphbert_cli.models.heads import NodeHead
from graphbert_cli.training.phases import Phase


@dataclass(frozen=True, kw_only=True)
class RowNetwork(Neural):
    def idle(self) -> dict[str, str]:
        return dict.fromkeys([*super().idle(), *PROBE_SETTINGS], "on a database")

    def phases(
        self, encoder: Encoder, head: NodeHead, train: Examples, val: Examples, setup: Setup
    ) -> list[Phase]:
        if head.linear and not isinstance(earlier_network(setup.earlier), NodeNetwork):
            with torch.no_grad():
                head.linear.bias.copy_(torch.from_numpy(setup.target.prior_scores(train.targets)))
        phases = super().phases(encoder, head, train.favouring_recent(), val, setup)
        return [replace(phase, decays=True) for phase in phases]
