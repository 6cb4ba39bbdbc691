"""The `method`, `heads`, `augment` and `tune` settings to a `Method`."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from ser.cli.building import build, names_from
from ser.cli.config import DEMO_METHOD, Catalogue, plain, short_errors
from ser.errors import UserError, unknown
from ser.inference import modelfile
from ser.inference.ready import model_path
from ser.parts import Feature, Head, Stage
from ser.parts.description import describe, digest, rebuild
from ser.pipeline.adaptation import Adaptation
from ser.pipeline.fusion import Fusion
from ser.pipeline.method import Method, TunedMethod
from ser.pipeline.trunk import Trunk
from ser.support.settings import Folds, NonNegative, checked

MOST_CANDIDATES = 1000


def _stages(where: str, named: Any) -> list[Stage]:
    chain = checked(where, named or {}, dict[str, Any])
    return [build(f"{where}.{name}", stage, Stage) for name, stage in chain.items() if stage is not None]


def _present(where: str, named: Any, keys: set[str]) -> dict[str, dict[str, Any]]:
    entries = checked(where, named or {}, dict[str, dict[str, Any] | None])
    for name, entry in entries.items():
        if strange := (entry or {}).keys() - keys:
            raise unknown(f"{where}.{name} setting", min(strange), keys)
    return {name: entry for name, entry in entries.items() if entry is not None}


@contextmanager
def _advising(keys: Iterable[str]) -> Iterator[None]:
    """Adds to an error a method that has one of these settings."""
    try:
        yield
    except UserError as error:
        advice = next(filter(None, map(Catalogue().method_advice, keys)), "")
        raise UserError(f"{error} {advice}".strip()) from None


def build_method(config: Mapping[str, Any], shared: dict[str, Feature] | None = None) -> Method:
    """`shared` collects the features of a tuning's candidates, so that each is computed once."""
    method, shared = config["method"], {} if shared is None else shared
    branches = _present("method.branches", method.get("branches"), {"feature", "stages"})
    features: dict[str, Feature] = {}

    def feature_key(name: str) -> str:
        where, settings = f"method.branches.{name}.feature", branches[name].get("feature")
        with _advising([] if "_target_" in str(settings) else [where]):
            feature = build(where, settings, Feature)
        key = name
        if key in shared and describe(shared[key]) != describe(feature):
            key = f"{name}#{digest(describe(feature))[:6]}"
        features[key] = shared.setdefault(key, feature)
        return key

    def trunk(where: str, settings: Mapping[str, Any]) -> Trunk:
        """A fusion's member has the method's stages, and then its own."""
        use = settings.get("use")
        asked = map(str, use if isinstance(use, list) else [use])
        with _advising(f"method.branches.{name}" for name in asked if name not in branches):
            names = list(branches) if use is None else names_from(f"{where}.use", use, branches, "branch")
        if not names:
            raise UserError(f"{where} needs at least one branch.")
        chains = {
            feature_key(n): _stages(f"method.branches.{n}.stages", branches[n].get("stages")) for n in names
        }
        own = [] if settings is method else _stages(f"{where}.stages", settings.get("stages"))
        return Trunk(chains, [*_stages("method.stages", method.get("stages")), *own])

    if "start" in method:
        whole: Trunk = _adaptation(config, features, shared)
    elif members := _present("method.fuse", method.get("fuse"), {"use", "stages", "head"}):
        if method.get("use") is not None:
            keys = " or ".join(f"method.fuse.{name}.use" for name in members)
            raise UserError(f"method.use does nothing in a fusion. Choose a member's branches with {keys}.")
        whole = Fusion(
            {name: trunk(f"method.fuse.{name}", member) for name, member in members.items()},
            {
                name: build(f"method.fuse.{name}.head", member.get("head"), Head)
                for name, member in members.items()
            },
            checked("inner_folds", config["inner_folds"], Folds),
        )
    else:
        whole = trunk("method", method)
    names = names_from("heads", config["heads"], config["head"], "head")
    heads = {name: build(f"head.{name}", config["head"][name], Head) for name in names}
    _refuse_other_targets(heads, whole, config)
    augment = names_from("augment", config["augment"] or [], config["distortion"], "distortion")
    try:
        return Method(features, whole, heads, tuple(sorted(augment)))
    except UserError as error:
        if "softmax" in heads and "logits" not in whole.forms(features):
            raise UserError(f"{error} For a method with a network, add method={DEMO_METHOD}") from None
        raise


