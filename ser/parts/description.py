"""Parts as JSON and back."""

import hashlib
import importlib
import json
import pkgutil
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

from ser.errors import UserError
from ser.parts.contracts import KINDS, Part
from ser.support.settings import Configured

PACKAGE = Path(__file__).parents[1]


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("ser.")


def import_path(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def describe(value: Any) -> Any:
    """JSON from which `rebuild` makes an unfitted copy. Our parts go by kind, a user's by import path."""
    if isinstance(value, Configured):
        cls = type(value)
        kind = getattr(cls, "kind", None) if is_ours(cls) else None
        name = {"$kind": kind} if kind else {"$class": import_path(cls)}
        return name | describe(value.settings)
    if isinstance(value, dict):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise UserError(
        f"A setting must be a number, text, a list, a mapping or a part, not {type(value).__name__}."
    )


def rebuild(recipe: Any, allow: Collection[str] = ()) -> Any:
    """Only our own kinds are built, and the classes that `allow` names: importing a class runs its code."""
    if isinstance(recipe, list):
        return [rebuild(item, allow) for item in recipe]
    if not isinstance(recipe, dict):
        return recipe
    settings = {key: rebuild(item, allow) for key, item in recipe.items() if key not in ("$kind", "$class")}
    if "$kind" in recipe:
        if recipe["$kind"] not in _kinds():
            raise UserError(f"It has a part '{recipe['$kind']}' that this release lacks. Upgrade ser.")
        return _kinds()[recipe["$kind"]](**settings)
    if (name := recipe.get("$class")) is None:
        return settings
    if name not in allow:
        raise UserError(
            f"It uses the class {name}, which is not part of ser. "
            f"If you trust that code, pass --allow {name}, or allow=['{name}'] in Python."
        )
    try:
        return pkgutil.resolve_name(name)(**settings)
    except (ImportError, AttributeError) as error:
        raise UserError(f"Its class {name} cannot be imported: {error}.") from None


@cache
def _kinds() -> dict[str, type[Part]]:
    for package in ("features", "stages", "heads"):
        for module in pkgutil.iter_modules([str(PACKAGE / package)]):
            importlib.import_module(f"ser.{package}.{module.name}")
    importlib.import_module("ser.pipeline.fusion")
    return {kind: cls for kind, cls in KINDS.items() if is_ours(cls)}


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
