"""Vector quantisation of frame tracks with Linde-Buzo-Gray codebooks."""

import torch
from torch import Tensor

from ser.frames import Frames
from ser.parts import Stage, TrainingRows
from ser.support.distances import nearest
from ser.support.settings import Count, Fraction, Positive, Size


def lbg(
    points: Tensor,
    size: int,
    split: float = 0.02,
    shrink: float = 0.75,
    iterations: int = 20,
    threshold: float = 0.002,
) -> tuple[Tensor, list[float]]:
    """A codebook (size, width) for `points` (points, width), and the distortion at every iteration."""
    deviation, mean = torch.std_mean(points, dim=0, correction=0)
    points = points - mean  # distances come from dot products, which cancel far from the origin
    # Made once, for every iteration. Sums run in double precision, and fastest along a column's own memory.
    norms, columns = points.square().sum(dim=1), points.T.double().contiguous()
    words = points.new_zeros(1, points.shape[1])
    errors, cells = nearest(points, words, norms)
    distortions = [float(errors.mean())]
    while len(words) < size:
        # The parent stays where it is, so that a split cannot raise the distortion.
        worst = _cell_sums(errors.double()[None], cells, len(words))[0].argsort(descending=True, stable=True)
        words = torch.cat([words, words[worst[: size - len(words)]] + split * deviation])
        split *= shrink
        errors, cells = nearest(points, words, norms)
        distortions.append(float(errors.mean()))
        for _ in range(iterations):
            words = _centroids(columns, cells, errors, len(words)).to(points.dtype)
            errors, cells = nearest(points, words, norms)
            distortions.append(float(errors.mean()))
            if distortions[-2] - distortions[-1] <= threshold * distortions[-1]:
                break
    return words + mean, distortions


def _cell_sums(columns: Tensor, cells: Tensor, size: int) -> Tensor:
    """(width, points) -> (width, size)."""
    return columns.new_zeros(len(columns), size).scatter_add_(1, cells.expand_as(columns), columns)


def _centroids(columns: Tensor, cells: Tensor, errors: Tensor, size: int) -> Tensor:
    """(width, points) -> (size, width): each cell's mean. Empty cells move to the points served worst."""
    counts = cells.bincount(minlength=size)
    words = _cell_sums(columns, cells, size) / counts.clamp_min(1)
    empty = (counts == 0).nonzero()[: len(cells), 0]
    if len(empty):
        words[:, empty] = columns[:, errors.topk(len(empty)).indices]
    return words.T.contiguous()


def principal_projection(words: Tensor) -> Tensor:
    """(words, width) -> (words,): positions along the codebook's first principal axis."""
    axis = torch.linalg.svd(words - words.mean(dim=0), full_matrices=False).Vh[0]
    return words @ axis * axis[axis.abs().argmax()].sign()  # the axis's sign is otherwise arbitrary


class Quantise(Stage, kind="quantise"):
    """Replaces each frame by one number: its nearest word's place on the codebook's principal axis.

    With `per_class`, each class has a codebook and every clip is encoded with all of them, since
    encoding a clip with its own class's would give its label away.
    """

    takes = ("frames",)
    gives = "frames"
    codebooks: Tensor  # (codebooks, words, width)
    levels: Tensor  # (codebooks, words)

    def __init__(
        self,
        words: Size = 16,
        split: Positive = 0.02,
        shrink: Positive = 0.75,
        iterations: Count = 20,
        threshold: Fraction = 0.002,
        per_class: bool = False,
    ) -> None:
        super().__init__()
        self.design = (words, split, shrink, iterations, threshold)
        self.per_class = per_class

    def fit(self, inputs: Frames, rows: TrainingRows) -> None:
        groups = [inputs[clips] for clips in rows.groups] if self.per_class else [inputs]
        codebooks = [lbg(group.values, *self.design)[0] for group in groups]
        levels = [principal_projection(codebook) for codebook in codebooks]
        self.keep(codebooks=torch.stack(codebooks), levels=torch.stack(levels))

    def forward(self, inputs: Frames) -> Frames:
        """Frames of any width -> frames of width `codebooks`."""
        values = inputs.values.double()  # in single precision, a near tie would depend on the batch
        cells = torch.stack([nearest(values, codebook)[1] for codebook in self.codebooks.double()], dim=1)
        return Frames(self.levels.T.gather(0, cells), inputs.lengths)
