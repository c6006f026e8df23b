"""What a head reads in the default recipe: the encoder's vector beside the target's own views."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from graphbert_cli.models.base import Encoding


class Blend(nn.Module):
    """[unit(z − centre), views...], each block times the root of its share.

    Under an L2 penalty, the shares say how far a linear head may lean on each block.
    """

    def __init__(self, width: int, view_widths: Mapping[str, int]) -> None:
        super().__init__()
        self.widths = {"vector": width, **view_widths}
        self.size = sum(self.widths.values())
        self.centre: Tensor
        self.scale: Tensor
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(self.size))

    def forward(self, encoding: Encoding) -> Tensor:
        return self.blocks(encoding) * self.scale

    def blocks(self, encoding: Encoding) -> Tensor:
        views = (encoding.views[name] for name in list(self.widths)[1:])
        return torch.cat([functional.normalize(encoding.vectors - self.centre), *views], dim=1)

    def set_shares(self, shares: Mapping[str, float]) -> None:
        for name, block in zip(
            self.widths, self.scale.split(list(self.widths.values())), strict=True
        ):
            block.fill_(shares.get(name, 0) ** 0.5)
