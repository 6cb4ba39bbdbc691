"""Linear discriminant analysis with shrinkage, in time linear in the clips once they outnumber the inputs."""

from contextlib import suppress

import torch
from torch import Tensor
from torch.nn import functional

from ser.errors import UserError
from ser.heads.confidence import share_logits, sharpness, sharpness_and_offsets
from ser.heads.least_squares import INNER_FOLDS, LeastSquares, Linear, shrinkage, trial_folds
from ser.parts import Head, Inputs, TrainingRows, in_batches
from ser.parts.rows import InnerFolds
from ser.stages.algebra import add_products, class_means, ridge, row_products
from ser.support.settings import Positive

SCATTER_BYTES = 2**30  # for all inner folds' matrices; past it, one fold alone is held out


class Discriminant(Head, kind="discriminant"):
    """Gaussian classes of equal prior and one shared covariance, to whose diagonal a shrinkage is added.

    The shrinkage is `penalty` times the inputs' total variance, over the number of clips: the more there are,
    the more their scatter is trusted. Inputs are not rescaled, so a stage's weights keep their effect.
    """

    learns = ("classes", "votes")
    centre: Tensor  # (width,)
    weight: Tensor  # (width, classes)
    bias: Tensor  # (classes,)

    def __init__(self, penalty: Positive = 0.5) -> None:
        super().__init__()
        self.penalty = penalty

    @in_batches
    def fit(self, inputs: Inputs, rows: TrainingRows) -> None:
        self.keep(centre=next(inputs.batches()).mean(dim=0))  # any centre will do; it spares the precision
        if rows.target.kind == "votes":
            self._fit_shares(inputs, rows)
            return
        folds: InnerFolds = []
        with suppress(UserError):
            folds = [
                fold
                for fold in rows.inner_folds(INNER_FOLDS)
                if rows.target.select(fold[0]).names == rows.classes
            ]
        solve = self._by_clips if len(inputs) < len(self.centre) else self._by_inputs
        (weight, bias), trials = solve(inputs, rows, folds)
        factor, offsets = 1.0, torch.zeros_like(bias)
        if trials:
            # Fitted clips are separated perfectly, so a factor and offsets come from speakers held out.
            scores = torch.cat(trials)
            labels = rows.labels[torch.cat([held for _, held in folds[: len(trials)]])]
            counts = labels.bincount(minlength=len(rows.classes))
            if counts.all():
                factor, offsets = sharpness_and_offsets(scores, labels)
            else:  # a class that no trial tested would be pushed down without limit
                factor = sharpness(scores, labels, 1 / counts[labels])
        self.keep(weight=factor * weight, bias=factor * bias + offsets)

    def _fit_shares(self, inputs: Inputs, rows: TrainingRows) -> None:
        """Least squares on the shares spans the same directions. Held-out clips then calibrate it."""
        problem = LeastSquares(inputs, self.centre, rows)
        weight, bias = problem.solver(problem.every)(self.penalty)
        folds = trial_folds(rows)
        outputs = [problem.outputs(problem.solver(train)(self.penalty), held) for train, held in folds]
        judged = torch.cat([held for _, held in folds] or [problem.every])
        mixing, offsets = share_logits(
            torch.cat(outputs or [problem.outputs((weight, bias), judged)]), problem.targets[judged]
        )
        self.keep(weight=weight @ mixing, bias=bias @ mixing + offsets)

    def _by_clips(self, inputs: Inputs, rows: TrainingRows, folds: InnerFolds) -> tuple[Linear, list[Tensor]]:
        """The fit, and each trial's held-out scores, by Woodbury's identity from the products of clips."""
        values = inputs.whole() - self.centre
        kernel = row_products(values)

        def solve(products: Tensor, labels: Tensor) -> Linear:
            """Its weights are those of the clips, of which the inputs' weights are the sum."""
            members = functional.one_hot(labels).to(products)
            averages, count = members / members.sum(dim=0), len(labels)
            contrasts = averages - averages.mean(dim=1, keepdim=True)
            of_residuals = class_means(products, labels)[labels].neg_().add_(products)
            explained = of_residuals @ contrasts
            scatter = of_residuals.addmm_(of_residuals @ averages, members.T, alpha=-1)
            added = shrinkage(self.penalty, products.diagonal().mean() - products.mean(), count, rows)
            explained = ridge(scatter, added * count, explained)
            duals = (contrasts - explained + class_means(explained, labels)[labels]) / added
            return _scaled(duals, averages.T @ (products @ duals))

        trials = []
        for train, held in folds:
            with_trained = kernel.index_select(1, train)  # several times as fast as indexing
            duals, bias = solve(with_trained[train], rows.labels[train])
            trials.append(torch.addmm(bias, with_trained[held], duals))
        duals, bias = solve(kernel, rows.labels)
        return (values.T @ duals, bias), trials

    def _by_inputs(
        self, inputs: Inputs, rows: TrainingRows, folds: InnerFolds
    ) -> tuple[Linear, list[Tensor]]:
        """The same from the products of inputs, summed in one pass over each inner fold and the rest."""
        width, classes = len(self.centre), len(rows.classes)
        folds = folds if INNER_FOLDS * width * self.centre.nbytes <= SCATTER_BYTES else folds[:1]
        groups = torch.full_like(rows.labels, len(folds))
        for number, (train, _) in enumerate(folds):
            groups = torch.full_like(groups, number).index_copy(0, train, groups[train])
        products = self.centre.new_zeros(int(groups.max()) + 1, width, width)
        sums = self.centre.new_zeros(len(products), classes, width, dtype=torch.float64)
        for number in range(len(products)):
            for clips, batch in inputs.pieces((groups == number).nonzero()[:, 0]):
                values = batch - self.centre
                add_products(products[number], values)
                sums[number] += functional.one_hot(rows.labels[clips], classes).to(values).T @ values

        def solve(seen: list[int], labels: Tensor) -> Linear:
            scatter, totals, counts = products[seen[0]].clone(), sums[seen].sum(dim=0), labels.bincount()
            for number in seen[1:]:
                scatter += products[number]
            variance = scatter.diagonal().double().mean() * width / len(labels)
            added = shrinkage(
                self.penalty, variance - (totals.sum(dim=0) / len(labels)).square().sum(), len(labels), rows
            )
            means = (totals / counts[:, None]).to(scatter)
            scatter.addmm_(means.T, totals.to(scatter), beta=1 / len(labels), alpha=-1 / len(labels))
            weight = ridge(scatter, added, (means - means.mean(dim=0)).T)
            return _scaled(weight, means @ weight)

        trials, every = [], list(range(len(products)))
        for number, (train, held) in enumerate(folds):
            weight, bias = solve([each for each in every if each != number], rows.labels[train])
            scores = (torch.addmm(bias, batch - self.centre, weight) for _, batch in inputs.pieces(held))
            trials.append(torch.cat(list(scores)))
        return solve(every, rows.labels), trials

    def forward(self, inputs: Tensor) -> Tensor:
        """(clips, width) -> (clips, classes)."""
        return torch.addmm(self.bias, inputs - self.centre, self.weight)


def _scaled(weight: Tensor, of_means: Tensor) -> Linear:
    """`weight` with its biases, so that scores differ by about 1. `of_means` is each class mean times it."""
    middle = of_means.mean(dim=0)
    separations = of_means.diagonal() - middle
    spread = float(separations.mean()) or 1.0
    return weight / spread, -(middle + separations / 2) / spread
