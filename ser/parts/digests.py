"""Digests of a part's code, so that editing it empties its cache and gives its runs new ids."""

import hashlib
import inspect
import re
import sys
from pathlib import Path

from ser.audio.recording import Sound
from ser.parts.contracts import Part
from ser.parts.description import PACKAGE, describe, digest, is_ours

# Imported by features, but no value depends on them.
PLUMBING = {
    "ser.errors",
    "ser.parts",
    *(f"ser.support.{name}" for name in ("devices", "files", "progress", "settings", "threads")),
}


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
