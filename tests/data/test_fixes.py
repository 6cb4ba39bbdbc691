"""Files in the wrong place, names spelt twice, and fixes that work when they are pasted."""

import os
import re
import shlex
import shutil
import unicodedata
from pathlib import Path

import pandas as pd
import pytest
from support import SIMPLE, ser_command, write_manifest

from ser.audio.recording import Recording
from ser.data.manifest import Manifest
from ser.data.subset import Subset
from ser.errors import UserError

AWKWARD = ["so so", "it's", 'the "end"', "a, b", "q1: mood", "it's: a, b", '"it\'s" so', "{$x}\\", "خشم"]


@pytest.fixture
def few(voices):
    """Two labels of two speakers."""
    table = voices[voices["label"].isin(["anger", "sadness"]) & voices["speaker"].isin(["voice0", "voice1"])]
    table = table.groupby(["label", "speaker"]).head(2).sort_values(["label", "speaker"])
    return table[["path", "label", "speaker"]].reset_index(drop=True)


def copied(table, folder, name="{label}/{file}"):
    """The table with its files below `folder`, and paths relative to it."""
    names = [name.format(file=Path(row["path"]).name, **row) for row in table.to_dict("records")]
    for source, relative in zip(table["path"], names, strict=True):
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / relative)
    return table.assign(path=names)


def pasted(*command, which=0):
    """Runs `ser check` again, with the fix that it suggested."""
    fixes = re.findall(r"[Ss]et ('?data\.\w+=.*)$", ser_command("check", *command).refused().err, re.M)
    return ser_command("check", *command, *shlex.split(fixes[which])).succeeded().out


def clips_of(out):
    """The clips of each label and speaker."""
    return {
        name.strip(): int(count) for name, count in re.findall(r"^(.+?) +(\d+) +\d+\.\d +\d+ *$", out, re.M)
    }


def test_a_suggested_root_works(few, tmp_path):
    (tmp_path / "lists").mkdir()
    table = copied(few, tmp_path / "audio" / " ".join(AWKWARD), "{label} takes/{file}")
    assert clips_of(pasted(write_manifest(tmp_path / "lists" / "clips.csv", table)))["anger"] == 4


@pytest.mark.parametrize("root", ["absent", "audio/anger", "."])
def test_a_wrong_root_is_one_message_before_any_decoding(few, tmp_path, monkeypatch, root):
    table = copied(few, tmp_path / "audio")
    copied(few[:1], tmp_path)
    manifest = write_manifest(tmp_path / "clips.csv", table)
    monkeypatch.delattr(Recording, "read")
    settings = [f"data.path={manifest}", f"data.root={tmp_path / root}", "data.on_bad=skip"]
    outcome = ser_command("train", "data=manifest", *settings, *SIMPLE)
    outcome.refused("of the 8 files", f"data.root={tmp_path / 'audio'}\n")
    assert len(outcome.err.splitlines()) == 2


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("nowhere/{}.wav", "data.root="),
        ("Z:\\a\\{}.wav", "absolute"),
        ("/absent/{}.wav", "absolute"),
        ("n{}", ".wav"),
    ],
)
def test_files_that_are_nowhere_near(tmp_path, path, cause):
    table = pd.DataFrame({"path": map(path.format, range(50)), "label": "x"})
    outcome = ser_command("check", write_manifest(tmp_path / "clips.csv", table)).refused(
        "50 of the 50", cause
    )
    assert len(outcome.err.splitlines()) == 2


def test_a_long_list_goes_into_a_file(few, tmp_path, monkeypatch):
    gone = pd.DataFrame({"path": [f"gone{n}.wav" for n in range(40)], "label": "anger", "speaker": "voice0"})
    manifest = write_manifest(tmp_path / "clips.csv", pd.concat([few, gone]))
    out = ser_command("check", manifest).out
    assert "40 clips cannot be used" in out and out.count("gone") == 5
    file = Path(re.search(r"and 35 more \(all are in (.+)\)", out)[1])
    assert file.is_relative_to(os.environ["SER_CACHE"]) and file.read_text().count("gone") == 40
    monkeypatch.setenv("SER_CACHE", str(manifest / "no folder"))
    assert "and 35 more\n" in ser_command("check", manifest).out


def test_the_labels_are_not_blamed_if_every_clip_is_bad(tmp_path):
    (tmp_path / "anger").mkdir()
    (tmp_path / "anger" / "a.wav").touch()
    ser_command("check", tmp_path).refused("a.wav is empty", "leaves none")


