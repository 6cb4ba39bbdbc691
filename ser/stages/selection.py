"""Feature selection by correlation analysis."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ser.parts import Stage, TrainingRows
from ser.stages.algebra import class_means
from ser.stages.projection import LEAST_SHRINKAGE
from ser.support.settings import Fraction, NonNegative


class CorrelationSelection(Stage, kind="correlation_selection"):
    """Of two columns that say the same, keeps the one with the higher Fisher ratio.

    Columns of unit length and aligned sign are clustered by average linkage, up to the Euclidean
    `distance`, which is √(2 − 2|r|) for a correlation r. Inside a cluster, two columns say the same if
    their partial correlation exceeds `partial`; among all that remain, if Spearman's exceeds `spearman`.
    """

    columns: Tensor  # (kept,) in their original order

    def __init__(
        self,
        distance: NonNegative = 1.0,
        partial: Fraction = 0.7,
        spearman: Fraction = 0.9,
        shrinkage: Fraction = 0.05,
    ) -> None:
        super().__init__()
        self.distance, self.partial, self.spearman = distance, partial, spearman
        self.shrinkage = max(shrinkage, LEAST_SHRINKAGE)

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        from scipy.stats import rankdata

        values = inputs.detach().double().cpu()
        ranking = _relevance(values, rows).argsort(descending=True, stable=True)
        varies = (values != values[0]).any(dim=0)[ranking]
        columns = ranking[varies] if varies.any() else ranking[:1]
        if len(columns) > 1:
            columns = columns[_unrivalled(self._partial_in_clusters(values[:, columns]).abs() > self.partial)]
            ranks = torch.from_numpy(rankdata(values[:, columns].numpy(), axis=0))
            columns = columns[_unrivalled(torch.atleast_2d(ranks.T.corrcoef()).abs() > self.spearman)]
        self.keep(columns=columns.sort().values.to(inputs.device))

    def forward(self, inputs: Tensor) -> Tensor:
        """(clips, width) -> (clips, kept)."""
        return inputs[:, self.columns]

    def _partial_in_clusters(self, values: Tensor) -> Tensor:
        """(width, width): each pair's correlation given the rest of its cluster; 0 across clusters."""
        from scipy.cluster.hierarchy import fcluster, linkage
        from scipy.spatial.distance import squareform

        correlation = values.T.corrcoef()
        distances = squareform((2 - 2 * correlation.abs()).sqrt().numpy(), checks=False)
        clusters = torch.from_numpy(fcluster(linkage(distances, "average"), self.distance, "distance"))
        partial = torch.zeros_like(correlation)
        for cluster in clusters.unique():
            members = (clusters == cluster).nonzero()
            # A range is a maximum less a minimum, so the matrix is singular until it is shrunk.
            shrunk = (correlation[members, members.T] * (1 - self.shrinkage)).fill_diagonal_(1)
            precision = torch.linalg.inv(shrunk)
            scale = precision.diagonal().rsqrt()
            partial[members, members.T] = -precision * scale * scale[:, None]
        return partial


def _relevance(values: Tensor, rows: TrainingRows) -> Tensor:
    """(rows, width) -> (width,): the Fisher ratio, or the summed squared correlation with the ratings."""
    if rows.target.kind != "ratings":
        return fisher_ratios(values, rows.labels.cpu())
    columns, ratings = (
        F.normalize(each - each.mean(dim=0), dim=0) for each in (values, rows.target.matrix.to(values))
    )
    return (ratings.T @ columns).square().sum(dim=0)


def fisher_ratios(values: Tensor, labels: Tensor) -> Tensor:
    """(rows, width) -> (width,): the variance between the classes over that within. Classes count equally."""
    means = class_means(values, labels)
    within = class_means((values - means[labels]).square(), labels).mean(dim=0)
    return means.var(dim=0, correction=0) / within.clamp_min(torch.finfo(values.dtype).tiny)


def _unrivalled(rivals: Tensor) -> Tensor:
    """(width, width), the best column first -> (width,): true unless a better, kept column is its rival."""
    kept = np.ones(len(rivals), dtype=bool)
    for column, others in enumerate(rivals.numpy()):
        if kept[column]:
            kept[column + 1 :] &= ~others[column + 1 :]
    return torch.from_numpy(kept)
