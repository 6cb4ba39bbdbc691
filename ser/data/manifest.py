"""A user's own recordings, listed in an Excel workbook, or in CSV or TSV as a spreadsheet saves it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ser.audio.inputs import SUFFIXES
from ser.data.annotations import plain_heading
from ser.data.listing import Listing
from ser.data.locating import Locator, refuse_wrong_root
from ser.data.patterns import Pattern
from ser.data.table import SEGMENT_COLUMNS, TEXT_COLUMNS, Clips, Source, make_table
from ser.data.workbook import OTHER_WORKBOOKS
from ser.errors import UserError, unknown
from ser.support.files import user_path

COLUMNS = TEXT_COLUMNS + SEGMENT_COLUMNS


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
        self._listed: list[Path] = []
        renamed, in_names = dict(columns or {}), self._pattern.names if self._pattern else set()
        if strange := renamed.keys() - COLUMNS:
            raise unknown("column for data.columns called", min(strange), COLUMNS)
        every = {name: name for name in COLUMNS} | renamed
        headings = {name: plain_heading(heading) for name, heading in every.items() if heading}
        required = {"path", "label"} - in_names | set(filter(renamed.get, renamed))
        if not required <= headings.keys():
            raise UserError("data.columns cannot leave out path, nor label unless data.pattern gives it.")
        self._listing = Listing(self.path, renamed, headings, required, in_names)

    def clips(self) -> Clips:
        return self._located(self._listing, self._pattern)

    def clips_with(self, columns: Sequence[str]) -> Clips:
        own, targets = self._listing, set(map(plain_heading, columns))
        required = own.required - ({"label"} - own.renamed.keys())
        return self._located(
            replace(own, required=required, targets=targets, needs_label=False), self._pattern
        )

    def unlabelled(self) -> Clips:
        """Every row, to predict. The columns that only training reads are not looked into."""
        own, unread = self._listing, set(TEXT_COLUMNS) - {"path"}
        headings = {name: heading for name, heading in own.headings.items() if name not in unread}
        return self._located(
            replace(
                own, headings=headings, required=own.required - unread, in_names=unread, needs_label=False
            )
        )

    def check_files(self) -> None:
        refuse_wrong_root(self.path, self.root, self._listed)

    def _located(self, listing: Listing, pattern: Pattern | None = None) -> Clips:
        rows, from_names, notes = listing.read()
        locate, paths = Locator(), [row["path"] for row in rows]
        is_all = "label" in from_names or not listing.needs_label
        self._listed = list({row["path"]: None for row in rows if is_all or row.get("label")})
        rows = [row | {"path": locate(self.root / row["path"])} for row in rows]
        if pattern is None:
            return Clips(make_table(rows), notes)
        root = self.root.absolute()
        names = [(path.relative_to(root) if path.is_relative_to(root) else path).as_posix() for path in paths]
        return replace(pattern.clips(rows, names, from_names, is_all), notes=notes)
