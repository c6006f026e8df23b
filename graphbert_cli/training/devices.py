"""Choosing where tensors live."""

import os

import torch

from graphbert_cli.errors import InputError

DEVICES = ("auto", "cpu", "cuda", "mps")


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one. MPS is slower than the CPU on small batches, so opt in."""
    if name not in DEVICES:
        raise InputError(f"--device cannot be {name!r}. Choose from: {', '.join(DEVICES)}.")
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        name = "cuda" if present["cuda"] else "cpu"
    if name in present and not present[name]:
        raise InputError(f"--device {name}: torch finds no such device here. Use --device cpu.")
    if name != "cuda":
        return torch.device(name)
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
    torch.cuda.set_device(device)
    return device
