"""The model file, and a loaded model applied to recordings."""

from ser.support.imports import exporting

__all__, __getattr__ = exporting(__name__, {"model": "Model"})
