"""The named corpora: file names, copies and shortfalls, and downloads from a server on loopback."""

import functools
import hashlib
import http.server
import threading
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ser_command

from ser import __version__
from ser.data.corpora import CORPORA, RAVDESS, Berlin, ShEMO
from ser.data.download import Archive
from ser.data.subset import Subset
from ser.errors import UserError

NAMES = [
    ("berlin", "wav/03a01Fa.wav", "happiness", "03", "male"),
    ("berlin", "16b10Lb.flac", "boredom", "16", "female"),
    ("berlin", "08a02Ac.WAV", "fear", "08", "female"),
    ("shemo", "female/F21W05.wav", "surprise", "F21", "female"),
    ("shemo", "male/M21F101.wav", "fear", "M21", "male"),
    ("ravdess", "Actor_02/03-01-05-02-01-01-02.wav", "anger", "02", "female"),
    ("ravdess", "03-01-02-01-01-02-11.wav", "calm", "11", "male"),
    ("savee", "AudioData/DC/sa01.wav", "sadness", "DC", "male"),
    ("savee", "ALL/KL_su03.wav", "surprise", "KL", "male"),
    ("emovo", "EMOVO/f1/rab-f1-b1.wav", "anger", "F1", "female"),
    ("emovo", "pau-m3-l2.wav", "fear", "M3", "male"),
    ("urdu", "Sad/SF10_F1_S01.wav", "sadness", "SF10", "female"),
]


@pytest.mark.parametrize(("corpus", "name", "label", "speaker", "gender"), NAMES)
@settings(max_examples=15, derandomize=True, database=None)
@given(above=st.lists(st.sampled_from(["DC", "03a01Wa", "a b", "خشم", "F01A01.wav"]), max_size=3))
def test_names_mean_the_same_in_any_folder(corpus, name, label, speaker, gender, above):
    clip = CORPORA[corpus].parse(Path(*above, name))
    assert (clip["label"], clip["speaker"], clip["gender"]) == (label, speaker, gender)


@settings(max_examples=100, derandomize=True, database=None)
@given(name=st.sampled_from(NAMES), extra=st.text("aF0_- (é", min_size=1, max_size=3))
def test_a_name_with_a_prefix_is_no_clip(name, extra):
    path = Path(name[1])
    assert CORPORA[name[0]].parse(path.with_name(f"copy{extra}{path.name}")) is None


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_repeats_count_once_and_a_shortfall_is_said(tmp_path):
    speech, song = "Actor_01/03-01-05-02-01-01-01.wav", "Actor_01/03-02-05-02-01-01-01.wav"
    touch(tmp_path, speech, song, f"A copy/{speech}", "Actor_01/._03-01-06-02-01-01-01.wav", "readme.txt")
    clips = RAVDESS(str(tmp_path)).clips()
    assert list(clips.table["path"]) == [str(tmp_path / speech)]
    assert "1 repeated" in clips.notes[0] and "Found 1 clips" in clips.notes[1] and "1440" in clips.notes[1]


@pytest.mark.parametrize("name", ["savee", "emovo"])
def test_corpora_by_hand_say_what_to_fetch_and_where(name, tmp_path, monkeypatch):
    monkeypatch.setenv("SER_DATA", str(tmp_path))
    ser_command("train", f"data={name}").refused(CORPORA[name].homepage, tmp_path / name)
    ser_command("fetch", name).refused(CORPORA[name].homepage, tmp_path / name)


