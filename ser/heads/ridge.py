"""Ridge regression of ratings."""

import torch
from torch import Tensor

from ser.heads.least_squares import LeastSquares, trial_folds
from ser.parts import Head, Inputs, TrainingRows, in_batches
from ser.stages.scaling import Standardise
from ser.support.settings import Positive

PENALTIES = [64 / 4**step for step in range(7)]
UNTRIED_PENALTY = 1.0  # where there are too few clips to hold any out
MOST_STRETCH = 4.0  # more would only amplify a fit that has found nothing


def spread_factors(outputs: Tensor, ratings: Tensor) -> Tensor:
    """Both (clips, ratings) -> the factors (ratings,) that give the outputs the ratings' deviation."""
    return (ratings.std(dim=0) / outputs.std(dim=0)).nan_to_num(1).clamp(1 / MOST_STRETCH, MOST_STRETCH)


class Ridge(Head, kind="ridge"):
    """Inner folds choose each rating's penalty, unless it is given. It counts as the discriminant's does.

    Least squares pulls predictions towards the mean, which concordance punishes. With `match_spread` they are
    stretched until those of the inner folds' held-out clips vary as much as the ratings.
    """

    learns = ("ratings",)
    centre: Tensor  # (width,)
    weight: Tensor  # (width, ratings)
    bias: Tensor  # (ratings,)

    def __init__(
        self, penalty: Positive | None = None, standardise: bool = True, match_spread: bool = True
    ) -> None:
        super().__init__()
        self.penalty, self.match_spread = penalty, match_spread
        self.scale = Standardise() if standardise else None

    @in_batches
    def fit(self, inputs: Inputs, rows: TrainingRows) -> None:
        if self.scale is not None:
            self.scale.fit(inputs[rows.families[:, 0]], rows)
            inputs = inputs.map(self.scale)
        self.keep(centre=next(inputs.batches()).mean(dim=0))
        problem, count = LeastSquares(inputs, self.centre, rows), len(rows.target.names)
        penalties, factors = [self.penalty or UNTRIED_PENALTY] * count, self.centre.new_ones(count)
        if folds := trial_folds(rows):
            truth = problem.targets[torch.cat([held for _, held in folds])]
            trials = [(problem.solver(train), held) for train, held in folds]
            tried, outputs, errors = [self.penalty] if self.penalty else PENALTIES, [], []
            for penalty in tried:
                outputs.append(torch.cat([problem.outputs(solve(penalty), held) for solve, held in trials]))
                errors.append((outputs[-1] - truth).square().mean(dim=0))
                if len(errors) > 1 and (errors[-1] > errors[-2]).all():
                    break
            del trials  # each holds a matrix
            best = torch.stack(errors).argmin(dim=0).tolist()
            penalties = [tried[index] for index in best]
            if self.match_spread:
                held_out = torch.stack([outputs[index][:, at] for at, index in enumerate(best)], dim=1)
                factors = spread_factors(held_out, truth)
        solve = problem.solver(problem.every)
        fits = {penalty: solve(penalty) for penalty in set(penalties)}
        weight, bias = (
            torch.stack([fits[penalty][part][..., at] for at, penalty in enumerate(penalties)], dim=-1)
            for part in (0, 1)
        )
        level = problem.targets.mean(dim=0)
        self.keep(weight=weight * factors, bias=level + (bias - level) * factors)
        if not self.penalty:
            rows.context.chosen["ridge_penalties"] = dict(zip(rows.target.names, penalties, strict=True))

    def forward(self, inputs: Tensor) -> Tensor:
        """(clips, width) -> (clips, ratings)."""
        scaled = inputs if self.scale is None else self.scale(inputs)
        return torch.addmm(self.bias, scaled - self.centre, self.weight)
