"""Euclidean distances between many rows and a few centres, in pieces that stay in the processor's cache."""

import torch
from torch import Tensor

CPU_PIECE = 2**17  # numbers computed at once
GPU_PIECE = 2**24


def squared_distances(rows: Tensor, centres: Tensor) -> Tensor:
    """(rows, width), (centres, width) -> (rows, centres). Unlike `cdist`, it takes no root to undo."""
    products = torch.addmm(centres.square().sum(dim=1), rows, centres.T, alpha=-2)
    return products.add_(rows.square().sum(dim=1, keepdim=True)).clamp_min_(0)


def pieces(rows: Tensor, width: int) -> tuple[Tensor, ...]:
    """`rows` in slices that take little memory at `width` numbers a row, such as one for each centre."""
    budget = CPU_PIECE if rows.is_cpu else GPU_PIECE
    return rows.split(max(64, budget // width))


@torch.no_grad()
def nearest(rows: Tensor, centres: Tensor, norms: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The squared distance (rows,) to each row's nearest centre, and that centre's index (rows,).

    Of equally near centres the first wins. `norms` (rows,) are the rows' squared lengths, if known.
    """
    norms = rows.square().sum(dim=1) if norms is None else norms
    count, centre_norms = len(centres), centres.square().sum(dim=1)
    numbers = torch.arange(count, dtype=rows.dtype, device=rows.device)[:, None]
    least, indices = [], []
    for piece, piece_norms in zip(pieces(rows, count), pieces(norms, count), strict=True):
        # `min` with indices is not vectorised, but `amin` down the columns of (centres, rows) is.
        products = torch.addmm(centre_norms, piece, centres.T, alpha=-2)
        distances = torch.add(products.T, piece_norms, out=piece.new_empty(count, len(piece))).clamp_min_(0)
        least.append(distances.amin(dim=0))
        is_farther = distances.sub_(least[-1]).sign_()
        indices.append(torch.add(numbers, is_farther, alpha=count, out=is_farther).amin(dim=0))
    return torch.cat(least), torch.cat(indices).long()
