"""A user's own recordings, listed in a CSV or TSV file as a spreadsheet saves it."""

import csv
import re
from collections.abc import Iterator
from itertools import product
from typing import Any

from ser.audio.channels import channel_number
from ser.audio.inputs import SUFFIXES
from ser.data import times
from ser.data.table import BLANKS, SEGMENT_COLUMNS, TEXT_COLUMNS, Clips, Source, make_table, plain_number
from ser.errors import UserError, unknown
from ser.support.files import user_path
from ser.support.spreadsheet import from_csv, read_text

COLUMNS = TEXT_COLUMNS + SEGMENT_COLUMNS
DELIMITERS = (",", ";", "\t", "|")
OPTIONAL = ("gender", *SEGMENT_COLUMNS)
# Ignoring such a column would train on whole files, or on the test speakers.
NEAR_MISSES = {
    "speaker": r"(speaker|spk|spkr)s?[ _.-]?(id|name|no|number)?",
    "start": r"(start|begin)[ _.-]?(time)?[ _.-]?\(?(s|sec|secs|seconds|ms)?\)?",
    "end": r"(end|stop)[ _.-]?(time)?[ _.-]?\(?(s|sec|secs|seconds|ms)?\)?",
}


def _plain(heading: str) -> str:
    return " ".join(heading.strip().strip('"').split()).casefold()


class Manifest(Source):
    """`columns` maps our column names to the file's, where they differ. Paths are relative to the file."""

    def __init__(
        self,
        path: str | None = None,
        columns: dict[str, str | None] | list[tuple[str, str | None]] | None = None,
    ) -> None:
        if not path:
            raise UserError("Set data.path to a CSV file with the columns path and label.")
        self.path = user_path(path)
        if self.path.suffix.lower() in SUFFIXES:
            raise UserError(f"{self.path} is a recording, not a list of labelled clips. Try ser predict.")
        self.renamed = dict(columns or {})
        if strange := self.renamed.keys() - COLUMNS:
            raise unknown("column for data.columns called", min(strange), COLUMNS)
        headings = {name: name for name in COLUMNS} | self.renamed
        self.headings = {name: _plain(heading) for name, heading in headings.items() if heading}
        self.required = {"path", "label"} | {name for name, heading in self.renamed.items() if heading}
        if not self.required <= self.headings.keys():
            raise UserError("data.columns cannot leave out path or label.")

    def clips(self) -> Clips:
        lines, top, delimiter = self._find_header()
        header = self._header(lines[top])
        unused = self._unused(header)
        records = dict(self._records(lines, top, header, delimiter))
        if not records:
            raise UserError(f"{self.path} lists no clips below its header.")
        cells = [record.get(name, "") for record in records.values() for name in ("start", "end")]
        mark, rows = times.decimal_mark(cells, delimiter), []
        for number, record in records.items():
            try:
                rows.append(self._row(record, mark) if record["label"] else {"path": record["path"]})
            except UserError as error:
                raise UserError(f"{self.path}, row {number}: {error}") from None
        notes = [f"These columns are not used: {', '.join(unused)}."] if unused else []
        return Clips(make_table(rows), notes)

    def _header(self, line: list[str]) -> list[str]:
        header = [_plain(cell) for cell in line]
        while not header[-1]:
            header.pop()
        for heading in self.headings.values():
            if header.count(heading) > 1:
                raise UserError(f"{self.path} has two columns called '{heading}'. Rename one.")
        return header

    def _records(
        self, lines: list[list[str]], top: int, header: list[str], delimiter: str
    ) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row below the header: its number in a spreadsheet, and its cells by our column names."""
        places = {name: header.index(heading) for name, heading in self.headings.items() if heading in header}

        def lists_a_clip(text: str) -> bool:
            parts = text.lower().split(delimiter)
            return len(parts) >= len(header) and parts[places["path"]].strip().endswith(tuple(SUFFIXES))

        for number, line in enumerate(lines[top + 1 :], start=top + 2):
            cells = [cell.strip() for cell in line] + [""] * len(header)
            if not any(cells) or [_plain(cell) for cell in cells[: len(header)]] == header:
                continue
            if any(cells[len(lines[top]) :]):
                raise UserError(
                    f"{self.path}, row {number}, has more cells than the header. "
                    f"Put quotes around a value that holds {delimiter!r}."
                )
            record = {name: cells[place] for name, place in places.items()}
            # A note may have several lines, but not ones that list clips.
            hides_rows = any(lists_a_clip(text) for cell in cells for text in cell.splitlines()[1:])
            if hides_rows or any(len(cell.splitlines()) > 1 for cell in record.values()):
                raise UserError(
                    f"{self.path}, row {number}, runs over several lines. "
                    "Look for a quotation mark that is not closed."
                )
            yield number, record

    def _unused(self, header: list[str]) -> list[str]:
        unused = [heading for heading in header if heading and heading not in self.headings.values()]
        for (name, pattern), heading in product(NEAR_MISSES.items(), unused):
            if name not in self.renamed and name not in header and re.fullmatch(pattern, heading):
                raise UserError(
                    f"{self.path} has a column '{heading}' but none called '{name}'. To use it, set "
                    f"'data.columns={{{name}:{heading}}}'; to do without, 'data.columns={{{name}:null}}'."
                )
        return unused

    def _find_header(self) -> tuple[list[list[str]], int, str]:
        """The rows, the index of the first that holds the required columns, and the delimiter."""
        text = read_text(self.path)
        required = sorted(self.headings[name] for name in self.required)
        for delimiter in DELIMITERS:
            try:
                lines = from_csv(text, delimiter, skip_spaces=True)
            except csv.Error:
                continue
            for top, line in enumerate(lines):
                if set(required) <= set(map(_plain, line)):
                    return lines, top, delimiter
        raise UserError(
            f"{self.path} has no row that names the columns {' and '.join(required)}. Save it as "
            "\"CSV UTF-8\", and give other names as in 'data.columns={path:file,label:emotion}'."
        )

    def _row(self, record: dict[str, str], decimal_mark: str | None) -> dict[str, Any]:
        row: dict[str, Any] = {
            name: cell
            for name, cell in record.items()
            if cell and not (name in OPTIONAL and cell.lower() in BLANKS)
        }
        if "path" not in row:
            raise UserError(f"the label '{row['label']}' has no path.")
        row["path"] = self.path.parent / user_path(row["path"].replace("\\", "/"))
        for name in row.keys() & {"start", "end"}:
            row[name] = times.seconds(name, row[name], decimal_mark)
        if row.get("end", float("inf")) <= row.get("start", 0):
            raise UserError(f"end ({record['end']}) is not after start ({record.get('start') or 0}).")
        if "channel" in row:
            row["channel"] = channel_number(row["channel"])
        if "split" in row:
            row["split"] = row["split"].lower()
            if row["split"] not in ("train", "test"):
                raise UserError(f"split is '{record['split']}', but must be train or test.")
        if "fold" in row:
            row["fold"] = plain_number(row["fold"])
        return row
