"""Linear maps to fewer numbers: principal components, and Fisher's discriminant."""

from dataclasses import replace

from torch import Tensor
from torch.nn import functional

from ser.frames import Frames, Value
from ser.parts import Stage, TrainingRows
from ser.stages.algebra import class_means, principal_axes
from ser.stages.scaling import Standardise
from ser.support.settings import Count, Fraction

LEAST_SHRINKAGE = 1e-6  # keeps a singular scatter invertible


class Projection(Stage):
    """Gives fewer components than asked for when the training rows span fewer, and always one."""

    takes = ("vector", "frames")
    gives = None
    centre: Tensor  # (width,)
    axes: Tensor  # (width, components)

    def fit(self, inputs: Value, rows: TrainingRows) -> None:
        if isinstance(inputs, Frames):
            rows = replace(rows, target=rows.target.select(inputs.clips))
            inputs = inputs.values
        values = inputs.double()
        axes = self.find_axes(values, rows)
        if not axes.shape[1]:
            axes = values.new_zeros(values.shape[1], 1)
        # An eigenvector's sign is arbitrary, and differs between devices.
        axes = axes * axes.gather(0, axes.abs().argmax(dim=0, keepdim=True)).sign()
        self.keep(centre=values.mean(dim=0).to(inputs.dtype), axes=axes.to(inputs.dtype).contiguous())

    def find_axes(self, values: Tensor, rows: TrainingRows) -> Tensor:
        """(rows, width) -> (width, components), the best first."""
        raise NotImplementedError

    def forward(self, inputs: Value) -> Value:
        """(clips or frames, width) -> (clips or frames, components)."""
        if isinstance(inputs, Frames):
            return Frames((inputs.values - self.centre) @ self.axes, inputs.lengths)
        return (inputs - self.centre) @ self.axes


class PCA(Projection, kind="pca"):
    """The fewest principal components that hold the share `variance`, and at most `components`."""

    def __init__(self, components: Count | None = None, variance: Fraction = 1.0) -> None:
        super().__init__()
        self.components, self.variance = components, variance

    def find_axes(self, values: Tensor, rows: TrainingRows) -> Tensor:
        variances, axes = principal_axes(values - values.mean(dim=0))
        enough = 1 + int((variances.cumsum(0) < self.variance * variances.sum()).sum())
        return axes[:, :enough][:, : self.components]


class Fisher(Projection, kind="fisher"):
    """The directions that best separate the classes: at most one fewer than there are classes.

    Classes count equally. The scatter within them, of the standardised inputs, is shrunk towards its mean:
    by `shrinkage`, or else by Ledoit and Wolf's estimate. Each output has unit variance under that scatter.
    For ratings, the directions are those that predict them best, at most one each.
    """

    def __init__(self, components: Count | None = None, shrinkage: Fraction | None = None) -> None:
        super().__init__()
        self.components, self.shrinkage = components, shrinkage

    def find_axes(self, values: Tensor, rows: TrainingRows) -> Tensor:
        scale = Standardise()
        scale.fit(values, rows)
        residuals = values = scale(values)
        if rows.target.kind == "ratings":
            means = functional.pad(rows.target.matrix.to(values).T @ values / len(values), (0, 0, 0, 1))
        else:
            means = class_means(values, labels := rows.labels.to(values.device))
            residuals = values - means[labels]
        residuals = residuals * (rows.weights.to(values)[:, None] / len(values)).sqrt()
        variances, axes = principal_axes(residuals)
        shrinkage = _ledoit_wolf(residuals, variances) if self.shrinkage is None else self.shrinkage
        shrinkage = max(shrinkage, LEAST_SHRINKAGE)
        floor = shrinkage * max(float(variances.sum()) / values.shape[1], LEAST_SHRINKAGE)
        gains = ((1 - shrinkage) * variances + floor).rsqrt() - floor**-0.5

        def whiten(vectors: Tensor) -> Tensor:
            # The shrunk scatter's inverse root, without forming a width × width matrix.
            return vectors * floor**-0.5 + (vectors @ axes * gains) @ axes.T

        _, directions = principal_axes(whiten(means - means.mean(dim=0)))
        return whiten(directions[:, : len(means) - 1][:, : self.components].T).T / scale.deviation[:, None]


def _ledoit_wolf(residuals: Tensor, variances: Tensor) -> float:
    """The shrinkage of least expected error for residualsᵀ·residuals, whose eigenvalues are `variances`."""
    count, width = residuals.shape
    squared_norm = variances.square().sum()
    noise = residuals.square().sum(dim=1).square().sum() - squared_norm / count
    anisotropy = squared_norm - variances.sum().square() / width
    return float(noise / anisotropy) if 0 < noise < anisotropy else 1.0
