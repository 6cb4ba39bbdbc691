"""`ser fetch`."""

from argparse import Namespace

from ser.cli.config import Catalogue, compose
from ser.data.corpora import CORPORA
from ser.errors import UserError, unknown
from ser.support.progress import say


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
    parts = build_method(compose(overrides)).all_parts()
    encoders = [part for part in parts if isinstance(part, PretrainedEncoder)]
    for encoder in encoders:
        encoder.fetch()
    ready = ", ".join(f"{each.settings['encoder']} at {each.settings['revision']}" for each in encoders)
    return f"{name}: {ready or 'needs no download'}"
