"""Refuses a typed setting that the run would never read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf

from ser.cli.config import CONF, DEMO_METHOD, GROUPS, LISTED, Catalogue, plain, robustness
from ser.errors import UserError

# Settings that act only beside one of these.
NEEDS = {
    "inner_folds": ("tune", "method.fuse"),
    "data.soft_labels": ("data.votes",),
    "data.sample_seed": ("data.sample",),
    "data.sample_per_gender": ("data.sample",),
}
_REFERENCE = re.compile(r"\$\{\s*(?:[\w.]+:\s*)?(\.*)([\w.]*\w)")  # ${a.b}, ${..b} or ${oc.select:a.b,…}
_IF_RATED = re.compile(r"\$\{if_rated:[^,]*,(\$\{.*?\}),(.*)\}")


def refuse_unread(config: DictConfig, overrides: Sequence[str], choices: Mapping[str, str]) -> None:
    """`choices` has the job's option of each group. The method's settings in `tune` count as typed."""
    settings = plain(config)
    grid = settings["tune"] if isinstance(settings["tune"], dict) else {}
    pairs = (override.lstrip("+").partition("=") for override in overrides if not override.startswith("~"))
    typed = [key for key, _, value in pairs if key not in choices and value != "null"]
    if both := [key for key in typed if key in grid]:
        raise UserError(f"{both[0]} is both set and tuned, so its value would do nothing. Leave one out.")
    is_rated = bool(settings["data"].get("ratings"))
    if "method.heads" in typed and is_rated:
        raise UserError("method.heads are for labels. For ratings, choose the heads with 'heads=[ridge]'.")
    read = _with_references(set(_roots(settings, grid)), OmegaConf.to_container(config), is_rated)
    for key in [*typed, *(key for key in map(str, grid) if key.startswith("method."))]:
        if key in NEEDS and not any(OmegaConf.select(config, other) for other in NEEDS[key]):
            raise UserError(f"{key} does nothing without {' or '.join(NEEDS[key])}. Leave it out.")
        if not any(_overlap(key, path) for path in read):
            raise UserError(f"{key} would do nothing: {_advice(key, choices['method'], settings)}")


def _advice(key: str, method: str, settings: Mapping[str, Any]) -> str:
    group, name, *_ = [*key.split("."), ""]
    if group in LISTED and name in settings[group]:
        is_stms = method != DEMO_METHOD and name in Catalogue().method(DEMO_METHOD).heads
        other = f", or add method={DEMO_METHOD}" * is_stms
        return f"the run does not use the {group} {name}. Add '{LISTED[group]}=[{name}]'{other}"
    return f"nothing in this run reads it. {Catalogue().method_advice(key, method) or 'Leave it out.'}"


def _roots(settings: Mapping[str, Any], grid: Mapping[str, Any]) -> Iterator[str]:
    """The settings that a job is built from."""
    yield from {*OmegaConf.load(CONF / "config.yaml"), *GROUPS} - {"method"}
    yield from ("method.use", "method.stages", "method.fuse")
    method = settings["method"]
    yield from ("method.start", "method.trust", "method.head") if "start" in method else ()
    members = method["fuse"].values() if isinstance(method.get("fuse"), dict) else []
    uses = [each.get("use") for each in [*filter(None, members)] or [method] if isinstance(each, dict)]
    every_branch = None in uses or any(str(key).endswith("use") for key in grid)
    yield from ["method.branches"] if every_branch else (f"method.branches.{name}" for name in _names(uses))
    yield from (f"head.{name}" for name in _names(settings["heads"]))
    distortions = [
        settings["augment"],
        settings["test_distortion"],
        grid.get("augment"),
        robustness(settings),
    ]
    yield from (f"distortion.{name}" for name in _names([*distortions, grid.get("method.augment")]))


def _names(value: Any) -> list[str]:
    return [name for item in value for name in _names(item)] if isinstance(value, list) else [str(value)]


def _with_references(paths: set[str], config: Any, is_rated: bool) -> set[str]:
    """And those that their interpolations read, in turn."""
    references = list(_references(config, [], is_rated))
    while more := {to for at, to in references if any(_overlap(at, path) for path in paths)} - paths:
        paths |= more
    return paths


def _references(value: Any, at: list[str], is_rated: bool) -> Iterator[tuple[str, str]]:
    """Where each interpolation stands, and what it reads."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _references(item, [*at, str(key)], is_rated)
    elif isinstance(value, str):
        for dots, path in _REFERENCE.findall(_IF_RATED.sub(r"\1" if is_rated else r"\2", value)):
            yield ".".join(at), ".".join([*(at[: -len(dots)] if dots else []), path])


def _overlap(one: str, other: str) -> bool:
    return all(a == b for a, b in zip(re.split(r"[.\[/]", one), other.split("."), strict=False))
