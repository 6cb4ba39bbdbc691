"""The one CSV writer and reader. A cell that a spreadsheet would run as a formula is kept as text."""

import csv
import io
import math
import re
from collections.abc import Iterable
from pathlib import Path

from ser.errors import UserError

MANIFESTS = (".csv", ".tsv", ".xlsx")
# Apostrophes before a formula's sign are escaped too, so that reading undoes writing exactly.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def _escape(cell: object) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    text = str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    lines = []
    for row in rows:
        # With its default line ending the writer quotes both kinds of line break.
        csv.writer(line := io.StringIO()).writerow(map(_escape, row))
        lines.append(line.getvalue()[:-2] + "\n")
    return "".join(lines)


def from_csv(text: str, delimiter: str = ",", skip_spaces: bool = False) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=skip_spaces)
    return [[_unescape(cell) for cell in row] for row in reader]


def read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f'{path} is not UTF-8 text. In your spreadsheet, save as "CSV UTF-8".') from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
