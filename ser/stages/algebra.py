"""Linear algebra that the fitted stages and heads share."""

import torch
from torch import Tensor
from torch.nn import functional

PRODUCT_BLOCK = 256
RANK_TOLERANCE = 1e-10  # of the largest eigenvalue; below it lies the rounding of float32 inputs


def class_means(values: Tensor, labels: Tensor) -> Tensor:
    """(rows, width) and (rows,) -> (classes, width)."""
    members = functional.one_hot(labels).to(values).T
    return members @ values / members.sum(dim=1, keepdim=True).clamp_min(1)


def principal_axes(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The nonzero eigenvalues (rank,) of matrixᵀ·matrix, falling, and its eigenvectors (columns, rank).

    It decomposes the smaller of the two Gram matrices, so a long side costs only linear time.
    It expects float64.
    """
    wide = matrix.shape[1] > matrix.shape[0]
    values, vectors = torch.linalg.eigh(matrix @ matrix.T if wide else matrix.T @ matrix)
    nonzero = values > RANK_TOLERANCE * values[-1].clamp_min(0)
    values, vectors = values[nonzero].flip(0), vectors[:, nonzero].flip(1)
    return values, matrix.T @ vectors / values.sqrt() if wide else vectors


def add_products(total: Tensor, rows: Tensor) -> None:
    """Add rowsᵀ·rows, of (rows, width), to `total` (width, width), in its lower triangle at least."""
    for first in range(0, rows.shape[1], PRODUCT_BLOCK):
        end = first + PRODUCT_BLOCK
        total[first:end, :end].addmm_(rows[:, first:end].T, rows[:, :end])


def mirrored(total: Tensor) -> Tensor:
    """The symmetric matrix with the lower triangle of `total`, which it overwrites."""
    return total.tril().add_(total.tril_(-1).T)


def row_products(rows: Tensor) -> Tensor:
    """(rows, width) -> rows·rowsᵀ (rows, rows), in half the multiplications."""
    total = rows.new_zeros(len(rows), len(rows))
    add_products(total, rows.T)
    return mirrored(total)


def ridge(gram: Tensor, shrinkage: Tensor | float, targets: Tensor) -> Tensor:
    """(gram + shrinkage · I)⁻¹ · targets. It reads the lower triangle of `gram`, and overwrites it."""
    gram.diagonal().add_(shrinkage)
    # Transposed, it is in LAPACK's own order, which spares a copy of gigabytes.
    upper = torch.linalg.cholesky(gram.mT, upper=True, out=gram.mT if gram.is_cpu else None)
    halfway = torch.linalg.solve_triangular(upper.mT, targets, upper=False)
    return torch.linalg.solve_triangular(upper, halfway, upper=True)
