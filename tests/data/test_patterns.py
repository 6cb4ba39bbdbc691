"""Labels and speakers from the clips' paths."""

import unicodedata
from pathlib import Path

import pytest

from ser.data.folder import Folder
from ser.data.manifest import Manifest
from ser.data.subset import Subset
from ser.errors import UserError

CREMA = r"(?P<speaker>\d+)_\w+?_(?P<label>[A-Z]+)_"


def folder(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return str(root)


def read(source, *columns):
    return Subset().labelled(source).table[["label", "speaker", *columns]].to_numpy().tolist()


@pytest.mark.parametrize("above", ["", "2024_a/", "2024_take_ONE_a/more/", "train/"])
def test_a_folder_is_not_taken_for_a_files_name(tmp_path, above):
    root = folder(tmp_path / "7_x_ROOT_", f"{above}1001_DFA_ANG_XX.wav", f"{above}1002_IEO_SAD_HI.flac")
    assert read(Folder(root, pattern=CREMA)) == [["ANG", "1001"], ["SAD", "1002"]]


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("Ärger/day_1/Zoë_01.wav", r"^(?P<speaker>[^_]+)_"),
        ("Ärger/day_1/Zoë_01.wav", r"(?P<speaker>[^/_]+)_"),
        ("Ärger/day_1/Zoë_01.wav", r"(?P<speaker>[^/_]+)_[^/]*$"),
        ("Zoë/Ärger/x/01.wav", r"^(?P<speaker>[^/]+)/(?P<label>[^/]+)/"),
        ("Ärger/Actor_Zoë/01.wav", r"Actor_(?P<speaker>\w+)"),
        (unicodedata.normalize("NFD", "Zoë-Ärger.wav"), r"(?P<speaker>\w+)-(?P<label>\w+)"),
    ],
)
def test_layouts(tmp_path, name, pattern):
    assert read(Folder(folder(tmp_path, name), pattern=pattern)) == [["Ärger", "Zoë"]]


def test_the_two_patterns_combine(tmp_path):
    source = Folder(
        folder(tmp_path, "anna/F_joy_call3.wav"), "^([^/]+)/", r"(?P<gender>.)_(?P<label>.+)_(?P<group>\w+)"
    )
    assert read(source, "gender", "group") == [["joy", "anna", "female", "call3"]]


def test_a_file_that_does_not_fit_is_a_bad_clip(tmp_path):
    source = Folder(folder(tmp_path, "1_a_B_/1001_DFA_ANG_XX.wav", "1_a_B_/take.wav"), pattern=CREMA)
    with pytest.raises(UserError, match=r"take\.wav has a name that does not fit data\.pattern"):
        Subset().labelled(source)
    clips = Subset(on_bad="skip").labelled(source)
    assert list(clips.table["label"]) == ["ANG"] and [Path(name).name for name in clips.bad] == ["take.wav"]


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("x/a.wav", {"pattern": "(a)"}, "needs named groups"),
        ("x/a.wav", {"pattern": "(?P<emotion>a)"}, "'emotion'. Choose from: gender, group, label, speaker"),
        ("x/a.wav", {"pattern": "(?<label>a)"}, "regular expression"),
        ("x/a.wav", {"pattern": CREMA}, "fits none of the files: x/a.wav"),
        ("x/a.wav", {"pattern": "(?P<speaker>x.+)"}, "folder and all"),
        ("x/a.wav", {"pattern": CREMA, "speaker_pattern": "(a)"}, "both give the speaker"),
        ("x/a.wav", {"speaker_pattern": CREMA}, "cannot give the label"),
        ("a.wav", {}, "names like a.wav .* 'data.pattern="),
        ("a.wav", {"pattern": "(?P<speaker>a)"}, "label group"),
    ],
)
def test_mistakes_are_named(tmp_path, name, settings, cause):
    with pytest.raises(UserError, match=cause):
        Subset(on_bad="skip").labelled(Folder(folder(tmp_path, name), **settings))


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        ("path\n{}", None, ["ANG", "1001"]),
        ("path,label,speaker\n{},,", None, ["ANG", "1001"]),
        ("path,label,speaker_id\n{},anger,7\nunlabelled.wav,,", None, ["anger", "1001"]),
        ("path,speaker\n{},anna", None, ["ANG", "anna"]),
        ("path,label,speaker\n{},anger,anna", {"label": None}, ["ANG", "anna"]),
    ],
)
def test_a_pattern_gives_what_a_manifest_lacks(tmp_path, text, columns, expected):
    folder(tmp_path, "2_a_B_/1001_DFA_ANG_XX.wav")
    (tmp_path / "clips.csv").write_text(text.format("2_a_B_\\1001_DFA_ANG_XX.wav"))
    assert read(Manifest(str(tmp_path / "clips.csv"), columns, pattern=CREMA)) == [expected]
