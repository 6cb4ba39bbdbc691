"""The classification layer that a network was trained through, as a head."""

from torch import Tensor

from ser.parts import Head, TrainingRows


class Softmax(Head, kind="softmax"):
    takes = "logits"

    def fit(self, inputs: Tensor, rows: TrainingRows) -> None:
        """The network's own training has fitted it."""

    def forward(self, logits: Tensor) -> Tensor:
        return logits
