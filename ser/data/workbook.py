"""Excel's workbooks, as the text that was typed into their cells."""

import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any, Literal, NoReturn, Self
from xml.etree.ElementTree import iterparse

from ser.errors import UserError

WORKBOOKS = {".xlsx", ".xlsm"}
OTHER_WORKBOOKS = {".xls", ".xlsb", ".ods", ".fods", ".numbers"}
MOST_BYTES = 200 * 2**20  # unpacked: about half a million clips
MOST_CELLS, MOST_ROWS = 20_000_000, 2**20  # Excel has no more rows
XML = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"

Kind = Literal["number", "time", "date", "error", "formula"]


class Typed(str):
    """A cell that holds something other than text."""

    kind: Kind

    def __new__(cls, text: str, kind: Kind) -> Self:
        self = super().__new__(cls, text)
        self.kind = kind
        return self


def cell_text(column: str, cell: str) -> str:
    """A cell as one of our columns reads it. What Excel has lost or never computed is refused."""
    if not isinstance(cell, Typed):
        return cell.strip()
    is_time = column in ("start", "end")
    if cell.kind == "formula":
        raise UserError(f"{column} is a formula without a value. Open the file in Excel and save it.")
    if cell.kind == "error" and (cell != "#N/A" or column in ("path", "label")):
        raise UserError(f"{column} is the error {cell}. Mend its formula, or clear the cell.")
    # A session may well go by its date.
    if column != "group" and (cell.kind == "date" or (cell.kind == "time" and not is_time)):
        raise UserError(
            f"{column} is the {cell.kind} {cell}, which Excel may have made of what was typed. "
            "Format the column as text, and type it again."
        )
    # With its unit, 1.234 is never taken for thousands.
    return f"{cell} s" if is_time and cell.kind == "number" else str(cell)


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each sheet that is not hidden."""
    import openpyxl

    try:
        content = io.BytesIO(path.read_bytes() if path.stat().st_size <= MOST_BYTES else _too_large(path))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        archive = zipfile.ZipFile(content)
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            _too_large(path)
        # A program that cannot compute formulas stores nothing or 0 for them, and sets this.
        stale = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it drops
            book = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: _completed(_rows(sheet, path), sheet, bool(stale)) for sheet in visible}
    except UserError:
        raise
    except Exception:  # openpyxl lets through whatever its zip and XML readers raise
        raise UserError(
            f"{path} is damaged, has a password, or is no Excel workbook. "
            'Save it again, as .xlsx or "CSV UTF-8".'
        ) from None


def _too_large(path: Path) -> NoReturn:
    raise UserError(f'{path} is too large for a workbook of clips. Save their sheet as "CSV UTF-8".')


def _rows(sheet: Any, path: Path) -> list[list[str]]:
    sheet.reset_dimensions()  # some programs store A1:A1, which would hide the rest
    rows, cells = [], 0
    for row in sheet.iter_rows():
        rows.append(["" if cell.value is None else _text(cell) for cell in row])
        if (cells := cells + len(row)) > MOST_CELLS or len(rows) > MOST_ROWS:
            _too_large(path)
    return rows


def _completed(rows: list[list[str]], sheet: Any, stale: bool) -> list[list[str]]:
    """Adds what openpyxl's streaming reader leaves out: merged cells, and formulas that have no value."""
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag == f"{XML}c" and element.find(f"{XML}f") is not None and "r" in element.attrib:
                value = element.findtext(f"{XML}v")
                if (not value and element.get("t") != "str") or (stale and value == "0"):
                    row, column = coordinate_to_tuple(element.attrib["r"])
                    rows[row - 1][column - 1] = Typed("=", "formula")
            elif element.tag == f"{XML}mergeCell":
                # Only downwards: a title that spans the columns is not a value of each.
                left, top, _, bottom = range_boundaries(element.attrib["ref"])
                first, *others = rows[top - 1 : bottom] or [[]]
                for other in filter(any, others if len(first) >= left else ()):
                    other.extend([""] * (left - len(other)))
                    other[left - 1] = first[left - 1]
            elif element.tag == f"{XML}row":
                element.clear()
    return rows


def _text(cell: Any) -> str:
    match value := cell.value:
        case str():
            return Typed(value, "error") if cell.data_type == "e" else value.replace("_x000D_", "\r")
        case bool():
            return str(value).upper()
        case int() | float():
            digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0  # 7 shown as 007
            return Typed(str(value if isinstance(value, int) else f"{value:.15g}").zfill(digits), "number")
        case datetime.time():
            value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if not isinstance(value, datetime.timedelta):
        return Typed(str(value).removesuffix(" 00:00:00"), "date")
    minutes, seconds = divmod(value.total_seconds(), 60)
    clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
    # Excel takes a typed 1:23 for hours and minutes, and shows it as it was typed.
    as_typed = not seconds and "s" not in cell.number_format.lower()
    return Typed(clock if as_typed else f"{clock}:{seconds:06.3f} s", "time")
