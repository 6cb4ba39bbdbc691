"""Parts as JSON and back."""

import hashlib
import importlib
import json
import pkgutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from torch import nn

from ser.errors import UserError
from ser.parts.contracts import KINDS, Part
from ser.support.settings import Configured

PACKAGE = Path(__file__).parents[1]
BUILT_IN = ("ser", "torch", "torchaudio", "nnAudio")  # the packages that our own parts are made from


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("ser.")


def is_built_in(part: nn.Module) -> bool:
    """Whether it holds no class of a user's."""
    return all(type(each).__module__.partition(".")[0] in BUILT_IN for each in part.modules())


def is_plain(part: nn.Module) -> bool:
    """Whether it is built in and has no pretrained encoder."""
    return is_built_in(part) and not any("encoder" in getattr(m, "settings", ()) for m in part.modules())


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
        return _class_of(recipe["$kind"])(**settings)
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


def _class_of(kind: str) -> type[Part]:
    """Only its own module is imported: others need libraries that take seconds."""
    for package in ("pipeline", "features", "stages", "heads") if kind not in KINDS else ():
        for path in (PACKAGE / package).glob("*.py"):
            if f'kind="{kind}"' in path.read_text("utf-8"):
                importlib.import_module(f"ser.{package}.{path.stem}")
    if kind not in KINDS or not is_ours(KINDS[kind]):
        raise UserError(f"It has a part '{kind}' that this release lacks. Upgrade ser.")
    return KINDS[kind]


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
