"""A model that starts from another's scores, and trusts them less as its own clips grow."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from ser.parts import Feature, Form, Head, Inputs, Part, TrainingRows
from ser.pipeline.fitting import fit_copies
from ser.pipeline.trunk import Trunk
from ser.stages.algebra import class_means
from ser.support.settings import NonNegative
from ser.support.spellings import matching

# What a belief is worth, in clips: that a label lies where the start has its namesake, that any other lies in
# the middle, and that the start's scores scatter alike in all directions.
MATCHED_WORTH, UNMATCHED_WORTH, ROUND_WORTH = 8, 2, 40


class Adaptation(Trunk, kind="adaptation"):
    """The scores of `trunk` and `head`, which learn from the training clips alone, plus the start's evidence.

    The start is fitted already, and never changes. Its evidence has the weight `trust` over the root of the
    clips that a label has on average.
    """

    weight: Tensor  # (start_labels, classes)
    bias: Tensor  # (classes,)
    origin = ""  # what the user called the start

    def __init__(
        self,
        trunk: Trunk,
        head: Head,
        start_trunk: Trunk,
        start_head: Head,
        start_labels: list[str],
        trust: NonNegative = 2.0,
    ) -> None:
        Part.__init__(self)
        self.names, self.trunk, self.head = trunk.names, trunk, head
        self.start_trunk, self.start_head, self.start_labels = start_trunk, start_head, start_labels
        self.trust = trust

    def forms(self, features: Mapping[str, Feature]) -> list[Form]:
        self.trunk.check_head("method.head", self.head, features)
        return ["logits"]

    def encode(self, features: Mapping[str, Inputs], fit: TrainingRows | None = None) -> dict[Form, Inputs]:
        start = self.start_trunk.eval().encode(features)[self.start_head.takes].map(self.start_head.eval())
        scores = start.whole().double()
        scores = scores - scores.mean(dim=1, keepdim=True)
        if fit is not None:
            self._fit(features, scores, fit)
        encoded = self.trunk.encode(features)
        own = encoded[self.head.takes].map(self.head).whole().double()
        return encoded | {"logits": Inputs.of(own + scores @ self.weight + self.bias)}

    def _fit(self, features: Mapping[str, Inputs], scores: Tensor, rows: TrainingRows) -> None:
        self.trunk, heads = fit_copies(self.trunk, {"own": self.head}, features, rows)
        self.head, matches = heads["own"], matching(rows.classes, self.start_labels)
        namesakes = [[matches.get(label) == known for known in self.start_labels] for label in rows.classes]
        counts = rows.labels[rows.families[:, 0]].bincount()
        weight, bias = evidence(scores, rows.labels, counts, scores.new_tensor(namesakes))
        share = self.trust / float(counts.double().mean()) ** 0.5
        self.keep(weight=share * weight, bias=share * bias)
        rows.context.chosen["start_weight"] = share


def evidence(scores: Tensor, labels: Tensor, counts: Tensor, namesakes: Tensor) -> tuple[Tensor, Tensor]:
    """The weights and biases that turn a start's `scores` (clips, its labels) into log likelihoods.

    Classes are Gaussian in those scores. The middle of the classes is the user's own, since a new microphone
    or language shifts all scores. `counts` (classes,) are without distorted copies, and `namesakes` is
    (classes, its labels).
    """
    means, is_matched = class_means(scores, labels), namesakes.any(dim=1)
    anchors = is_matched if is_matched.sum() > 1 else torch.ones_like(is_matched)
    middle, namesakes = means[anchors].mean(dim=0), namesakes - namesakes.mean(dim=1, keepdim=True)
    expected = (namesakes - namesakes[anchors].mean(dim=0)) * (is_matched & (is_matched.sum() > 1))[:, None]
    direction = functional.normalize(expected.flatten(), dim=0).view_as(expected)
    expected = direction * (direction * (means - middle)).sum().clamp_min(0)
    own_share = counts / (counts + torch.where(is_matched, MATCHED_WORTH, UNMATCHED_WORTH))
    centres = expected.lerp(means - middle, own_share[:, None].to(means))

    residuals, freedom = scores - means[labels], counts.sum() - len(counts)
    scatter = residuals.T @ residuals * (counts.sum() / len(labels))
    variance = (scatter.trace() + 1) / (freedom * (len(scatter) - 1) + 1)  # of a logit, if no clip tells
    scatter.diagonal().add_(ROUND_WORTH * variance)
    weight = torch.linalg.solve(scatter / (freedom + ROUND_WORTH), centres.T)
    return weight, -((middle + centres / 2) * weight.T).sum(dim=1)
