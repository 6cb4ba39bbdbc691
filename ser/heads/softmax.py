"""The output layer that a network was trained through, or a fusion's sum, as a head."""

from torch import Tensor

from ser.heads.ridge import spread_factors
from ser.parts import Head, Inputs, TrainingRows, in_batches

SPREAD_CLIPS = 512


class Softmax(Head, kind="softmax"):
    takes = "logits"
    learns = ("classes", "votes")

    @in_batches
    def fit(self, inputs: Inputs, rows: TrainingRows) -> None:
        """The network's own training has fitted it."""

    def forward(self, logits: Tensor) -> Tensor:
        return logits


class Output(Head, kind="output"):
    """For ratings, stretched to their spread on the development clips, or else on some training clips."""

    takes = "logits"
    learns = ("ratings",)
    factors: Tensor  # (ratings,)

    @in_batches
    def fit(self, inputs: Inputs, rows: TrainingRows) -> None:
        sample = rows.families[:SPREAD_CLIPS, 0]
        own, target = (
            (rows.dev.inputs, rows.dev.target) if rows.dev else (inputs[sample], rows.target.take(sample))
        )
        self.keep(factors=spread_factors(own.whole(), target.matrix))

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs * self.factors
