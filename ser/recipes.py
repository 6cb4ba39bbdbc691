"""Parts as JSON and back, and digests of what decides their results."""

import hashlib
import importlib
import inspect
import json
import pkgutil
import re
import sys
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

from ser.audio import Sound
from ser.errors import UserError
from ser.parts import KINDS, Part
from ser.settings import Configured

PACKAGE = Path(__file__).parent
# Imported by features, but no value depends on them.
PLUMBING = {"ser.devices", "ser.errors", "ser.files", "ser.parts", "ser.progress", "ser.settings", "ser.threads"}


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("ser.")


def describe(value: Any) -> Any:
    """JSON from which `rebuild` makes an unfitted copy. Our parts go by kind, a user's by import path."""
    if isinstance(value, Configured):
        cls = type(value)
        kind = getattr(cls, "kind", None) if is_ours(cls) else None
        name = {"$kind": kind} if kind else {"$class": f"{cls.__module__}.{cls.__qualname__}"}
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
    importlib.import_module("ser.fusion")
    return {kind: cls for kind, cls in KINDS.items() if is_ours(cls)}


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def users_code(part: Part) -> list[str] | None:
    """Digests of the packages that a user's own classes in `part` come from. None if one has no file."""
    roots = set()
    for cls in {cls for module in part.modules() for cls in type(module).__mro__}:
        package = cls.__module__.partition(".")[0]
        if package in ("ser", "torch", "torchaudio", "nnAudio") or package in sys.stdlib_module_names:
            continue
        module = sys.modules[package]
        if hasattr(module, "__path__"):
            roots |= {Path(folder) for folder in module.__path__}
        elif getattr(module, "__file__", None):  # a loose module, whose helpers lie beside it
            roots |= set(Path(str(module.__file__)).parent.glob("*.py"))
        else:
            return None
    return sorted(map(_code_digest, roots))


def feature_digest(feature: Part) -> str | None:
    """Changes with the feature's settings, tensors or code. None where the code cannot be read."""
    if (own := users_code(feature)) is None:
        return None
    tensors = [hashlib.sha256(t.cpu().numpy().tobytes()).hexdigest() for t in feature.state_dict().values()]
    classes = {cls for module in feature.modules() for cls in type(module).__mro__}
    # A user's class may call any of our modules.
    ours = _with_imports({cls.__module__ for cls in classes if is_ours(cls)}) if not own else [PACKAGE]
    resampling = inspect.getsource(Sound.wave)
    return digest(describe(feature), tensors, own, resampling, [_code_digest(path) for path in ours])


def _with_imports(modules: set[str]) -> list[Path]:
    """The files of our modules, and of all that they import, so that other changes keep the cache."""
    files: dict[str, Path] = {}
    while pending := modules - files.keys() - PLUMBING:
        for name in pending:
            files[name] = PACKAGE.parent.joinpath(*name.split(".")).with_suffix(".py")
            source = files[name].read_text("utf-8") if files[name].exists() else ""
            for package, names in re.findall(r"from (ser\.[\w.]+) import (\([^)]*|.*)", source):
                modules |= {package, *(f"{package}.{each}" for each in re.findall(r"\w+", names))}
    return sorted(path for path in files.values() if path.exists())


def _code_digest(root: Path) -> str:
    files = sorted(root.rglob("*.py")) if root.is_dir() else [root]
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])
