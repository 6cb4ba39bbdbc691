"""Each folder of `ser` is a layer, and imports only those below it."""

import ast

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
