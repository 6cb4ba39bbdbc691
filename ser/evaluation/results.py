"""The files that a run leaves, and reading its results.json. The format is in docs/formats.md."""

import json
from pathlib import Path
from typing import Any

from ser.errors import UserError

RESULTS, PREDICTIONS, MODEL, REPORT = "results.json", "predictions.csv", "model.safetensors", "report.html"
RESULTS_VERSION = 3


def read_results(path: Path) -> dict[str, Any]:
    try:
        results = json.loads(path.read_bytes())
        version = int(results["format_version"])
        missing = {"id", "heads", "primary", "protocol", "data", "settings"} - results.keys()
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged, or is not the results of a run.") from None
    if version > RESULTS_VERSION:
        raise UserError(f"{path} has format version {version}, from a newer release. Upgrade ser.")
    if missing:
        raise UserError(f"{path} is damaged: it lacks {', '.join(sorted(missing))}.")
    return {"target": "classes"} | results  # which is all that versions 1 and 2 knew
