"""Links, closed folders and Git's pointers: each costs one row, which gives a fix that works."""

import errno
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import SIMPLE, ser_command

import ser
from ser.audio.inputs import find_audio, named_recordings
from ser.errors import BadAudio, UserError


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "Anna's clips").mkdir()
    soundfile.write(folder / "z.wav", np.sin(np.arange(8_000) / 5), 8_000)
    return folder


def faults(inputs):
    """Why each file is bad, by name, given that the good one is still read."""
    found, good = {}, []
    for name, recording in named_recordings(inputs):
        try:
            recording.read()
            good.append(Path(name).name)
        except BadAudio as error:
            found[Path(name).name] = str(error)
    assert good == ["z.wav"]
    return found


@pytest.mark.parametrize(
    ("links", "cause"),
    [
        ({"a.wav": "a.wav"}, "loop"),
        ({"a.wav": "b.wav", "b.wav": "a.wav"}, "loop"),
        ({"happy": "happy"}, "loop"),
        ({"here": "."}, "loop"),
        ({"up": ".."}, "loop"),
        ({"a.wav": "moved.wav"}, "link to moved.wav, which does not exist"),
        ({"happy": "unplugged/happy"}, "link to unplugged/happy, which does not exist"),
    ],
)
def test_a_bad_link_costs_its_own_row(folder, links, cause):
    for name, target in links.items():
        (folder / name).symlink_to(target)
    found = faults(folder)
    assert found.keys() == links.keys()
    for fault in found.values():
        assert cause in fault
        subprocess.run(shlex.split(fault.rpartition(": ")[2]), check=True)
    assert faults(folder) == {}


def test_a_loop_on_the_way_to_a_named_file_is_named(folder):
    (link := folder / "happy").symlink_to("happy")
    found = faults([link, link / "a.wav", folder / "z.wav"])
    assert found["happy"].startswith("is a link") and found["a.wav"].startswith("is behind a link")
    assert found["a.wav"].endswith(shlex.join(["rm", str(link)]))


def test_two_folders_that_link_to_each_other_end(folder):
    for name, other in ("ab", "ba"):
        (folder / name).mkdir()
        (folder / name / f"to_{other}").symlink_to(folder / other)
    assert faults(folder).keys() == {"to_a", "to_b"}


def test_a_link_to_another_folder_is_followed(folder, tmp_path, monkeypatch):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "happy").symlink_to(folder)
    monkeypatch.chdir(folder)
    assert faults("../set") == {}


def test_a_closed_folder_costs_a_row_and_stops_training(folder, monkeypatch):
    (closed := folder / "closed").mkdir()

    def refusing(function):  # modes do not stop root
        def refuse(path, *arguments):
            if path == closed:
                raise PermissionError(errno.EACCES, "Permission denied")
            return function(path, *arguments)

        return refuse

    monkeypatch.setattr(os, "scandir", refusing(os.scandir))
    monkeypatch.setattr(Path, "open", refusing(Path.open))
    monkeypatch.setattr(os, "access", lambda path, _: path != closed)
    assert faults(folder)["closed"].endswith(shlex.join(["chmod", "a+rX", str(closed)]))
    with pytest.raises(UserError, match="closed cannot be read without permission"):
        list(find_audio(folder))


def test_gits_pointers_say_how_to_fetch_the_audio(folder):
    (folder / "lfs.wav").write_text(
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{64 * '0'}\nsize 9\n"
    )
    (folder / "unlocked.wav").write_text("/annex/objects/MD5E-s9--00.wav\n")
    (folder / "on_windows.wav").write_text("../.git/annex/objects/Xk/2f/MD5E-s9--00.wav")
    (folder / "locked.wav").symlink_to("../.git/annex/objects/Xk/2f/MD5E-s9--00.wav")
    git = f"pointer. Fetch the audio: git -C {shlex.quote(str(folder))}"
    annexed = dict.fromkeys(
        ["unlocked.wav", "on_windows.wav", "locked.wav"], f"is a git-annex {git} annex get ."
    )
    assert faults(folder) == annexed | {"lfs.wav": f"is a Git LFS {git} lfs pull"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
def test_names_that_are_not_utf8_pass_through_every_command(voices_folder, tmp_path):
    root, run = shutil.copytree(voices_folder, tmp_path / "caf\udce9"), tmp_path / "run"
    data = ["data=folder", f"data.root={root}", "data.speaker_pattern=^([^_]+)_"]
    ser_command("train", *data, *SIMPLE, "test_distortion=distant", f"output_dir={run}").succeeded()
    model = run / "model.safetensors"
    for command in (
        ["compare", run],
        ["evaluate", model, root],
        ["embed", model, root, "-o", tmp_path / "v.parquet"],
    ):
        ser_command(*command).succeeded()
    for table in (ser.load(model).predict(root / "anger"), ser.load(model).embed(root / "anger")):
        assert table["path"][0].startswith(str(root))