@pytest.mark.parametrize("stored", ["CCC", "DDD", "CDC", "DCD"])
@pytest.mark.parametrize("listed", ["CCC", "DDD", "DCC"])
def test_paths_match_in_any_normal_form(tmp_path, monkeypatch, stored, listed):
    def spelt(forms):
        parts = zip(forms, ["Ärger", "분노", "Zoë é.wav"], strict=True)
        return [unicodedata.normalize(f"NF{form}", part) for form, part in parts]

    (file := tmp_path.joinpath(*spelt(stored))).parent.mkdir(parents=True)
    file.touch()
    root, *path = spelt(listed)
    (tmp_path / root).mkdir(exist_ok=True)  # an empty twin must not end the search
    (tmp_path / "clips.csv").write_text(f"path,label\n{'/'.join(path)},x\n", "utf-8")
    if stored == listed:
        monkeypatch.delattr(Path, "iterdir")
    table = Subset().labelled(Manifest(str(tmp_path / "clips.csv"), root=str(tmp_path / root))).table
    assert file.samefile(table["path"][0])


@pytest.mark.parametrize(
    "twins",
    ["1 1.0", "1 01", "1 1,0", "1.5 1.50", "-1 −1.0", "0.5 .5", "Sad sad", "sad sad.", "خشم خشم\u200f"],
)
def test_twin_labels_are_refused(few, tmp_path, twins):
    manifest = write_manifest(tmp_path / "clips.csv", few.assign(label=twins.split() * 4))
    with pytest.raises(UserError, match="labels '{}' and '{}'".format(*twins.split())):
        Subset().labelled(Manifest(str(manifest)))


def test_codes_that_look_like_exponents_are_labels_of_their_own(few, tmp_path):
    manifest = write_manifest(tmp_path / "clips.csv", few.assign(label=["1e1", "10"] * 4))
    assert set(Subset().labelled(Manifest(str(manifest))).table["label"]) == {"1e1", "10"}


def test_twin_labels_are_merged_as_suggested(few, tmp_path):
    twins = {name: name.upper() for name in [*AWKWARD[:-1], "null"]} | {"1,0": "1", "é": "e\u0301"}
    table = pd.concat([few, *(few[:4].assign(label=pair * 2) for pair in twins.items())])
    out = pasted(write_manifest(tmp_path / "clips.csv", table), "data.label_map={sadness:low}")
    assert clips_of(out) == dict.fromkeys([*twins, "anger", "low"], 4) | {"voice0": 26, "voice1": 26}


def test_twins_that_the_label_map_made(few, tmp_path):
    table = few.assign(label=["anger", "rage", "ANGER", "rage", *few["label"][4:]])
    assert (
        clips_of(pasted(write_manifest(tmp_path / "c.csv", table), "data.label_map={rage:Anger}"))["anger"]
        == 4
    )


def test_numbers_that_differ_are_no_twins(few, tmp_path):
    table = few.assign(label=["1", "10", "1.5", "-1"] * 2, speaker=["1.1", "1.10"] * 4)
    source = Manifest(str(write_manifest(tmp_path / "clips.csv", table)))
    assert len(Subset().labelled(source).table) == 8
    write_manifest(source.path, table.assign(speaker=["3", "03"] * 4))
    with pytest.raises(UserError, match="speakers '3' and '03'"):
        Subset().labelled(source)


def test_suggested_columns_keep_the_users_own(few, tmp_path):
    heading = "Q1: it's joy, or not"
    table = few.rename(columns={"label": heading, "speaker": "Speaker ID"}).assign(**{"Start (s)": 0})
    command = write_manifest(tmp_path / "clips.csv", table), f'data.columns={{label:"{heading}"}}'
    assert clips_of(pasted(*command))["voice0"] == 4
    assert clips_of(pasted(*command, which=1))["(unknown)"] == 8


@pytest.mark.parametrize(
    "settings",
    [
        [r"data.speaker_pattern=it's (?P<label>\w+), (\w+)_"],
        [r"data.speaker_pattern=it's (?P<label>\w+), (?P<who>\w+)_"],
        [r"data.speaker_pattern=(\w+)_", r"data.pattern=(?P<label>\w+), (?P<speaker>\w+)_"],
    ],
)
def test_suggested_patterns_work(few, tmp_path, settings):
    copied(few, tmp_path, "it's {label}, {file}")
    assert clips_of(pasted(tmp_path, *settings)) == {"anger": 4, "sadness": 4, "voice0": 4, "voice1": 4}


def test_suggestions_for_folders_work(few, tmp_path):
    copied(few, tmp_path / "it's: a, b", "{label}/day 1/{file}")
    assert clips_of(pasted(tmp_path / "it's: a, b", "data.speaker_pattern=^([^_]+)_"))["voice0"] == 4
    (deeper,) = re.findall("are the labels, set (.*)", ser_command("check", tmp_path).out)
    assert clips_of(ser_command("check", tmp_path, *shlex.split(deeper)).succeeded().out)["anger"] == 4


def test_a_pattern_that_would_do_nothing_is_refused(few, tmp_path):
    manifest = write_manifest(tmp_path / "clips.csv", few.assign(speaker="someone"))
    assert clips_of(pasted(manifest, r"data.pattern=(?P<speaker>voice\d)_"))["voice0"] == 4