@pytest.mark.corpus
@pytest.mark.parametrize("name", ["berlin", "ravdess", "savee", "emovo", "urdu"])
def test_real_corpora_are_whole(corpora, name):
    if not (corpora / name).is_dir():
        pytest.skip(f"SER_DATA does not hold {name}")
    corpus = CORPORA[name]
    clips = Subset().read(corpus(str(corpora / name)))
    assert (len(clips.table), clips.table["speaker"].nunique()) == corpus.size
    assert set(clips.table["label"]) == set(corpus.emotions.values())


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        self.server.asked.append(self.path)
        self.server.agents.add(self.headers["User-Agent"])

    def copyfile(self, source, output):
        output.write(source.read(99 if "cut" in self.path else -1))


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A ShEMO of six clips in two archives, behind a server on loopback."""
    (site := tmp_path / "site").mkdir()
    for sex, emotions in (("female", "AFH"), ("male", "NSW")):
        with zipfile.ZipFile(site / f"{sex}.zip", "w") as archive:
            for emotion in emotions:
                archive.writestr(f"{sex}/{sex[0].upper()}01{emotion}01.wav", "audio")
    (site / "page.zip").write_text("<html>Please sign in</html>")
    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=site))
    server.asked, server.agents = [], set()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def offer(*names, checksum=None, fallback=None):
        address = f"http://127.0.0.1:{server.server_port}"
        second = Archive(f"{address}/{fallback}") if fallback else None
        monkeypatch.setattr(
            ShEMO, "archives", tuple(Archive(f"{address}/{n}", checksum, second) for n in names)
        )

    monkeypatch.setattr(ShEMO, "size", (6, 2))
    monkeypatch.setenv("SER_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server.offer, server.site, server.root = offer, site, tmp_path / "data" / "shemo"
    yield server
    server.shutdown()
    server.server_close()


def test_a_corpus_is_downloaded_once_with_its_terms(served):
    served.offer("female.zip", "male.zip")
    assert "academic use" in ser_command("fetch", "shemo").succeeded().err
    assert len(ShEMO().clips().table) == 6
    assert served.asked == ["/female.zip", "/male.zip"]
    assert served.agents == {f"ser/{__version__}"}


@pytest.mark.parametrize(
    ("first", "checksum"), [("absent.zip", None), ("page.zip", None), ("male.zip", "md5:0")]
)
def test_a_second_address_stands_in_for_the_first(served, first, checksum):
    with zipfile.ZipFile(served.site / "female.zip", "a") as archive:
        for emotion in "NSW":
            archive.writestr(f"M02{emotion}01.wav", "audio")
    served.offer(first, checksum=checksum, fallback="female.zip")
    assert set(ShEMO().clips().table["speaker"]) == {"F01", "M02"}


def test_each_address_that_failed_is_named(served):
    served.offer("absent.zip", fallback="page.zip")
    ser_command("fetch", "shemo").refused("absent.zip failed (HTTP 404", "page.zip is damaged")


def test_first_use_downloads_over_what_a_killed_run_left(served, monkeypatch):
    touch(served.root.parent, ".shemo.download/0.zip", ".shemo.download/unpacked/F09A01.wav")
    with zipfile.ZipFile(served.site / "female.zip", "a") as archive:
        for emotion in "NSW":
            archive.writestr(f"M01{emotion}01.wav", "audio")
    served.offer(
        "female.zip", checksum=f"md5:{hashlib.md5((served.site / 'female.zip').read_bytes()).hexdigest()}"
    )
    assert set(ShEMO().clips().table["speaker"]) == {"F01", "M01"}


@pytest.mark.parametrize(
    ("names", "checksum", "cause"),
    [
        (["female.zip", "absent.zip"], None, "HTTP 404"),
        (["female.zip", "male.zip?cut"], None, "failed"),
        (["page.zip"], None, "not a zip"),
        (["female.zip"], None, "holds (3, 1, 3)"),
        (["female.zip", "male.zip"], "md5:" + "0" * 32, "checksum"),
    ],
)
def test_a_bad_download_leaves_nothing(served, names, checksum, cause):
    served.offer(*names, checksum=checksum)
    ser_command("fetch", "shemo").refused(cause, names[0], served.root)
    assert [path for path in served.root.parent.iterdir() if path.suffix != ".lock"] == []


def test_downloads_can_be_turned_off(served):
    served.offer("female.zip", "male.zip")
    ser_command("train", "data=shemo", "data.download=false").refused("female.zip", served.root)
    assert served.asked == []


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    touch(tmp_path, "thesis.tex")
    with pytest.raises(UserError, match="no clip named like 03a01Fa"):
        Berlin(str(tmp_path)).clips()
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]
