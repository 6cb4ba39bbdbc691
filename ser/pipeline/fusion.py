"""Several models as one: a weighted sum of their log probabilities, or of their ratings."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ser.errors import UserError
from ser.parts import Classes, Feature, Form, Head, Inputs, Part, TrainingRows
from ser.pipeline.fitting import InUnits, fit_copies, held_out_scores
from ser.pipeline.trunk import Trunk
from ser.support.settings import Folds

SHRINKAGE = 1e-3  # keeps the weights finite when the inner folds hold no mistake
LEAST_WEIGHT = 1e-6


class Fusion(Trunk, kind="fusion"):
    """Each member is a trunk with a head. The weights are fitted on the development clips or inner folds.

    A member's stages are fitted anew for each inner fold: one that had seen the clips would look surer
    than it is.
    """

    weights: Tensor  # (members,)

    def __init__(self, trunks: dict[str, Trunk], heads: dict[str, Head], folds: Folds = 4) -> None:
        Part.__init__(self)
        if len(trunks) < 2:
            raise UserError("method.fuse needs at least two members.")
        self.members, self.folds = list(trunks), folds
        self.names = list(dict.fromkeys(name for trunk in trunks.values() for name in trunk.names))
        self.trunks = nn.ModuleList(trunks.values())
        self.heads = nn.ModuleList(heads[name] for name in trunks)

    def _pairs(self) -> list[tuple[str, Trunk, Head]]:
        return cast(list, list(zip(self.members, self.trunks, self.heads, strict=True)))

    def forms(self, features: Mapping[str, Feature]) -> list[Form]:
        for name, trunk, head in self._pairs():
            trunk.check_head(f"The head of '{name}'", head, features)
        return ["logits"]

    def encode(self, features: Mapping[str, Inputs], fit: TrainingRows | None = None) -> dict[Form, Inputs]:
        if fit is not None:
            self._fit(features, fit)
        members = (trunk.encode(features)[head.takes].map(head) for _, trunk, head in self._pairs())
        scores = torch.stack([each.whole().double() for each in members])
        scores = scores if isinstance(self.heads[0], InUnits) else scores.log_softmax(dim=2)
        return {"logits": Inputs.of(torch.einsum("m,mnc->nc", self.weights, scores))}

    def _fit(self, features: Mapping[str, Inputs], rows: TrainingRows) -> None:
        held_out = []
        for index, (name, trunk, head) in enumerate(self._pairs()):
            scores, target = held_out_scores(trunk, {name: head}, features, rows, self.folds)
            held_out.append(scores[name])
            own = rows.with_context(curves={}, on_epoch=lambda _: None)
            self.trunks[index], fitted = fit_copies(trunk, {name: head}, features, own)
            self.heads[index] = fitted[name]
            rows.context.curves.update({f"{name}_{net}": curve for net, curve in own.context.curves.items()})
        best = _best_weights if isinstance(target, Classes) else _least_squares_weights
        self.keep(weights=best(torch.stack(held_out).cpu(), target).to(rows.device))
        self.settings["heads"] = dict(
            zip(self.members, self.heads, strict=True)
        )  # which may have been wrapped
        rows.context.chosen["fusion_weights"] = dict(zip(self.members, self.weights.tolist(), strict=True))


def _least_squares_weights(outputs: Tensor, target: Any) -> Tensor:
    """(members, clips, ratings) -> the weights (members,) with the least squared error, none negative."""
    from scipy.optimize import nnls

    weights = torch.tensor(nnls(outputs.flatten(1).T.numpy(), target.matrix.flatten().cpu().numpy())[0])
    return functional.normalize(weights + LEAST_WEIGHT, p=1, dim=0)


def _best_weights(scores: Tensor, target: Any) -> Tensor:
    """(members, clips, classes) -> the positive weights (members,) with the least log loss."""
    from scipy.optimize import minimize

    # A clip whose class its inner fold never saw tells nothing about the members.
    labels = target.labels.cpu()
    judged = scores[0, torch.arange(len(labels)), labels].isfinite()
    scores, labels = scores[:, judged].log_softmax(dim=2), labels[judged]
    unseen, scores = scores[0].isinf(), scores.nan_to_num(neginf=0)
    truth = functional.normalize(target.matrix.cpu()[judged].double() * ~unseen, p=1, dim=1)
    shares = 1 / labels.bincount()[labels] / len(labels.unique())
    if target.kind == "votes":
        shares = torch.full_like(shares, 1 / len(labels))

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(point)
        fused = torch.einsum("m,mnc->nc", weights, scores).masked_fill(unseen, -torch.inf).log_softmax(dim=1)
        loss = (
            -(fused.nan_to_num(neginf=0) * truth * shares[:, None]).sum() + SHRINKAGE * weights.square().sum()
        )
        gradient = torch.einsum("nc,mnc->m", (fused.exp() - truth) * shares[:, None], scores)
        return loss.item(), (gradient + 2 * SHRINKAGE * weights).numpy()

    start = np.full(len(scores), 1 / len(scores))
    return torch.tensor(
        minimize(loss_and_gradient, start, jac=True, bounds=[(LEAST_WEIGHT, None)] * len(start)).x
    )
