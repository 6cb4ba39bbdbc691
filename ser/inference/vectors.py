"""A table of embeddings, written as its rows come: as Parquet or as CSV."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import BinaryIO

from ser.inference.answers import Answer
from ser.inference.model import Model
from ser.support.spreadsheet import to_csv

WRITER = "ser embed"
SIGNATURES = {".parquet": WRITER.encode(), ".csv": rb"\Apath,(?:channel,)?(?:start,end,)?v0,[v0-9,]*error\n"}
GROUP_NUMBERS = 2**24  # of a row group, which is held in memory


def write_csv(file: BinaryIO, model: Model, places: Sequence[str], answers: Iterable[Answer]) -> None:
    file.write(to_csv([["path", *places, *model.vector_columns, "error"]]).encode())
    for answer in answers:
        numbers = [""] * len(model.vector_columns) if answer.values is None else model.vectors([answer])[0]
        first, last = (
            to_csv([[answer.path, *(getattr(answer, name) for name in places)]]),
            to_csv([["", answer.error]]),
        )
        file.write(f"{first[:-1]},{','.join(map(str, numbers))}{last}".encode(errors="surrogateescape"))


def write_parquet(file: BinaryIO, model: Model, places: Sequence[str], answers: Iterator[Answer]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    fields = [
        ("path", pa.string()),
        *((name, pa.int64() if name == "channel" else pa.float64()) for name in places),
    ]
    fields += [*((name, pa.float32()) for name in model.vector_columns), ("error", pa.string())]
    schema = pa.schema(fields, {"writer": WRITER})
    with parquet.ParquetWriter(file, schema, use_dictionary=False, write_statistics=False) as writer:
        while group := list(islice(answers, max(1, GROUP_NUMBERS // len(fields)))):
            paths, errors = ([_valid(getattr(each, name)) for each in group] for name in ("path", "error"))
            where = ([getattr(each, name) for each in group] for name in places)
            writer.write_table(
                pa.table([paths, *where, *model.vectors(group).T.copy(), errors], schema=schema)
            )


def _valid(text: str | None) -> str | None:
    """A file's name need not be UTF-8, but Parquet's text must."""
    return text and text.encode(errors="backslashreplace").decode()
