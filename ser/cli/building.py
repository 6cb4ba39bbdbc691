"""Objects from resolved settings, with errors that name the setting."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from ser.data.subset import Subset
from ser.data.table import Source
from ser.errors import UserError, unknown
from ser.support.settings import checked

SUBSET = set(inspect.signature(Subset.__init__).parameters) - {"self"}


def build(where: str, config: Any, expected: type = object) -> Any:
    """Like Hydra's `instantiate`, but resolved text stays text, and an error names its setting."""
    if isinstance(config, list):
        return [build(where, item) for item in config]
    if isinstance(config, dict):
        config = {key: build(f"{where}.{key}", item) for key, item in config.items()}
        if target := config.pop("_target_", None):
            try:
                make = pkgutil.resolve_name(target)
            except (ImportError, AttributeError, ValueError) as error:
                raise UserError(f"{where}: cannot import {target} ({error}).") from None
            try:
                config = make(**config)
            except UserError as error:
                raise UserError(f"{where}: {error}") from None
    if not isinstance(config, expected):
        raise UserError(f"{where} must be a {expected.__module__}.{expected.__name__}, named by _target_.")
    return config


def data_parts(data: Mapping[str, Any]) -> tuple[Source, Subset]:
    source = {key: value for key, value in data.items() if key not in SUBSET and key != "name"}
    subset = {key: value for key, value in data.items() if key in SUBSET}
    subset["_target_"] = "ser.data.subset.Subset"
    return build("data", source, Source), build("data", subset)


def names_from(where: str, value: Any, valid: Mapping[str, Any], what: str) -> list[str]:
    names = checked(where, [value] if isinstance(value, str) else value, list[str])
    for name in names:
        if name not in valid:
            raise unknown(what, name, valid)
    return list(dict.fromkeys(names))
