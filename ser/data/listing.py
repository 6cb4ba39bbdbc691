"""A manifest's rows under our column names, with their cells checked."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from ser.audio.channels import channel_number
from ser.audio.inputs import SUFFIXES
from ser.data import times
from ser.data.annotations import plain_heading
from ser.data.messages import setting, shortened
from ser.data.sheets import Sheet, find_sheet
from ser.data.table import BLANKS, DEV_NAMES, OTHER, SEGMENT_COLUMNS, plain_number
from ser.data.workbook import cell_text
from ser.errors import UserError
from ser.support.files import user_path

OPTIONAL = ("gender", *SEGMENT_COLUMNS)
# Ignoring such a column would train on whole files, or on the test speakers.
NEAR_MISSES = {
    "speaker": r"(speaker|spk|spkr)s?[ _.-]?(id|name|no|number)?",
    "start": r"(start|begin)[ _.-]?(time)?[ _.-]?\(?(s|sec|secs|seconds|ms)?\)?",
    "end": r"(end|stop)[ _.-]?(time)?[ _.-]?\(?(s|sec|secs|seconds|ms)?\)?",
}


@dataclass(frozen=True)
class Listing:
    """What is wanted of the file at `path`. Columns go by our names, and `targets` by their headings."""

    path: Path
    renamed: dict[str, str | None]  # as the user set them
    headings: dict[str, str]  # of the columns that are read
    required: set[str]
    in_names: set[str]  # what file names can give
    targets: set[str] = field(default_factory=set)
    needs_label: bool = True

    def read(self) -> tuple[list[dict[str, Any]], set[str], list[str]]:
        """The rows; which of `in_names` the file does not give; and notes for the user."""
        sheet = find_sheet(self.path, {self.headings[name] for name in self.required})
        header = self._header(sheet.lines[sheet.top])
        unused = self._unused(header)
        notes = [
            f"These columns are not learned from, only copied to the predictions: {shortened(unused)}."
        ] * bool(unused)
        records = dict(self._records(sheet, header))
        if not records:
            raise UserError(f"{sheet.name} lists no clips below its header.")
        lacking = {name for name in self.in_names if not any(each.get(name) for each in records.values())}
        needs_label = self.needs_label and "label" not in self.in_names
        if needs_label and not any(each["label"] for each in records.values()):
            raise UserError(f"{sheet.name} has nothing in its column '{self.headings['label']}'.")
        if overruled := sorted(self.in_names - lacking):
            ignore = setting("data.columns", self.renamed | dict.fromkeys(overruled))
            said = f"The columns give {' and '.join(overruled)}. To use data.pattern instead, set {ignore}"
            if not lacking:
                raise UserError(said)
            notes.append(said)
        rows = self._rows(sheet, records, "label" in lacking or not self.needs_label)
        return rows, lacking, notes

    def _header(self, line: list[str]) -> list[str]:
        header = [plain_heading(cell) for cell in line]
        while not header[-1]:
            header.pop()
        for heading in (*self.headings.values(), *self.targets):
            if header.count(heading) > 1:
                raise UserError(f"{self.path} has two columns called '{heading}'. Rename one.")
        return header

    def _records(self, sheet: Sheet, header: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row below the header: its number in a spreadsheet, and its cells by our column names."""
        places = {name: header.index(heading) for name, heading in self.headings.items() if heading in header}
        delimiter, spelt = sheet.delimiter, sheet.lines[sheet.top]
        others = {
            OTHER + spelt[place].strip().strip('"') + f" {place + 1}" * (heading in header[:place]): place
            for place, heading in enumerate(header)
            if heading and (place not in places.values() or heading in self.targets)
        }

        def lists_a_clip(text: str) -> bool:
            parts = text.lower().split(delimiter)
            return len(parts) >= len(header) and parts[places["path"]].strip().endswith(tuple(SUFFIXES))

        for number, line in enumerate(sheet.lines[sheet.top + 1 :], start=sheet.top + 2):
            if (
                not any(map(str.strip, line))
                or [plain_heading(cell) for cell in line[: len(header)]] == header
            ):
                continue
            where, cells = f"{sheet.name}, row {number}", line + [""] * len(header)
            if delimiter and any(map(str.strip, line[len(sheet.lines[sheet.top]) :])):
                raise UserError(
                    f"{where}, has more cells than the header. "
                    f"Put quotes around a value that holds {delimiter!r}."
                )
            try:
                record = {name: cell_text(name, cells[place]) for name, place in places.items()}
                more = {
                    name: cell_text(header[at], cells[at])
                    if header[at] in self.targets
                    else str(cells[at]).strip()
                    for name, at in others.items()
                }
            except UserError as error:
                raise UserError(f"{where}: {error}") from None
            # A note may have several lines, but not ones that list clips.
            later_lines = (text for cell in line for text in cell.strip().splitlines()[1:])
            hides_rows = delimiter and any(map(lists_a_clip, later_lines))
            if hides_rows or any(len(cell.splitlines()) > 1 for cell in record.values()):
                cause = "a quotation mark that is not closed" if delimiter else "a line break in a cell"
                raise UserError(f"{where}, runs over several lines. Look for {cause}.")
            if any(record.values()):
                yield number, record | more

    def _unused(self, header: list[str]) -> list[str]:
        unused = [
            heading for heading in header if heading not in {"", *self.headings.values(), *self.targets}
        ]
        settled = {*self.renamed, *header, *self.in_names}
        near = {
            name: heading
            for (name, pattern), heading in product(NEAR_MISSES.items(), reversed(unused))
            if name not in settled and re.fullmatch(pattern, heading)
        }
        if near:
            use, ignore = (
                setting("data.columns", self.renamed | each) for each in (near, dict.fromkeys(near))
            )
            name, heading = next(iter(near.items()))
            raise UserError(
                f"{self.path} has a column '{heading}' but none called '{name}'.\n"
                f"To use it, set {use}\nTo do without, set {ignore}"
            )
        return unused

    def _rows(self, sheet: Sheet, records: dict[int, dict[str, str]], named: bool) -> list[dict[str, Any]]:
        """Those without a label are not looked into, unless they are `named` for one."""
        cells = [record.get(name, "") for record in records.values() for name in ("start", "end")]
        mark, rows = times.decimal_mark(cells, sheet.delimiter), []
        for number, record in records.items():
            try:
                rows.append(
                    self._row(record, mark) if named or record["label"] else {"path": Path(record["path"])}
                )
            except UserError as error:
                raise UserError(f"{sheet.name}, row {number}: {error}") from None
        return rows

    def _row(self, record: dict[str, str], decimal_mark: str | None) -> dict[str, Any]:
        row: dict[str, Any] = {
            name: cell
            for name, cell in record.items()
            if cell and not (name in OPTIONAL and cell.lower() in BLANKS)
        }
        if "path" not in row:
            raise UserError(
                f"the label '{row['label']}' has no path." if "label" in row else "it has no path."
            )
        row["path"] = user_path(row["path"].replace("\\", "/"))
        for name in row.keys() & {"start", "end"}:
            row[name] = times.seconds(name, row[name], decimal_mark)
        if row.get("end", float("inf")) <= row.get("start", 0):
            raise UserError(f"end ({record['end']}) is not after start ({record.get('start') or 0}).")
        if "channel" in row:
            row["channel"] = channel_number(row["channel"])
        if "split" in row:
            row["split"] = row["split"].lower()
            row["split"] = "dev" if row["split"] in DEV_NAMES else row["split"]
            if row["split"] not in ("train", "dev", "test"):
                raise UserError(f"split is '{record['split']}', but must be train, dev or test.")
        if "fold" in row:
            row["fold"] = plain_number(row["fold"])
        return row
