"""Gives blocks of features a chosen say in a head that does not rescale them, however wide each is."""

from torch import Tensor

from ser.errors import UserError
from ser.parts import Inputs, Stage, TrainingRows, in_batches
from ser.stages.scaling import Standardise
from ser.support.settings import NonNegative, Positive


class Balance(Stage, kind="balance"):
    """Standardises each cell, clips it at `limit`, and gives each block the total variance in `weights`.

    A vector is one block, and a map has one in each row. Clipping keeps a cell that is far outside its
    training range, as on a new microphone, from deciding alone. Distorted copies do not set the scale: a cell
    that noise upsets would shrink twice, here and in the head.
    """

    takes = ("vector", "map")

    def __init__(self, weights: tuple[NonNegative, ...] = (1.0,), limit: Positive = 4.0) -> None:
        super().__init__()
        self.weights, self.limit = tuple(weights), limit
        self.scale = Standardise()

    @in_batches
    def fit(self, inputs: Inputs, rows: TrainingRows) -> None:
        blocks = inputs.first.shape[1] if inputs.first.ndim == 3 else 1
        if len(self.weights) != blocks:
            raise UserError(f"weights needs one value for each of {blocks} blocks, not {list(self.weights)}.")
        self.scale.fit(inputs[rows.families[:, 0]], rows)

    def forward(self, inputs: Tensor) -> Tensor:
        """(clips, width) or (clips, blocks, width) -> (clips, blocks · width)."""
        gains = (inputs.new_tensor(self.weights)[:, None] / inputs.shape[-1]).sqrt()
        return self.scale(inputs).clamp_(-self.limit, self.limit).mul_(gains).flatten(1)
