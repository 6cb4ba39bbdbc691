"""The features and the gamma head as scikit-learn estimators, for notebooks."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ser import SAMPLE_RATE
from ser.audio.inputs import named_recordings
from ser.audio.recording import Recording
from ser.errors import BadAudio, UserError
from ser.features import Entropies, SpectroTemporalModulation
from ser.heads.gamma import Gamma, GammaECOC
from ser.parts import Classes, Context, Feature, TrainingRows
from ser.stages.scaling import Log
from ser.support.threads import side_by_side


class FeatureTransformer(TransformerMixin, BaseEstimator):
    """Files or (array, sample rate) pairs -> (clips, width). It learns nothing.

    By default a row is the 97 × 8 log modulation energies from `low` to `high` Hz, and the two entropies.
    `features` takes other `Feature`s instead.
    """

    def __init__(
        self, low: float = 75, high: float = 7000, features: Sequence[Feature] | None = None
    ) -> None:
        self.low, self.high, self.features = low, high, features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> np.ndarray:
        modules = self._modules()

        def row(named: tuple[str, Recording]) -> np.ndarray:
            name, recording = named
            try:
                return _columns(modules, recording.read().wave())
            except BadAudio as error:
                raise UserError(f"{name} {error}.") from None

        if getattr(X, "shape", ())[1:] == (1,):  # a table's one column, as `ColumnTransformer` hands it on
            X = np.asarray(X)[:, 0]
        return np.stack(list(side_by_side(row, named_recordings(X))))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The columns are numbered. scikit-learn's `set_output` needs their names."""
        width = len(_columns(self._modules(), np.zeros(SAMPLE_RATE, np.float32)))
        return np.array([f"featuretransformer{number}" for number in range(width)], dtype=object)

    def _modules(self) -> list[torch.nn.Module]:
        if not self.features:
            return [
                torch.nn.Sequential(SpectroTemporalModulation(low=self.low, high=self.high), Log()),
                Entropies(),
            ]
        if any(feature.gives == "frames" for feature in self.features):
            raise UserError("A feature that gives a sequence of frames has no fixed number of columns.")
        return [feature.eval() for feature in self.features]


@torch.no_grad()
def _columns(modules: list[torch.nn.Module], wave: np.ndarray) -> np.ndarray:
    waves = torch.tensor(wave)[None]
    return torch.cat([module(waves).flatten() for module in modules]).numpy()


class GammaClassifier(ClassifierMixin, BaseEstimator):
    """The gamma classifier, with or without error-correcting output codes. Probabilities are uncalibrated."""

    def __init__(
        self,
        levels: int = 10,
        ecoc: bool = True,
        pooled: bool = False,
        exact_match: bool = False,
        random_state: int = 0,
    ) -> None:
        self.levels, self.ecoc, self.pooled = levels, ecoc, pooled
        self.exact_match, self.random_state = exact_match, random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError("Training needs at least two classes, but there is only one class.")
        settings: dict[str, Any] = {"levels": self.levels, "exact_match": self.exact_match}
        self.head_ = GammaECOC(pooled=self.pooled, **settings) if self.ecoc else Gamma(**settings)
        target = Classes(torch.tensor(labels), tuple(map(str, self.classes_)))
        rows = TrainingRows(target, context=Context(self.random_state or 0))
        self.head_.check(rows.classes, ())
        self.head_.fit(torch.tensor(np.ascontiguousarray(X)), rows)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return self.head_(torch.tensor(X)).softmax(dim=1).numpy()

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
