"""Where the rows of `ser predict` and `ser embed` go, without the loss of earlier ones."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import BinaryIO

from ser.errors import UserError
from ser.inference.answers import Answer
from ser.support.files import make_folder, refuse_anothers, writing_whole

ANOTHER_NAME = "Choose another name with -o."


def refuse_replacing(arguments: Namespace, signature: bytes) -> None:
    """Only a file with this `signature` is replaced, and none by a live stream: its sound is gone."""
    if (output := arguments.output) is None:
        return
    if arguments.stream is not None and output.exists():
        raise UserError(f"{output} exists, and a live stream replaces no file. {ANOTHER_NAME}")
    refuse_anothers(output, signature, ANOTHER_NAME)


@contextmanager
def writing(arguments: Namespace, answers: Iterator[Answer]) -> Iterator[tuple[BinaryIO, Iterator[Answer]]]:
    """The file, and the same answers. A live stream's rows are in place at once."""
    output, is_live = arguments.output, arguments.stream is not None
    if output is None:
        yield sys.stdout.buffer, answers
        sys.stdout.buffer.flush()
        return
    make_folder(output.parent)
    if is_live or output.exists():
        answers = _unless_all_fail(answers, f"No input could be used, so {output} is not written.")
    with nullcontext(output) if is_live else writing_whole(output) as path, path.open("wb") as file:
        yield file, answers
    print(output)


def _unless_all_fail(answers: Iterator[Answer], message: str) -> Iterator[Answer]:
    seen = []
    for answer in answers:
        seen.append(answer)
        if not answer.error:
            return chain(seen, answers)
    raise UserError(message)
