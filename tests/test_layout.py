"""Each folder of `ser` is a layer, and imports only those below it."""

import ast
import graphlib
import importlib
import re

import pytest
from support import ROOT

# From the bottom up.
LAYERS = [
    "errors",
    "frames",
    "support",
    "kernels",
    "audio",
    "parts",
    "augmentation",
    "training",
    "features",
    "data",
    "stages",
    "heads",
    "evaluation",
    "pipeline",
    "reports",
    "inference",
    "experiment",
    "estimators",
    "cli",
]
SOURCES = sorted(path for path in (ROOT / "ser").rglob("*.py") if not path.match("ser/__*__.py"))


def layer_of(path):
    return path.relative_to(ROOT / "ser").parts[0].removesuffix(".py")


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom | ast.Import):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{package}{alias.name}".split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "ser" and set(name[1:2]) & set(LAYERS))


def test_every_module_is_in_a_layer():
    assert set(map(layer_of, SOURCES)) == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    above = set(LAYERS[LAYERS.index(layer) + 1 :])
    upward = {
        path.name: above.intersection(imported_layers(path)) for path in SOURCES if layer_of(path) == layer
    }
    assert not any(upward.values()), upward


def imported_modules(path):
    """Also inside functions, but not for annotations alone."""
    tree = ast.parse(path.read_text("utf-8"))
    for_types = {
        id(n)
        for node in tree.body
        if "TYPE_CHECKING" in ast.dump(getattr(node, "test", ast.Pass()))
        for n in ast.walk(node)
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom | ast.Import) and id(node) not in for_types:
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (name for alias in node.names for name in (f"{package}{alias.name}", package[:-1]))


def test_no_modules_import_each_other():
    graph = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): set(imported_modules(path))
        for path in SOURCES
    }
    assert "ser.stages.fused_cnn" in graph["ser.stages.cnn"]
    graphlib.TopologicalSorter(graph).prepare()


def test_production_code_neither_mocks_nor_filters_warnings_on_import():
    for path in SOURCES:
        assert not any(name.startswith("unittest") for name in imported_modules(path)), path
        assert not re.search(r"^warnings\.", path.read_text("utf-8"), re.M), path


def test_the_tests_mirror_the_layers():
    folders = {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")}
    assert folders <= set(LAYERS)


@pytest.mark.parametrize(
    "package", ["audio", "data", "features", "heads", "inference", "parts", "pipeline", "stages"]
)
def test_a_package_exports_its_public_names(package):
    module = importlib.import_module(f"ser.{package}")
    names = {"Form": "Literal"}  # an alias has the name of its type
    assert module.__all__
    assert all(getattr(module, name).__name__ == names.get(name, name) for name in module.__all__)
