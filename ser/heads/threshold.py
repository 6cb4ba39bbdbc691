"""A threshold midway between two classes."""

import torch
from torch import Tensor
from torch.nn import functional

from ser.errors import UserError
from ser.parts import Head, TrainingRows
from ser.stages.algebra import class_means
from ser.stages.scaling import Standardise

LEAST_SPREAD = 1e-2  # of the standardised inputs' variance; keeps the odds finite if classes do not vary


class Threshold(Head, kind="threshold"):
    """Cuts midway between the two classes' means. With several inputs, the nearer standardised mean wins.

    The odds are those of two Gaussians of equal variance, on the line through the means.
    """

    midpoint: Tensor  # (width,), in the inputs' own units
    slope: Tensor  # (width,): of the second class's log odds

    def check(self, classes: tuple[str, ...], genders: tuple[str, ...]) -> None:
        if len(classes) != 2:
            raise UserError(
                f"The threshold head needs exactly two classes, not {len(classes)} ({', '.join(classes)}). "
                "Use data.target=gender on a corpus with both sexes, or another head."
            )

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        self.check(rows.classes, rows.genders)
        values, labels, scale = inputs.double(), rows.labels.to(inputs.device), Standardise()
        scale.fit(values, rows)
        means = class_means(values, labels)
        gap = (means[1] - means[0]) / scale.deviation
        along = (values - means[labels]) / scale.deviation @ functional.normalize(gap, dim=0)
        spread = class_means(along.square()[:, None], labels).mean().clamp_min(LEAST_SPREAD)
        self.keep(midpoint=means.mean(dim=0).to(inputs), slope=(gap / scale.deviation / spread).to(inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        log_odds = (inputs - self.midpoint) @ self.slope
        return torch.stack([-log_odds, log_odds], dim=1) / 2