def _adaptation(
    config: Mapping[str, Any], features: dict[str, Feature], shared: dict[str, Feature]
) -> Adaptation:
    """It has the start's features, which go into `features`, and unfitted copies of its stages."""
    method, name = config["method"], checked("method.start", config["method"]["start"], str)
    if config["data"].get("ratings"):
        raise UserError("method=adapt learns labels, so it cannot predict data.ratings. Use method=best.")
    start, info, _ = modelfile.read(model_path(name))
    if info["target"] == "ratings" or type(start.trunk) is not Trunk:
        raise UserError(
            f"method.start must be a model of labels that is neither fused nor adapted. {name} is not."
        )
    for key, feature in zip(start.names, cast(Iterable[Feature], start.features), strict=True):
        features[key] = shared.setdefault(key, feature)
        if describe(features[key]) != describe(feature):
            raise UserError("tune can try only starts that have the same features.")
    head, trust = (
        build("method.head", method["head"], Head),
        checked("method.trust", method["trust"], NonNegative),
    )
    adaptation = Adaptation(
        rebuild(describe(start.trunk)), head, start.trunk, start.head, start.labels, trust
    )
    adaptation.origin = name
    return adaptation


def _refuse_other_targets(heads: Mapping[str, Head], trunk: Trunk, config: Mapping[str, Any]) -> None:
    is_rated = bool(config["data"].get("ratings"))
    members = {f"of '{name}'": head for name, head in trunk.settings.get("heads", {}).items()}
    for title, head in ({f"'{name}'": head for name, head in heads.items()} | members).items():
        if is_rated and "ratings" not in head.learns:
            raise UserError(
                f"The head {title} only classifies, so it cannot predict data.ratings. "
                "These can: ridge, linear, mlp, rbfn, and output after a network."
            )
        if not is_rated and "classes" not in head.learns:
            raise UserError(
                f"The head {title} only predicts ratings. Set data.ratings, or choose another head."
            )


def build_tuned(config: DictConfig) -> Method:
    """With `tune`, a candidate for each combination of its values."""
    settings = plain(config)
    if not (grid := checked("tune", settings["tune"] or {}, dict[str, list[Any]])):
        return build_method(settings)
    primary = build_method(settings).primary
    for key, values in grid.items():
        if not (key == "augment" or key.startswith(("method.", f"head.{primary}."))) or not values:
            is_stms = values and key.startswith(f"head.{Catalogue().method(DEMO_METHOD).heads[0]}.")
            raise UserError(
                f"tune cannot try '{key}'. It takes lists of values for augment, method.* "
                f"and the primary head's settings, head.{primary}.*."
                + f" For a method with that head first, add method={DEMO_METHOD}"
                * bool(is_stms)
            )
    if (count := math.prod(map(len, grid.values()))) > MOST_CANDIDATES:
        raise UserError(f"tune has {count} combinations, and takes up to {MOST_CANDIDATES}.")
    candidates, shared = [], dict[str, Feature]()
    for values in product(*grid.values()):
        choice, trial = dict(zip(grid, values, strict=True)), copy.deepcopy(config)
        for key, value in choice.items():
            with _advising([key]), short_errors():
                OmegaConf.update(trial, key, value, merge=False)
        candidates.append((choice, build_method(plain(trial), shared)))
    return TunedMethod.among(candidates, checked("inner_folds", settings["inner_folds"], Folds))
