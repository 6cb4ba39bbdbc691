"""`ser info`. It does not import torch."""

from argparse import Namespace

from ser.audio.listening import BANDS
from ser.inference import modelfile
from ser.inference.ready import model_path
from ser.reports.summary import alert_table, describe_data, score_line


def info(arguments: Namespace) -> int:
    about = modelfile.read_info(model_path(arguments.model))
    data, scores = about["data"], about["scores"]
    band = next((words for name, words in BANDS.items() if about[name]), "with telephone-band audio")
    ranges = [f"{name} ({own['min']:g} to {own['max']:g})" for name, own in data.get("ratings", {}).items()]
    labels = [f"{label} ({count} clips)" for label, count in data["labels"].items()]
    lines = {
        "ratings" if ranges else "labels": ", ".join(ranges or labels),
        "method": f"{about['method']}, with the head {about['head']}",
        "trained on": f"{describe_data(data)}, {data['seconds'] / 60:.1f} minutes, {band}",
        "takes": "speech alone" if about["needs_speech"] else "any sound",
        "score": f"{score_line(scores)}, over all held-out clips",
        "protocol": about["protocol"]["description"],
        "made by": f"ser {about['versions']['ser']}, run {about['run']}",
        "terms": about.get("terms"),
    }
    print("\n".join(f"{name:<11} {text}" for name, text in lines.items() if text))
    if alerts := about.get("alerts"):
        print(f"\n{alert_table(alerts)}")
    return 0
