"""An unfitted recipe, and one that tunes its settings on inner folds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ser.errors import UserError
from ser.heads.by_gender import ByGender
from ser.parts import Feature, Head, Inputs, Part, TrainingRows
from ser.parts.description import describe, digest, is_built_in, is_plain
from ser.pipeline.fitting import fit_copies, held_out_scores, take
from ser.pipeline.fusion import Fusion
from ser.pipeline.trunk import Pipeline, Trunk


@dataclass(frozen=True)
class Method:
    """Features, one trunk, and the heads to compare on it. The first head is primary.

    `augment` names the distortions whose copies of the training clips it learns from too.
    """

    features: dict[str, Feature]
    trunk: Trunk
    heads: dict[str, Head]
    augment: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.features or not self.heads:
            raise UserError("A method needs at least one branch and one head.")
        for name, head in self.heads.items():
            self.trunk.check_head(f"The head '{name}'", head, self.features)
            if isinstance(head, ByGender):
                head.check_parts([*self.features.values(), self.trunk])

    @property
    def primary(self) -> str:
        return next(iter(self.heads))

    @property
    def is_built_in(self) -> bool:
        """Whether no fitted part is a user's own, which may draw from the global generators."""
        return all(map(is_built_in, self.fitted_parts()))

    @property
    def may_import_transformers(self) -> bool:
        """Whether computing its features may."""
        return not all(map(is_plain, self.features.values()))

    @property
    def has_network(self) -> bool:
        return any(part.has_network for part in self.all_parts())

    @property
    def is_large(self) -> bool:
        return any(part.is_large for part in self.all_parts())

    @property
    def may_read_dev(self) -> bool:
        return self.has_network or isinstance(self.trunk, Fusion) or not self.is_built_in

    def all_parts(self) -> list[Part]:
        """Also those inside others."""
        outer = [*self.features.values(), *self.fitted_parts()]
        return [module for part in outer for module in part.modules() if isinstance(module, Part)]

    def fitted_parts(self) -> list[Part]:
        return [self.trunk, *self.heads.values()]

    def fit(
        self, features: Mapping[str, Inputs], rows: TrainingRows, heads: Sequence[str]
    ) -> dict[str, Pipeline]:
        """A newly fitted pipeline for each of `heads`. They share one trunk."""
        trunk, fitted = fit_copies(
            self.trunk, {name: self.heads[name] for name in heads}, *self.own(features, rows)
        )
        return {
            name: Pipeline(self.features, trunk, head, list(rows.target.names)).eval()
            for name, head in fitted.items()
        }

    def own(
        self, features: Mapping[str, Inputs], rows: TrainingRows
    ) -> tuple[dict[str, Inputs], TrainingRows]:
        """Without the features and the distorted copies that only other candidates of a tuning use."""
        features = {name: features[name] for name in self.features}
        if set(rows.distortions) <= {"", *self.augment}:
            return features, rows
        wanted = torch.tensor([name in ("", *self.augment) for name in rows.distortions]).nonzero()[:, 0]
        wanted = wanted.to(rows.device)
        return take(features, wanted), replace(rows.select(wanted), dev=rows.dev)


@dataclass(frozen=True)
class TunedMethod(Method):
    """Fits the candidate whose primary head does best on held-out clips; of equals, the first."""

    candidates: list[tuple[dict[str, Any], Method]] = field(default_factory=list)  # with their settings
    folds: int = 4

    @classmethod
    def among(cls, candidates: list[tuple[dict[str, Any], Method]], folds: int) -> "TunedMethod":
        methods = [method for _, method in candidates]
        features = {name: feature for method in methods for name, feature in method.features.items()}
        augment = tuple(dict.fromkeys(name for method in methods for name in method.augment))
        return cls(features, methods[0].trunk, methods[0].heads, augment, candidates, folds)

    @property
    def may_read_dev(self) -> bool:
        return True

    def fitted_parts(self) -> list[Part]:
        return [part for _, method in self.candidates for part in method.fitted_parts()]

    def fit(
        self, features: Mapping[str, Inputs], rows: TrainingRows, heads: Sequence[str]
    ) -> dict[str, Pipeline]:
        # Candidates that differ only in their head share the inner fits of their trunk.
        alike: dict[str, dict[str, Method]] = defaultdict(dict)
        for index, (_, method) in enumerate(self.candidates):
            alike[digest(describe(method.trunk), method.augment)][str(index)] = method
        merits: dict[int, float] = {}
        for methods in alike.values():
            first = next(iter(methods.values()))
            values, own = first.own(features, rows)
            primaries = {number: method.heads[method.primary] for number, method in methods.items()}
            scores, target = held_out_scores(first.trunk, primaries, values, own, self.folds)
            merits |= {int(number): target.merit(held_out) for number, held_out in scores.items()}
        settings, best = self.candidates[max(sorted(merits), key=merits.__getitem__)]
        rows.context.chosen.update(settings)
        return best.fit(features, rows, heads)
