"""Manifests as spreadsheets save them, folders of labels, and users' text."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ser.data.folder import Folder
from ser.data.manifest import Manifest
from ser.errors import UserError
from ser.support.spreadsheet import from_csv, to_csv

SEEDED = settings(max_examples=120, derandomize=True, database=None, deadline=None)
TEXT = st.text("aB01 ,;\"'خش.=-", min_size=1, max_size=6).filter(lambda t: t == t.strip() and t[0] != "'")
ROW = st.tuples(TEXT, st.sampled_from(["NA", "01", "True", "خشم", "a, b"]), TEXT, st.integers(0, 4_000_000))


def read(folder, text, **settings):
    (folder / "clips.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return Manifest(str(folder / "clips.csv"), **settings).clips().table


@SEEDED
@given(
    rows=st.lists(ROW, min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    spell=st.sampled_from([str, str.upper, str.title, " {} ".format]),
    above=st.sampled_from([[], [["My recordings, 2024"], []], [["path"], ["", "", ""]]]),
    mark=st.sampled_from(["", "\ufeff"]),
    slash=st.sampled_from("/\\"),
    spare=st.sampled_from([[], ["", ""]]),
)
def test_any_way_of_saving_gives_the_same_table(
    tmp_path_factory, rows, delimiter, newline, quoting, spell, above, mark, slash, spare
):
    folder = tmp_path_factory.getbasetemp()
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=newline, quoting=quoting)
    writer.writerows([*above, [*map(spell, ["label", "path", "speaker", "start"]), *spare]])
    for name, label, speaker, milliseconds in rows:
        start = str(milliseconds / 1000).replace(".", "," if delimiter == ";" else ".")
        writer.writerows([[label, f"in{slash}{name}.wav", speaker, start, *spare], spare])
    table = read(folder, mark + text.getvalue())
    expected = [[str(folder / "in" / f"{name}.wav"), label, who, ms / 1000] for name, label, who, ms in rows]
    assert table[["path", "label", "speaker", "start"]].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["1:23.5", "1:02:03"], [83.5, 3723]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1 234,5", "1,250"], [1234.5, 1.25]),
        (["1.250", "3"], [1.25, 3]),
        (["5E-01", "０．７５"], [0.5, 0.75]),
    ],
)
def test_times(tmp_path, cells, seconds):
    table = read(tmp_path, "path;label;start\n" + "".join(f"a.wav;x;{cell}\n" for cell in cells))
    assert list(table["start"]) == seconds


def test_other_column_names_and_blanks(tmp_path):
    text = "File,Emotion,label,channel,end,split\na.wav,joy,7,right,NA,Train\nb.wav,fear,8,0.0,2,TEST\n"
    table = read(tmp_path, text, columns={"path": "file", "label": "Emotion"})
    assert table[["label", "channel", "split"]].to_numpy().tolist() == [
        ["joy", 1, "train"],
        ["fear", 0, "test"],
    ]
    assert pd.isna(table["end"][0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\nä.wav,Ärger\n".encode("cp1252"), "CSV UTF-8"),
        ("path,label\na.wav,x\n".encode("utf-16"), "CSV UTF-8"),
        ("", "no row that names"),
        ("file,emotion\na.wav,x\n", "data.columns"),
        ("path,label\n", "no clips"),
        ("path,label\na.wav,\n", "nothing in its column 'label'"),
        ("path,label,Speaker_ID\na.wav,x,1\n", "speaker:speaker_id"),
        ("path,label,start (s)\na.wav,x,1\n", "none called 'start'"),
        ("path,label,Label\na.wav,x,y\n", "two columns called 'label'"),
        ("path,label\na, b.wav,x\n", "row 2, has more cells"),
        ("path,label\n,x\n", "row 2: the label 'x' has no path"),
        ('path,label\na.wav,"x\nb.wav,y\n', "quotation mark"),
        ('path,label,note\na.wav,x,"loud\nb.wav,y,\n', "quotation mark"),
        ('path,label,start\na.wav,x,"1,234"\n', "fraction or thousands"),
        ("path,label,start\na.wav,x,-1\n", "start is '-1'"),
        ("path,label,start,end\na.wav,x,2,1\n", "not after start"),
        ("path,label,channel\na.wav,x,both\n", "channel is 'both'"),
        ("path,label,split\na.wav,x,later\n", "train, dev or test"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, text)


@SEEDED
@given(rows=st.lists(st.lists(st.text("'=+-@\t\r\n ,\"1a.خ", max_size=5), min_size=2, max_size=3)))
def test_reading_undoes_writing_and_no_cell_is_a_formula(rows):
    text = to_csv(rows)
    assert from_csv(text) == rows
    for cell in (cell for row in csv.reader(io.StringIO(text, newline="")) for cell in row):
        if cell.lstrip().startswith(("=", "+", "-", "@")):
            float(cell)


def test_numbers_stay_numbers():
    assert to_csv([["=1+1", "-1", -0.5, "-inf", "@a"]]) == "'=1+1,-1,-0.5,'-inf,'@a\n"


@pytest.fixture
def clips(tmp_path):
    for name in [
        "01/anna_f_1.wav",
        "NA/day 2/bo_m_1.MP3",
        "stray.wav",
        "01/notes.txt",
        "__MACOSX/01/._a.wav",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize("pattern", ["([a-z]+)_[fm]_", r"(?P<speaker>[^/_]+)_(?P<gender>.)_\d"])
def test_folders_are_labels(clips, pattern):
    table = Folder(str(clips), pattern).clips().table
    assert table[["label", "speaker"]].to_numpy().tolist() == [["01", "anna"], ["NA", "bo"], ["", ""]]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(anna)", "bo_m_1"),
        ("^([^_]+)_", "day 2/bo"),
        ("^([^/]+)/", "anna_f_1"),
        ("anna", "brackets"),
        ("(", "regular"),
    ],
)
def test_a_pattern_must_find_every_speaker(clips, pattern, cause):
    with pytest.raises(UserError, match=cause):
        Folder(str(clips), pattern).clips()


def test_what_is_passed_over_is_said(clips):
    (clips / "01" / "take.xyz").touch()
    assert "1 .xyz" in Folder(str(clips)).clips().notes[0]
    (clips / "clips.csv").write_text('path,label,note\na.wav,x,"first line\nsame as b.wav, but louder"\n')
    assert "copied to the predictions: note" in Manifest(str(clips / "clips.csv")).clips().notes[0]


def test_splits_are_not_taken_for_labels(tmp_path):
    for split in ("train", "test"):
        (tmp_path / split / "anger").mkdir(parents=True)
        (tmp_path / split / "anger" / "a.wav").touch()
    with pytest.raises(UserError, match="splits, not labels"):
        Folder(str(tmp_path)).clips()
