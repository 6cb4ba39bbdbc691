"""Excel's workbooks as manifests."""

import datetime
import zipfile

import openpyxl
import pandas as pd
import pytest
from support import ser_command

from ser.data import workbook
from ser.data.manifest import Manifest
from ser.errors import UserError

HEADER = ["path", "label", "speaker", "start"]


def book_of(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def read(book, folder, *edits):
    """`edits` are replacements in its XML, for what openpyxl does not write."""
    book.save(draft := folder / "draft.xlsx")
    with zipfile.ZipFile(draft) as old, zipfile.ZipFile(folder / "clips.XLSX", "w") as new:
        parts = {name: old.read(name).decode().replace(" />", "/>") for name in old.namelist()}
        for before, after in edits:
            (name,) = (name for name, text in parts.items() if before in text)
            parts[name] = parts[name].replace(before, after)
        for name, text in parts.items():
            new.writestr(name, text)
    return Manifest(str(folder / "clips.XLSX")).clips().table


def test_a_workbook_gives_the_table_of_its_csv(tmp_path):
    book = book_of(
        ["My recordings"],
        [],
        [None, "Path ", "LABEL", "speaker", "start", "group", "recorded"],
        [None, "in\\a.wav", 3, 7, 1.234, datetime.date(2024, 5, 6), datetime.date(2024, 1, 2)],
        [None, "b.wav", 0.1 + 0.2, None, "1,5", "x", None, "a remark beside the table"],
        [],
        [None, "c.wav", True, "#N/A", 2, "x"],
        [None, "d.wav", "=A1&B1", "=1+1", '=""', "x"],
        [None, "e.wav"],
    )
    book.active["D4"].number_format = "000"
    for cells in ("A1:G1", "D4:D5"):
        book.active.merge_cells(cells)
    book.create_sheet("Read me", 0).append(["The path of each clip is on the next sheet."])
    book.create_sheet("Template").append(HEADER)
    (old := book.create_sheet("Old")).sheet_state = "hidden"
    for row in (HEADER, ["z.wav", "old"]):
        old.append(row)
    table = read(
        book,
        tmp_path,
        ('<dimension ref="A1:H9"', '<dimension ref="A1:A1"'),
        ("<v>3</v>", "<v>3.0</v>"),
        ("><f>A1&amp;B1</f><v/>", ' t="str"><f>A1&amp;B1</f><v>خشم</v>'),
        ("<f>1+1</f><v/>", "<f>1+1</f><v>2</v>"),
        ('><f>""</f>', ' t="str"><f>""</f>'),
    )
    (tmp_path / "clips.csv").write_text(
        "path,label,speaker,start,group\nin/a.wav,3,007,1.234,2024-05-06\nb.wav,0.3,007,1.5,x\n"
        "c.wav,TRUE,#N/A,2,x\nd.wav,خشم,2,,x\ne.wav,,,,\n",
        "utf-8",
    )
    pd.testing.assert_frame_equal(table.iloc[:, :-1], Manifest(str(tmp_path / "clips.csv")).clips().table)


@pytest.mark.parametrize(
    ("value", "shown_as", "seconds"),
    [
        (datetime.time(1, 23), "h:mm", 83),
        (datetime.time(0, 1, 23), "h:mm", 83),
        (datetime.time(0, 2), "h:mm:ss", 120),
        (datetime.time(0, 1, 23, 500_000), "mm:ss.0", 83.5),
        (datetime.timedelta(hours=25, seconds=1), "[h]:mm:ss", 90_001),
        (datetime.time(0), "mm:ss", 0),
    ],
)
def test_times_are_read_as_they_were_typed(tmp_path, value, shown_as, seconds):
    book = book_of(HEADER, ["a.wav", "x", "anna", value])
    book.active["D2"].number_format = shown_as
    assert list(read(book, tmp_path)["start"]) == [seconds]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (["a.wav", "x", datetime.date(2024, 1, 2)], "sheet 'Sheet', row 2: speaker is the date 2024-01-02"),
        (["a.wav", "x", "anna", datetime.date(2024, 5, 3)], "start is the date"),
        (["a.wav", datetime.time(1, 2)], "label is the time"),
        (["a.wav", "#N/A"], "label is the error #N/A"),
        (["a.wav", "x", "#REF!"], "speaker is the error #REF!"),
        (["a.wav", "=C2", "anna"], "label is a formula without a value"),
        (["a.wav", "x\ny"], "line break"),
    ],
)
def test_what_excel_has_lost_is_named(tmp_path, row, cause):
    with pytest.raises(UserError, match=cause):
        read(book_of(HEADER, row), tmp_path)


def test_a_zero_is_a_formulas_value_only_if_it_was_computed(tmp_path):
    book, zero = book_of(HEADER, ["a.wav", "x", "anna", "=E2"]), ("<v/>", "<v>0</v>")
    assert list(read(book, tmp_path, zero, (' fullCalcOnLoad="1"', ""))["start"]) == [0]
    with pytest.raises(UserError, match="start is a formula without a value"):
        read(book, tmp_path, zero)


def test_clips_on_two_sheets_are_refused(tmp_path):
    book = book_of(HEADER, ["a.wav", "x"])
    book.copy_worksheet(book.active).title = "More"
    with pytest.raises(UserError, match="several sheets: Sheet, More"):
        read(book, tmp_path)


def test_a_merge_of_the_whole_sheet_costs_nothing(tmp_path):
    book = book_of(HEADER, ["a.wav", "x", "anna"], ["b.wav", "y"])
    book.active.merge_cells("C2:C3")
    assert list(read(book, tmp_path, ("C2:C3", "C2:XFD1048576"))["speaker"]) == ["anna", "anna"]


@pytest.mark.parametrize(("limit", "most"), [("MOST_BYTES", 10_000), ("MOST_CELLS", 5), ("MOST_ROWS", 1)])
def test_an_absurd_size_is_refused(tmp_path, monkeypatch, limit, most):
    monkeypatch.setattr(workbook, limit, most)
    book_of(HEADER, ["a.wav", "x" * 20_000]).save(tmp_path / "clips.xlsx")
    ser_command("check", tmp_path / "clips.xlsx").refused("too large", "CSV UTF-8")


@pytest.mark.parametrize("suffix", [".xls", ".ods", ".numbers"])
def test_other_workbooks_say_how_to_save(tmp_path, suffix):
    (tmp_path / f"clips{suffix}").write_bytes(b"\xd0\xcf\x11\xe0")
    ser_command("check", tmp_path / f"clips{suffix}").refused(f"{suffix} files", ".xlsx")


def test_a_damaged_workbook_is_named(tmp_path):
    with pytest.raises(UserError, match="damaged"):
        read(book_of(HEADER), tmp_path, ("</sheetData>", ""))
    whole = (tmp_path / "draft.xlsx").read_bytes()
    for content in (b"", b"path,label\n", whole[: len(whole) // 2]):
        (tmp_path / "clips.xlsx").write_bytes(content)
        ser_command("check", tmp_path / "clips.xlsx").refused("clips.xlsx is damaged")
