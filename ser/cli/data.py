"""`ser check` and `ser evaluate`, which take labelled clips as a path or as settings."""

import json
import os
import re
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from ser.audio.activity import find_speech
from ser.audio.copies import copies_among
from ser.audio.recording import Recording, Sound
from ser.cli.building import build, data_parts
from ser.cli.config import compose
from ser.data.links import with_copies_found
from ser.data.messages import setting, shortened
from ser.data.preparation import prepare
from ser.data.protocols import Protocol
from ser.data.subset import Subset
from ser.data.table import Clips, Source, name_of, recordings
from ser.errors import BadAudio, UserError, a_few
from ser.inference.model import Answer, Model, with_band_warning
from ser.inference.modelfile import TrainingClips
from ser.reports.summary import class_table
from ser.support.files import user_path
from ser.support.imports import import_torchmetrics

SETTING = re.compile(r"~\w|[+~]*[\w.@/]+=")
EVALUATION = "a saved model on given clips; speakers may be shared"


def check(arguments: Namespace) -> int:
    config = compose([*_overrides(arguments.data), "data.on_bad=skip"])
    source, subset = data_parts(config["data"])
    protocol = build("protocol", config["protocol"], Protocol)
    clips, split = prepare(source, subset, protocol, print, all_speakers=True)
    print(f"Protocol: {split.describe(clips.table)['description']}")
    return int(bool(clips.bad))


def evaluate(arguments: Namespace) -> int:
    model = Model(arguments.model, arguments.allow, arguments.device)
    source, subset = data_parts(compose(_overrides(arguments.data))["data"])
    clips, answers, speechless = _label(model, source, subset, arguments.any_sound)
    import_torchmetrics()  # late, so that a refusal does not wait for it
    from ser.evaluation.metrics import score

    notes = clips.messages()
    table = clips.table.assign(
        prediction=[answer.prediction for answer in with_band_warning(answers, notes.append)]
    )
    if speechless:
        notes.append(
            f"{len(speechless)} of these clips hold no speech, and ser predict would give them no emotion: "
            f"{shortened(speechless)}."
        )
    new = table[~_is_trained_on(model.trained_on, table)]
    seen = len(table) - len(new)
    scores: dict[str, Any] = score(table) | {"clips": len(table), "trained_on": seen}
    if seen:
        notes.append(
            f"The model was trained on {seen} of these {len(table)} clips or copies of them, "
            "so this score flatters it."
        )
    if seen and len(new):
        scores["new_clips"] = score(new)
        notes.append(f"On the other {len(new)}: {_headline(scores['new_clips'])}.")
    if arguments.json:
        print(json.dumps(scores | {"protocol": EVALUATION, "notes": notes}, indent=1, ensure_ascii=False))
    else:
        print(f"{_headline(scores)} on {len(table)} clips ({EVALUATION})")
        print(*notes, "", class_table(scores), sep="\n")
    return 0


def _label(
    model: Model, source: Source, subset: Subset, any_sound: bool
) -> tuple[Clips, list[Answer], list[str]]:
    """The clips, the model's answer for each, which it gives while it is read, and those without speech."""
    listed = subset.labelled(source)
    if strange := sorted(set(listed.table[subset.target]) - {"", *model.labels}):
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
        raise UserError("There are no labelled clips to score.")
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


def _headline(scores: dict[str, Any]) -> str:
    return f"{scores['uar']:.1%} UAR, {scores['accuracy']:.1%} accuracy"


def _overrides(words: list[str]) -> list[str]:
    """A path among the words is short for the settings of a folder or a manifest."""
    # `Path.exists` would raise on a setting that is too long to be a file's name.
    paths = [word for word in words if os.path.exists(word) or not SETTING.match(word)]  # noqa: PTH110
    settings = [word for word in words if word not in paths]
    match paths:
        case [folder] if user_path(folder).is_dir():
            return ["data=folder", f"data.root={folder}", *settings]
        case [manifest]:
            return ["data=manifest", f"data.path={manifest}", *settings]
        case [_, _, *_]:
            raise UserError(f"Give one folder or manifest, not {a_few(paths)}.")
    if not any(word.startswith(("data=", "experiment=")) for word in settings):
        raise UserError(
            "Name the clips: a folder of label folders, a manifest, or a corpus as in data=berlin."
        )
    return settings
