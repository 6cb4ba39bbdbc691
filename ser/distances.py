"""Euclidean distances between many rows and a few centres, in pieces that stay in the processor's cache."""

import torch
from torch import Tensor

CPU_PIECE = 2**17  # distances computed at once
GPU_PIECE = 2**24


def squared_distances(rows: Tensor, centres: Tensor) -> Tensor:
    """(rows, width), (centres, width) -> (rows, centres). Unlike `cdist`, it takes no root to undo."""
    products = torch.addmm(centres.square().sum(dim=1), rows, centres.T, alpha=-2)
    return products.add_(rows.square().sum(dim=1, keepdim=True)).clamp_min_(0)


def pieces(rows: Tensor, centres: int) -> tuple[Tensor, ...]:
    """`rows` in slices whose distances to that many centres take little memory."""
    budget = CPU_PIECE if rows.is_cpu else GPU_PIECE
    return rows.split(max(64, budget // centres))


def nearest(rows: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """The squared distance (rows,) to each row's nearest centre, and that centre's index (rows,)."""
    found = [squared_distances(piece, centres).min(dim=1) for piece in pieces(rows, len(centres))]
    return torch.cat([best.values for best in found]), torch.cat([best.indices for best in found])
