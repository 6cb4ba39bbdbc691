"""`ser fetch`."""

from argparse import Namespace
from collections.abc import Iterable

from ser.cli.config import Catalogue, compose
from ser.data.corpora import CORPORA
from ser.errors import UserError, unknown
from ser.inference import modelfile
from ser.inference.ready import READY, model_path
from ser.support.progress import say


def fetch(arguments: Namespace) -> int:
    """Each name is a corpus, a method or model with a pretrained encoder, or an encoder's `owner/name`."""
    methods = Catalogue().files("method")
    for name in arguments.names:
        if name not in CORPORA and name not in methods and "/" not in name and not model_path(name).is_file():
            raise unknown("corpus, method or model", name, [*CORPORA, *methods, *READY])
    failed = False
    for name in arguments.names:
        try:
            print(_fetch_corpus(name) if name in CORPORA else _fetch_encoders(name, name in methods))
        except UserError as error:
            failed = True
            say(f"error: {error}")
    return int(failed)


def _fetch_corpus(name: str) -> str:
    corpus = CORPORA[name]()
    clips = corpus.clips()
    return "\n".join([f"{name}: {len(clips.table)} clips in {corpus.root}", *clips.notes])


def _fetch_encoders(name: str, is_method: bool) -> str:
    from ser.cli.methods import build_method
    from ser.features.encoder import PretrainedEncoder

    if not is_method and (path := model_path(name)).is_file():
        parts: Iterable[object] = modelfile.read(path)[0].modules()
    else:
        overrides = [f"method={name}"] if is_method else ["method=whisper", f"method.encoder={name}"]
        parts = build_method(compose(overrides)).all_parts()
    encoders = [part for part in parts if isinstance(part, PretrainedEncoder)]
    for encoder in encoders:
        encoder.fetch()
    ready = ", ".join(f"{each.settings['encoder']} at {each.settings['revision']}" for each in encoders)
    return f"{name}: {ready or 'needs no download'}"
