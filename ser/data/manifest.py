"""A user's own recordings, listed in an Excel workbook, or in CSV or TSV as a spreadsheet saves it."""

import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from ser.audio.channels import channel_number
from ser.audio.inputs import SUFFIXES
from ser.data import times
from ser.data.annotations import plain_heading
from ser.data.locating import Locator, refuse_wrong_root
from ser.data.messages import setting, shortened
from ser.data.patterns import Pattern
from ser.data.sheets import Sheet, find_sheet
from ser.data.table import (
    BLANKS,
    DEV_NAMES,
    OTHER,
    SEGMENT_COLUMNS,
    TEXT_COLUMNS,
    Clips,
    Source,
    make_table,
    plain_number,
)
from ser.data.workbook import OTHER_WORKBOOKS, cell_text
from ser.errors import UserError, unknown
from ser.support.files import user_path

COLUMNS = TEXT_COLUMNS + SEGMENT_COLUMNS
OPTIONAL = ("gender", *SEGMENT_COLUMNS)
# Ignoring such a column would train on whole files, or on the test speakers.
NEAR_MISSES = {
    "speaker": r"(speaker|spk|spkr)s?[ _.-]?(id|name|no|number)?",
    "start": r"(start|begin)[ _.-]?(time)?[ _.-]?\(?(s|sec|secs|seconds|ms)?\)?",
    "end": r"(end|stop)[ _.-]?(time)?[ _.-]?\(?(s|sec|secs|seconds|ms)?\)?",
}


class Manifest(Source):
    """`columns` maps our column names to the file's, where they differ. `pattern` gives those that it lacks.

    Relative paths start from `root`, by default the file's folder.
    """

    def __init__(
        self,
        path: str | None = None,
        columns: dict[str, str | None] | list[tuple[str, str | None]] | None = None,
        root: str | None = None,
        pattern: str | None = None,
    ) -> None:
        if not path:
            raise UserError("Set data.path to a CSV or .xlsx file with the columns path and label.")
        self.path = Locator()(user_path(path))
        if (suffix := self.path.suffix.lower()) in SUFFIXES:
            raise UserError(f"{self.path} is a recording, not a list of labelled clips. Try ser predict.")
        if suffix in OTHER_WORKBOOKS:
            raise UserError(f'{suffix} files cannot be read. Save {self.path} as .xlsx or "CSV UTF-8".')
        self.root = Locator()(user_path(root)) if root else self.path.parent
        self._pattern = Pattern(pattern) if pattern else None
        self._in_names = self._pattern.names if self._pattern else set()
        self._listed: list[Path] = []
        self._targets: set[str] = set()
        self._needs_label = True
        self.renamed = dict(columns or {})
        if strange := self.renamed.keys() - COLUMNS:
            raise unknown("column for data.columns called", min(strange), COLUMNS)
        headings = {name: name for name in COLUMNS} | self.renamed
        self.headings = {name: plain_heading(heading) for name, heading in headings.items() if heading}
        self.required = {"path", "label"} - self._in_names | set(filter(self.renamed.get, self.renamed))
        if not self.required <= self.headings.keys():
            raise UserError("data.columns cannot leave out path, nor label unless data.pattern gives it.")

    def clips_with(self, columns: Sequence[str]) -> Clips:
        required = self.required - ({"label"} - self.renamed.keys())
        return self._clips_if(required=required, _targets=set(map(plain_heading, columns)))

    def unlabelled(self) -> Clips:
        """Every row, to predict. The columns that only training reads are not looked into."""
        unread = set(TEXT_COLUMNS) - {"path"}
        headings = {name: heading for name, heading in self.headings.items() if name not in unread}
        return self._clips_if(
            headings=headings, required=self.required - unread, _in_names=unread, _pattern=None
        )

    def _clips_if(self, **changes: Any) -> Clips:
        """As a copy with these `changes` reads them, which needs no labels."""
        vars(changed := copy.copy(self)).update(changes, _needs_label=False)
        clips = changed.clips()
        self._listed = changed._listed
        return clips

    def clips(self) -> Clips:
        sheet = find_sheet(self.path, {self.headings[name] for name in self.required})
        header = self._header(sheet.lines[sheet.top])
        unused = self._unused(header)
        notes = [
            f"These columns are not learned from, only copied to the predictions: {shortened(unused)}."
        ] * bool(unused)
        records = dict(self._records(sheet, header))
        if not records:
            raise UserError(f"{sheet.name} lists no clips below its header.")
        lacking = {name for name in self._in_names if not any(each.get(name) for each in records.values())}
        needs_label = self._needs_label and "label" not in self._in_names
        if needs_label and not any(each["label"] for each in records.values()):
            raise UserError(f"{sheet.name} has nothing in its column '{self.headings['label']}'.")
        if overruled := sorted(self._in_names - lacking):
            ignore = setting("data.columns", self.renamed | dict.fromkeys(overruled))
            said = f"The columns give {' and '.join(overruled)}. To use data.pattern instead, set {ignore}"
            if not lacking:
                raise UserError(said)
            notes.append(said)
        rows = self._rows(sheet, records, "label" in lacking or not self._needs_label)
        return replace(self._located(rows, lacking), notes=notes)

    def check_files(self) -> None:
        refuse_wrong_root(self.path, self.root, self._listed)

    def _located(self, rows: list[dict[str, Any]], from_names: set[str]) -> Clips:
        locate, paths = Locator(), [row["path"] for row in rows]
        is_all = "label" in from_names or not self._needs_label
        self._listed = list({row["path"]: None for row in rows if is_all or row.get("label")})
        rows = [row | {"path": locate(self.root / row["path"])} for row in rows]
        if self._pattern is None:
            return Clips(make_table(rows))
        root = self.root.absolute()
        relative = [path.relative_to(root) if path.is_relative_to(root) else path for path in paths]
        return self._pattern.clips(rows, [path.as_posix() for path in relative], from_names, is_all)

    def _header(self, line: list[str]) -> list[str]:
        header = [plain_heading(cell) for cell in line]
        while not header[-1]:
            header.pop()
        for heading in (*self.headings.values(), *self._targets):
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
            if heading and (place not in places.values() or heading in self._targets)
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
                    if header[at] in self._targets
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
            heading for heading in header if heading not in {"", *self.headings.values(), *self._targets}
        ]
        settled = {*self.renamed, *header, *self._in_names}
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
