"""One classifier for each gender, chosen by the clip's pitch."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from ser.errors import UserError
from ser.features.tagged import TaggedFrames
from ser.frames import Frames
from ser.parts import Classes, Head, Part, TrainingRows
from ser.parts.description import is_ours

GENDERS = ("female", "male")
UNSEEN_PENALTY = 20.0  # how far below its other scores an expert puts a class that it never saw
NO_PITCH = "A head by gender needs frames that end with their clip's pitch. Use method=mfcc_by_gender."


class ByGender(Head, kind="by_gender"):
    """`router` predicts a clip's gender, and that gender's copy of `expert` classifies its frames.

    The frames' last column is the clip's mean pitch, as `TaggedFrames` appends it. The training clips'
    known genders fit the router alone: training clips too go to the expert that the router picks.
    """

    takes = "frames"
    seen: Tensor  # (genders, classes): the classes that each expert was trained on

    def __init__(self, expert: Head, router: Head) -> None:
        super().__init__()
        if (expert.takes, router.takes) != ("frames", "vector"):
            raise UserError("ByGender needs an expert that takes frames and a router that takes vectors.")
        self.router, self.learns = router, expert.learns
        self.experts = nn.ModuleList(deepcopy(expert) for _ in GENDERS)

    def check(self, classes: tuple[str, ...], genders: tuple[str, ...]) -> None:
        if missing := [gender for gender in GENDERS if gender not in genders]:
            raise UserError(
                f"One network for each gender needs training clips of both, but none is marked "
                f"{' or '.join(missing)}. Give the clips a gender column, or use method=mfcc."
            )
        cast(Head, self.experts[0]).check(classes, genders)

    @staticmethod
    def check_parts(parts: Iterable[nn.Module]) -> None:
        """Refuse features and stages that cannot supply the pitch. A user's own might: `fit` judges those."""
        kinds = {type(module) for part in parts for module in part.modules() if isinstance(module, Part)}
        if TaggedFrames not in kinds and all(map(is_ours, kinds)):
            raise UserError(NO_PITCH)

    def fit(self, inputs: Frames, rows: TrainingRows) -> None:
        self.check(rows.classes, rows.genders)  # a fold can lack what the corpus has
        frames, pitch = _untag(inputs)
        if not torch.equal(inputs.values[:, -1:], pitch[inputs.clips]):
            raise UserError(NO_PITCH)
        labels = rows.labels.new_tensor([GENDERS.index(g) if g in GENDERS else -1 for g in rows.genders])
        known = (labels >= 0).nonzero()[:, 0]
        self.router.fit(pitch[known], replace(rows, target=Classes(labels, GENDERS)).select(known))
        routes = self.router(pitch).argmax(dim=1)
        seen = []
        for index, (gender, expert) in enumerate(zip(GENDERS, self.experts, strict=True)):
            own = routes == index
            # An expert with fewer than two classes to tell apart learns from all clips instead.
            clips = (own | (len(rows.labels[own].unique()) < 2)).nonzero()[:, 0]
            own_rows = rows.select(clips).with_context(curves={})
            cast(Head, expert).fit(frames[clips], own_rows)
            curves = own_rows.context.curves
            rows.context.curves.update({f"{name}_{gender}": curve for name, curve in curves.items()})
            seen.append(rows.labels[clips].bincount(minlength=len(rows.classes)) > 0)
        self.keep(seen=torch.stack(seen))

    def forward(self, inputs: Frames) -> Tensor:
        """-> (clips, classes)"""
        frames, pitch = _untag(inputs)
        routes = self.router(pitch).argmax(dim=1)
        scores = pitch.new_empty(len(inputs), self.seen.shape[1])
        for index in routes.unique().tolist():
            own = routes == index
            answers = self.experts[index](frames[own])
            unseen = (answers.amin(dim=1, keepdim=True) - UNSEEN_PENALTY).expand(-1, scores.shape[1])
            scores[own] = unseen.masked_scatter(self.seen[index], answers)
        return scores


def _untag(inputs: Frames) -> tuple[Frames, Tensor]:
    """The frames without their last column, and that column (clips, 1)."""
    return Frames(inputs.values[:, :-1], inputs.lengths), inputs.values[inputs.starts, -1:]
