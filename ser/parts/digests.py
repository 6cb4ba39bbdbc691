"""Digests of a part's code, so that editing it empties its cache and gives its runs new ids."""

import hashlib
import inspect
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from ser.audio.recording import Sound
from ser.parts.contracts import Part
from ser.parts.description import BUILT_IN, PACKAGE, describe, digest, is_ours

# Imported by parts, but no feature's value depends on them.
PLUMBING = {
    "ser.errors",
    "ser.parts",
    *(f"ser.parts.{name}" for name in ("context", "contracts", "inputs", "rows", "targets")),
    *(f"ser.support.{name}" for name in ("devices", "files", "imports", "progress", "settings", "threads")),
}


def users_code(part: Part) -> list[str] | None:
    """Digests of the packages that a user's own classes in `part` come from. None if one has no file."""
    roots = _users_roots({cls for module in part.modules() for cls in type(module).__mro__})
    return None if roots is None else sorted(map(_code_digest, roots))


def _users_roots(classes: set[type]) -> set[Path] | None:
    roots = set()
    for cls in classes:
        package = cls.__module__.partition(".")[0]
        if package in BUILT_IN or package in sys.stdlib_module_names:
            continue
        module = sys.modules[package]
        if hasattr(module, "__path__"):
            roots |= {Path(folder) for folder in module.__path__}
        elif getattr(module, "__file__", None):  # a loose module, whose helpers lie beside it
            roots |= set(Path(str(module.__file__)).parent.glob("*.py"))
        else:
            return None
    return roots


def our_code(parts: Iterable[Part], also: Iterable[str] = ()) -> str:
    """A digest of the modules of `ser` that `parts` use, and of the modules `also` without their imports."""
    classes = {cls for part in parts for module in part.modules() for cls in type(module).__mro__}
    # A user's class may call any of our modules that its file imports.
    used = {cls.__module__ for cls in classes if is_ours(cls)}
    for root in _users_roots(classes) or ():
        used.update(*(_imports(file) for file in _python_files(root)))
    files = {*_with_imports(used), *map(_source_file, also)}
    return digest([_code_digest(file) for file in sorted(files)])


def modules_code(module: str) -> str:
    """A digest of one of our modules, and of all that it imports."""
    return digest([_code_digest(file) for file in sorted(_with_imports({module}))])


def resolved_settings(part: Part, device: torch.device) -> list[dict[str, Any]]:
    found = (module.resolved(device) for module in part.modules() if isinstance(module, Part))
    return [settings for settings in found if settings]


def feature_digest(feature: Part, device: torch.device) -> str | None:
    """Changes with the feature's settings, tensors or code. None where the code cannot be read."""
    if (own := users_code(feature)) is None:
        return None
    tensors = [hashlib.sha256(t.cpu().numpy().tobytes()).hexdigest() for t in feature.state_dict().values()]
    settings = describe(feature), resolved_settings(feature, device)
    return digest(settings, tensors, own, inspect.getsource(Sound.wave), our_code([feature]))


def _with_imports(modules: set[str]) -> list[Path]:
    """The files of our modules, and of all that they import, so that other changes keep the cache."""
    files: dict[str, Path] = {}
    while pending := modules - files.keys() - PLUMBING:
        for name in pending:
            files[name] = _source_file(name)
            modules |= _imports(files[name]) if files[name].exists() else set()
    return [path for path in files.values() if path.exists()]


def _source_file(module: str) -> Path:
    path = PACKAGE.parent.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _imports(file: Path) -> set[str]:
    """The modules of `ser` that a file names, among other dotted names."""
    source = file.read_text("utf-8", "replace")
    found = set(re.findall(r"import (ser\.[\w.]+)", source))
    for package, names in re.findall(r"from (ser\.[\w.]+) import (\([^)]*|.*)", source):
        found |= {package, *(f"{package}.{each}" for each in re.findall(r"\w+", names))}
    return found


def _python_files(root: Path) -> list[Path]:
    return sorted(root.rglob("*.py")) if root.is_dir() else [root]


def _code_digest(root: Path) -> str:
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in _python_files(root)])
