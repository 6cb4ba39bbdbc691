"""`ser evaluate`."""

import json
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from ser.audio.activity import find_speech
from ser.audio.copies import copies_among
from ser.audio.recording import Recording, Sound
from ser.cli.building import data_parts
from ser.cli.config import compose
from ser.cli.data import data_overrides
from ser.data.links import with_copies_found
from ser.data.messages import setting, shortened
from ser.data.subset import Subset
from ser.data.table import RATING, Clips, name_of, prefixed, recordings
from ser.errors import BadAudio, UserError, a_few
from ser.evaluation.predictions import prediction_table
from ser.inference.answers import Answer, with_band_warning
from ser.inference.model import Model
from ser.inference.modelfile import TrainingClips
from ser.reports.summary import details, score_line
from ser.support.imports import import_torchmetrics
from ser.support.spellings import matching
from ser.support.strings import python_strings

EVALUATION = "a saved model on given clips; speakers may be shared"


@python_strings()
def evaluate(arguments: Namespace) -> int:
    model = Model(arguments.model, arguments.allow, arguments.device)
    data = compose(data_overrides(arguments.data))["data"]
    asked = matching(data["ratings"] or [], model.ratings)
    if set(data["ratings"] or []) - asked.keys():
        has = f"the ratings {', '.join(model.ratings)}" if model.ratings else "labels, not ratings"
        raise UserError(f"data.ratings: the model predicts {has}.")
    source, subset = data_parts(data | {"ratings": list(asked.values()) or model.ratings or None})
    listed = _without_dev(subset.labelled(source))
    if arguments.labels or model.info.get("ready"):
        model, listed = _on_shared_labels(model.among(arguments.labels), listed, subset, not arguments.labels)
    clips, answers, speechless = _label(model, listed, subset, arguments.any_sound)
    import_torchmetrics()  # late, so that a refusal does not wait for it
    from ser.evaluation.metrics import score_fully

    notes = clips.messages()
    values = torch.tensor(np.array([answer.values for answer in with_band_warning(answers, notes.append)]))
    names = list(prefixed(clips.table, RATING)) or model.labels
    scored = values[:, [model.ratings.index(name) for name in names]] if model.ratings else values.log()
    table = prediction_table(clips.table, "", "", names, scored)
    if speechless:
        notes.append(
            f"{len(speechless)} of these clips hold no speech, and ser predict would give them no emotion: "
            f"{shortened(speechless)}."
        )
    new = table[~_is_trained_on(model.trained_on, clips.table)]
    seen = len(table) - len(new)
    scores: dict[str, Any] = score_fully(table) | {"clips": len(table), "trained_on": seen}
    if seen:
        notes.append(
            f"The model was trained on {seen} of these {len(table)} clips or copies of them, "
            "so this score flatters it."
        )
    if seen and len(new):
        scores["new_clips"] = score_fully(new)
        notes.append(f"On the other {len(new)}: {score_line(scores['new_clips'])}.")
    if arguments.json:
        print(json.dumps(scores | {"protocol": EVALUATION, "notes": notes}, indent=1, ensure_ascii=False))
    else:
        print(f"{score_line(scores)} on {len(table)} clips ({EVALUATION})")
        print(*notes, "", details(scores), sep="\n")
    return 0


def _without_dev(listed: Clips) -> Clips:
    if not (is_dev := listed.table["split"] == "dev").any():
        return listed
    note = f"Left out {is_dev.sum()} development clips. To score them too, set 'data.columns={{split:null}}'"
    return Clips(listed.table[~is_dev], [*listed.notes, note], listed.bad)


def _labels_of(listed: Clips, subset: Subset) -> pd.Series:
    return listed.table["gender" if subset.target == "gender" else "label"]


def _on_shared_labels(model: Model, listed: Clips, subset: Subset, narrow: bool) -> tuple[Model, Clips]:
    """The clips whose labels the model has, and the model with the clips' spellings.

    With `narrow`, it chooses among their labels alone.
    """
    labels = _labels_of(listed, subset)
    shared, notes = matching(own := sorted(set(labels)), model.labels), list(listed.notes)
    if not shared:
        raise UserError(
            f"None of the labels {a_few(own)} is one of the model's: {', '.join(model.labels)}. "
            f"Rename them, as in {setting('data.label_map', {own[0]: model.labels[0]})}"
        )
    spelt = {known: label for label, known in shared.items()}
    if twins := {label: spelt[known] for label, known in shared.items() if spelt[known] != label}:
        merged = setting("data.label_map", subset.label_map | twins)
        raise UserError(f"Several labels are spellings of one. To merge them, set {merged}")
    if others := [f"{label} ({(labels == label).sum()} clips)" for label in own if label not in shared]:
        notes.append(f"Left out the labels that the model does not choose among: {a_few(others, 12)}.")
    if narrow and len(spelt) > 1 and (absent := [label for label in model.labels if label not in spelt]):
        model = model.among(list(spelt))
        notes.append(f"Left out of the model's choice, since no clip has them: {', '.join(absent)}.")
    model.labels = [spelt.get(label, label) for label in model.labels]
    return model, Clips(listed.table[labels.isin(shared)], notes, listed.bad)


def _label(
    model: Model, listed: Clips, subset: Subset, any_sound: bool
) -> tuple[Clips, list[Answer], list[str]]:
    """The clips, the model's answer for each, which it gives while it is read, and those without speech."""
    labels = [] if model.ratings else _labels_of(listed, subset)
    if strange := sorted(set(labels) - {"", *model.labels}):
        spelt = [old for old, new in subset.label_map.items() if new in strange]
        spelt += [label for label in strange if label not in subset.label_map.values()]
        raise UserError(
            f"The model does not know the labels {a_few(strange)}; it has {', '.join(model.labels)}. "
            "Rename them in data.label_map, or drop them: "
            + setting("data.label_map", subset.label_map | dict.fromkeys(spelt))
        )
    heard: dict[tuple[str, str], Answer] = {}

    speechless = []

    def listen(clip: Recording, sound: Sound) -> None:
        wave = sound.wave()
        heard[str(clip.source), sound.content] = model.hear(str(clip.source), wave)
        if model.info["needs_speech"] and not any_sound and not find_speech(wave).found:
            speechless.append(name_of(clip))

    clips = subset.measured(listed, listen)
    if clips.table.empty:
        raise UserError(" ".join(["There are no labelled clips to score.", *clips.notes]))
    answers = [heard[str(Path(clip.path)), clip.content] for clip in clips.table.itertuples()]
    for answer in answers:
        if answer.error:
            raise UserError(answer.error)
    return clips, answers, sorted(speechless)


def _is_trained_on(known: TrainingClips, table: pd.DataFrame) -> pd.Series:
    contents = table["content"].copy()
    if not known.fingerprints:  # version 1 took the plain mean of channels, whatever their polarity
        aligned = table[table["aligned"] & ~contents.isin(known.contents)]
        for row, clip in zip(aligned.index, recordings(aligned), strict=True):
            with suppress(BadAudio):
                contents[row] = clip.read(align=False).content
    seen = contents.isin(known.contents) | copies_among(list(table["fingerprint"]), known.fingerprints)
    return seen.groupby(with_copies_found(table)["copy_of"]).transform("any")
