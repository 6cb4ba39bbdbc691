"""Classify every frame, and let the frames vote."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ser.errors import UserError
from ser.frames import Frames
from ser.parts import Head, TrainingRows


def vote(scores: Frames) -> Tensor:
    """Each frame's class scores -> (clips, classes), whose softmax is each class's share of the votes.

    Half a vote more is divided by the mean scores: it breaks ties, and cannot overturn a majority.
    """
    ballots = F.one_hot(scores.values.argmax(dim=1), scores.values.shape[1])
    counts = Frames(ballots.double(), scores.lengths).reduce("sum")
    tally = counts + 0.5 * scores.reduce("mean").double().softmax(dim=1)
    # Relative to the winner, so that single precision keeps a narrow lead among many votes.
    relative = tally / tally.amax(dim=1, keepdim=True)
    return relative.clamp_min(torch.finfo(torch.float32).tiny).log().to(scores.values.dtype)


class FrameVote(Head, kind="frame_vote"):
    """Fits `voter`, any head that takes vectors, on frames: each has its clip's label, and one vote."""

    takes = "frames"

    def __init__(self, voter: Head) -> None:
        super().__init__()
        if voter.takes != "vector":
            raise UserError(f"A voter must take vectors, but {type(voter).__name__} takes {voter.takes}.")
        self.voter = voter
        self.learns = tuple(kind for kind in voter.learns if kind != "ratings")

    def check(self, classes: tuple[str, ...], genders: tuple[str, ...]) -> None:
        self.voter.check(classes, genders)

    def fit(self, inputs: Frames, rows: TrainingRows) -> None:
        # With a row for each frame, the voter balances the classes by frames rather than by clips.
        self.voter.fit(inputs.values, rows.select(inputs.clips))

    def forward(self, inputs: Frames) -> Tensor:
        """-> (clips, classes)"""
        return vote(Frames(self.voter(inputs.values), inputs.lengths))
