"""Letting a node's numbers act non-linearly on its token."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_BINS = 12
_WAVES, _SLOWEST, _FASTEST = 256, 2.0, 150.0  # in radians over a column's whole range
_WAVE_SCALE = 0.3
_PLACE_COLUMNS = range(2, 5)  # with more, waves would only help to learn the nodes by heart
_MOST_MEASURED = 50_000


class NumberMap(nn.Module):
    """Each number fills its quantile bins in turn (Gorishniy et al., 2022), so it can act in any
    way by itself. A few numbers may mark a place, as latitude and longitude do: waves over pairs
    of their ranks let them act together."""

    def __init__(self, count: int, hidden: int, own: int = 0) -> None:
        """The first `own` of the numbers are the node's own."""
        super().__init__()
        self.edges: Tensor
        self.waves: Tensor
        self.register_buffer("edges", torch.empty(count, _BINS + 1))
        self.register_buffer("waves", torch.empty(own * (own in _PLACE_COLUMNS), _WAVES))
        self.linear = nn.Linear(count * _BINS, hidden, bias=False)
        self.place = nn.Linear(2 * _WAVES, hidden, bias=False) if len(self.waves) else None

    def forward(self, numbers: Tensor) -> Tensor:
        """[U, count] -> [U, hidden]."""
        return self.linear((self._bins(numbers).flatten(1) - 0.5) * (2 * len(self.edges) ** -0.5))

    def of_place(self, numbers: Tensor) -> Tensor:
        assert self.place
        angles = self._bins(numbers)[:, : len(self.waves)].mean(2) @ self.waves
        return self.place(torch.cat([angles.sin(), angles.cos()], dim=1) * _WAVE_SCALE)

    def _bins(self, numbers: Tensor) -> Tensor:
        widths = self.edges.diff(dim=1).clamp(min=1e-9)
        return (numbers[:, :, None] - self.edges[:, :-1]).div_(widths).clamp_(0, 1)

    def measure(self, numbers: np.ndarray) -> None:
        sample = numbers[:: 1 + len(numbers) // _MOST_MEASURED]
        edges = np.quantile(sample, np.linspace(0, 1, _BINS + 1), axis=0)
        self.edges.copy_(torch.from_numpy(edges.T))
        if self.place:
            noise = torch.rand(self.waves.shape)
            paired = noise >= noise.topk(2, dim=0).values[-1]
            directions = functional.normalize(torch.randn(self.waves.shape) * paired, dim=0)
            self.waves.copy_(
                directions * torch.from_numpy(np.geomspace(_SLOWEST, _FASTEST, _WAVES))
            )


class TokenBlock(nn.Module):
    """x + MLP(x), on each distinct node's token and its sizes, before any attention."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.sizes = nn.Linear(2, hidden, bias=False)
        self.expand, self.contract = nn.Linear(hidden, 2 * hidden), nn.Linear(2 * hidden, hidden)

    def forward(self, nodes: Tensor, sizes: Tensor) -> Tensor:
        nodes = nodes + self.sizes(sizes)
        return nodes + self.contract(functional.relu(self.expand(nodes)))
