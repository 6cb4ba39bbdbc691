"""`ser check`, `ser evaluate` and `ser fetch`."""

import json
from argparse import Namespace

from ser.cli.building import build, data_parts
from ser.cli.config import Catalogue, compose
from ser.cli.overrides import with_paths
from ser.data import check as checks
from ser.data.corpora import CORPORA
from ser.data.selection import describe_bad
from ser.data.table import recordings
from ser.errors import UserError, a_few, unknown
from ser.evaluation.summary import class_table
from ser.model import Model, out_of_band_warning
from ser.progress import say, track


def _overrides(words: list[str]) -> list[str]:
    overrides = with_paths(words)
    if not any(each.startswith(("data=", "experiment=")) for each in overrides):
        raise UserError(
            "Name the clips: a folder of label folders, a manifest, or a corpus as in data=berlin."
        )
    return overrides


def check(arguments: Namespace) -> int:
    config = compose([*_overrides(arguments.data), "data.on_bad=skip"])
    source, selection = data_parts(config["data"])
    protocol = build("protocol", config["protocol"])
    clips = protocol.gather(selection.read(source), selection)
    print(
        checks.overview(clips.table, "label"), checks.overview(clips.table, "speaker"), sep="\n\n", end="\n\n"
    )
    for note in clips.notes + checks.warnings(clips.table) + [describe_bad(clips.bad)] * bool(clips.bad):
        print(note)
    split = protocol.split(clips.table.sort_values("content"))
    print(
        *split.notes,
        f"Protocol: {split.describe(clips.table.sort_values('content'))['description']}",
        sep="\n",
    )
    return int(bool(clips.bad))


def evaluate(arguments: Namespace) -> int:
    import pandas as pd

    from ser.evaluation.metrics import score

    model = Model(arguments.model, arguments.allow, arguments.device)
    source, selection = data_parts(compose(_overrides(arguments.data))["data"])
    clips = selection.read(source)
    table = clips.table
    if table.empty:
        raise UserError("There are no labelled clips to score.")
    if strange := sorted(set(table["label"]) - set(model.labels)):
        raise UserError(
            f"The model does not know the labels {a_few(strange)}; it has {', '.join(model.labels)}. "
            f"Rename or drop them, as in 'data.label_map={{{strange[0]}:null}}'."
        )
    answers = list(track(model.answers(recordings(table)), len(table), "Labelling"))
    for answer in answers:
        if answer.error:
            raise UserError(answer.error)
    predictions = pd.DataFrame(
        {"label": table["label"], "prediction": [model.cells(a, False)[1] for a in answers]}
    )
    seen = table["content"].isin(model.trained_on)
    notes = clips.notes + [describe_bad(clips.bad)] * bool(clips.bad)
    if narrow := [answer.path for answer in answers if answer.out_of_band]:
        notes.append(out_of_band_warning(narrow[0], len(narrow)))
    scores = score(predictions) | {"clips": len(table), "trained_on": int(seen.sum())}
    if seen.any():
        notes.append(
            f"The model was trained on {seen.sum()} of these {len(table)} clips, so this score flatters it."
        )
        if not seen.all():
            new = scores["new_clips"] = score(predictions[~seen])
            notes.append(
                f"On the other {(~seen).sum()}: {new['uar']:.1%} UAR, {new['accuracy']:.1%} accuracy."
            )
    protocol = "a saved model on given clips; speakers may be shared"
    if arguments.json:
        print(json.dumps(scores | {"protocol": protocol, "notes": notes}, indent=1, ensure_ascii=False))
    else:
        print(
            f"{scores['uar']:.1%} UAR, {scores['accuracy']:.1%} accuracy on {len(table)} clips ({protocol})"
        )
        print(*notes, "", class_table(scores), sep="\n")
    return 0


def fetch(arguments: Namespace) -> int:
    """Each name is a corpus, a method with a pretrained encoder, or an encoder's `owner/name`."""
    methods = Catalogue().files("method")
    for name in arguments.names:
        if name not in CORPORA and name not in methods and "/" not in name:
            raise unknown("corpus or method", name, [*CORPORA, *methods])
    failed = False
    for name in arguments.names:
        try:
            print(_fetch_corpus(name) if name in CORPORA else _fetch_encoders(name))
        except UserError as error:
            failed = True
            say(f"error: {error}")
    return int(failed)


def _fetch_corpus(name: str) -> str:
    corpus = CORPORA[name]()
    clips = corpus.clips()
    return "\n".join([f"{name}: {len(clips.table)} clips in {corpus.root}", *clips.notes])


def _fetch_encoders(name: str) -> str:
    from ser.cli.methods import build_method
    from ser.features.encoder import PretrainedEncoder

    overrides = ["method=whisper", f"method.encoder={name}"] if "/" in name else [f"method={name}"]
    features = build_method(compose(overrides)).features.values()
    encoders = [feature for feature in features if isinstance(feature, PretrainedEncoder)]
    for encoder in encoders:
        encoder.fetch()
    ready = ", ".join(f"{each.settings['encoder']} at {each.settings['revision']}" for each in encoders)
    return f"{name}: {ready or 'needs no download'}"
