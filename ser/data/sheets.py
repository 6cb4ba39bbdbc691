"""Finding a manifest's table: its delimiter or its sheet, and its header."""

import csv
from pathlib import Path
from typing import NamedTuple

from ser.data.annotations import plain_heading
from ser.data.messages import shortened
from ser.data.workbook import WORKBOOKS, read_sheets
from ser.errors import UserError
from ser.support.spreadsheet import from_csv, read_text

DELIMITERS = (",", ";", "\t", "|")


class Sheet(NamedTuple):
    name: str  # for messages
    lines: list[list[str]]
    top: int  # the header's index
    delimiter: str = ""  # a workbook has none


def find_sheet(path: Path, required: set[str]) -> Sheet:
    """Its header is the first row that holds the `required` headings."""
    return (_in_workbook if path.suffix.lower() in WORKBOOKS else _in_text)(path, required)


def _in_text(path: Path, required: set[str]) -> Sheet:
    text = read_text(path)
    for delimiter in DELIMITERS:
        try:
            lines = from_csv(text, delimiter, skip_spaces=True)
        except csv.Error:
            continue
        if (top := _header_row(lines, required)) is not None:
            return Sheet(str(path), lines, top, delimiter)
    first_line = text.strip().partition("\n")[0].strip()
    raise _no_header(path, required, f"It begins {first_line[:80]!r}. Give")


def _in_workbook(path: Path, required: set[str]) -> Sheet:
    sheets = {
        title: Sheet(f"{path}, sheet '{title}'", lines, top)
        for title, lines in read_sheets(path).items()
        if (top := _header_row(lines, required)) is not None
    }
    if not sheets:
        raise _no_header(path, required, "Hidden sheets are not read. Give")
    filled = [title for title, sheet in sheets.items() if any(map(any, sheet.lines[sheet.top + 1 :]))]
    if len(filled) > 1:
        raise UserError(
            f"{path} lists clips on several sheets: {shortened(filled)}. Put them on one, or hide the others."
        )
    return sheets[(filled or list(sheets))[0]]


def _header_row(lines: list[list[str]], required: set[str]) -> int | None:
    return next((top for top, line in enumerate(lines) if required <= set(map(plain_heading, line))), None)


def _no_header(path: Path, required: set[str], advice: str) -> UserError:
    example = "path:File" + ",label:Emotion" * (len(required) > 1)
    return UserError(
        f"{path} has no row that names the columns {' and '.join(sorted(required))}. "
        f"{advice} other names as in 'data.columns={{{example}}}'."
    )
