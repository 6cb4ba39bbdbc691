"""A model as one ONNX file, from a waveform to its probabilities or ratings."""

from ser.support.imports import exporting

__all__, __getattr__ = exporting(__name__, {"file": "export"})
