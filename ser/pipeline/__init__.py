"""Parts joined into one module, and fitted: trunk, method, tuning and fusion."""

from ser.support.imports import exporting

__all__, __getattr__ = exporting(
    __name__, {"trunk": "Pipeline Trunk", "method": "Method TunedMethod", "fusion": "Fusion"}
)
