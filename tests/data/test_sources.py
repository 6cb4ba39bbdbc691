"""CREMA-D, EmoBox's lists, and several sources at once. The layouts are real, the sound synthetic."""

import json
import shutil
from pathlib import Path

import pytest
import soundfile
from support import SIMPLE, encode, predictions_of, results_of, ser_command, write_manifest

from ser.data import EmoBoxCorpus, Several
from ser.data.corpora import CREMAD, Berlin
from ser.data.table import OTHER, prefixed
from ser.errors import UserError


def place(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".mp4":
        return encode(path, *soundfile.read(source), "aac")
    return shutil.copy(source, path)


@pytest.fixture(scope="module")
def cremad(voices, tmp_path_factory):
    root, votes = tmp_path_factory.mktemp("cremad"), ['"","A","D","F","H","N","S","fileName","meanEmoResp"']
    for number, clip in enumerate(voices.itertuples()):
        name = f"100{clip.speaker[-1]}_{'ABCD'[number % 4] * 3}_{clip.label[:3].upper()}_XX"
        place(clip.path, root / "AudioWAV" / f"{name[: -1 if number == 0 else None]}.wav")
        place(voices["path"][0], root / "AudioMP3" / f"{name}.mp3")
        counts = ",".join(str(1 + 4 * (letter == clip.label[0])) for letter in "adfhns")
        votes += [f'"2{number:05}",9,0,0,0,0,0,"{name}",1', f'"1{number:05}",{counts},"{name}",{number}']
    soundfile.write(root / "AudioWAV" / "1076_MTI_SAD_XX.wav", [0.0] * 9000, 16_000)
    (root / "processedResults").mkdir()
    (root / "processedResults" / "tabulatedVotes.csv").write_text("\n".join(votes))
    actors = [f'100{n},{20 + n},"{("Male", "Female")[n % 2]}","Asian","Not Hispanic"' for n in range(4)]
    (root / "VideoDemographics.csv").write_text("\n".join(["ActorID,Age,Sex,Race,Ethnicity", *actors]))
    return root


@pytest.mark.parametrize("below", ["", "AudioWAV"])
def test_cremad_has_its_voice_only_votes_and_its_actors(cremad, below):
    clips = CREMAD(str(cremad / below)).clips()
    assert len(clips.table) == 64 and all(path.endswith(".wav") for path in clips.table["path"])
    first = prefixed(clips.table, OTHER).iloc[0]
    assert list(first[["anger", "fear", "intensity", "age", "race"]]) == ["0.5", "0.1", "0", "20", "Asian"]
    assert clips.table["gender"].iloc[0] == "male" and "silent" in clips.notes[-1]


def test_cremad_trains_on_its_votes_and_says_which_file_it_lacks(cremad, tmp_path):
    data = ["data=cremad", f"output_dir={tmp_path / 'run'}", *SIMPLE[:-1], "heads=[linear]"]
    ser_command("train", *data, f"data.root={cremad}", "data.votes=true", "breakdown=[sex]").succeeded()
    results = results_of(tmp_path / "run")
    assert results["heads"]["linear"]["votes"]["ccc"] > 0.5 and len(results["breakdown"]["sex"]) == 2
    bare = shutil.copytree(cremad / "AudioWAV", tmp_path / "a" / "b")
    ser_command("train", *data, f"data.root={bare}", "data.ratings=[anger]").refused("tabulatedVotes.csv")


def iemocap(number, clip):
    session, sex = divmod(int(clip.speaker[-1]), 2)
    name = f"Ses0{session}F_impro01_{'MF'[sex]}{number:03}"
    return (
        f"Session{session}/sentences/wav/{name[:14]}/{name}.wav",
        ("train", "test")[session],
        f"Ses0{session}F",
    )


def meld(number, clip):
    sides = [("train", "train_splits")] * 2 + [("valid", "dev_splits_complete"), ("test", "splits_test")]
    side, folder = sides[int(clip.speaker[-1])]
    return (
        f"{folder}/dia{number % (32 if side == 'train' else 16)}_utt0.mp4",
        side,
        clip.speaker + "." * (number % 2),
    )


def msppodcast(number, clip):
    return (
        f"Audio/MSP-PODCAST_0001_{number:04}.wav",
        ("train", "train", "valid", "test")[int(clip.speaker[-1])],
        None,
    )


def stand_in(layout, voices, folder):
    """Writes the audio and the lists. Returns the settings."""
    name, lines, speakers = layout.__name__, {}, []
    (fold := folder / "lists" / name / "fold_1").mkdir(parents=True)
    for number, clip in enumerate(voices.itertuples()):
        path, side, speaker = layout(number, clip)
        place(clip.path, folder / "audio" / "unpacked" / path)
        key, label = f"{name}-{side}-{Path(path).stem}", "exc" if number == 4 else clip.label[:3]
        lines.setdefault(side, []).append(
            json.dumps({"key": key, "wav": f"downloads/{name}/{path}", "emo": label})
        )
        speakers += [f"{key} 1 x 0 1 <id={key},lang=en,spk={speaker},emotion={label}> {label}"] * bool(
            speaker
        )
    for side, own in lines.items():
        (fold / f"{name}_{side}_fold_1.jsonl").write_text("\n".join(own) + "\n")
    names = {"ang": "Angry", "hap": "Happy", "exc": "Happy", "Neu": "Neutral", "sad": "Sad"}
    (fold.parent / "label_map.json").write_text(json.dumps(names))
    if speakers:
        (fold.parent / "data.seg.wrd.stm").write_text("\n".join(speakers))
    places = [f"data.root={folder / 'audio'}", f"protocol.root={folder / 'lists'}"]
    return ["data=emobox", f"data.corpus={name}", "protocol=emobox", *places]


@pytest.mark.parametrize(
    ("layout", "tested", "speakers"), [(iemocap, 32, 4), (meld, 16, 4), (msppodcast, 16, 0)]
)
def test_one_loader_reads_emoboxs_corpora(layout, tested, speakers, voices, tmp_path):
    ser_command(
        "train", *stand_in(layout, voices, tmp_path), *SIMPLE, f"output_dir={tmp_path / 'run'}"
    ).succeeded()
    results, predictions = results_of(tmp_path / "run"), predictions_of(tmp_path / "run")
    assert results["data"]["labels"] == dict.fromkeys(["Angry", "Happy", "Neutral", "Sad"], 16)
    assert (results["data"]["name"], results["data"]["speakers"]) == (layout.__name__, speakers)
    assert len(predictions) == tested and predictions["key"].str.contains("-test-").all()
    assert results["heads"]["gamma"]["uar"] > 0.45


def test_a_namesake_in_another_folder_never_stands_in_for_a_missing_clip(voices, tmp_path):
    settings = stand_in(meld, voices, tmp_path)
    (tmp_path / "audio" / "unpacked" / "splits_test" / "dia3_utt0.mp4").unlink()
    clips = EmoBoxCorpus("meld", str(tmp_path / "audio"), str(tmp_path / "lists")).clips()
    assert list(clips.bad) == ["downloads/meld/splits_test/dia3_utt0.mp4"]
    assert "less 1 of its clips" in ser_command("check", *settings).out
    ser_command("check", *settings, f"data.root={tmp_path / 'lists'}").refused("Set data.root")
    ser_command("check", *settings, "data.corpus=mold").refused("Choose from: meld")


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("corpus", "clips", "speakers"), [("emodb", 535, 10), ("savee", 480, 4), ("urdu", 400, 29)]
)
def test_emoboxs_lists_find_the_real_audio(corpus, clips, speakers, corpora, monkeypatch):
    monkeypatch.setenv("SER_DATA", str(corpora))
    table = EmoBoxCorpus(corpus).clips().table
    assert (table["path"].nunique(), table["speaker"].nunique()) == (clips, speakers)


@pytest.fixture
def sources(voices, tmp_path, monkeypatch):
    """A corpus, a manifest and a folder, of one speaker each, and a manifest of the fourth."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SER_DATA", str(tmp_path / "corpora"))
    first, second, third, fourth = (own for _, own in voices.groupby("speaker"))
    letters = {label: letter for letter, label in Berlin.emotions.items()}
    for number, clip in enumerate(first.itertuples()):
        place(clip.path, tmp_path / "corpora" / "berlin" / f"03a{number:02}{letters[clip.label]}a.wav")
    write_manifest(Path("our clips.csv"), second.replace({"label": {"anger": "angry"}}))
    for clip in third.itertuples():
        place(clip.path, tmp_path / "more" / clip.label / Path(clip.path).name)
    write_manifest(Path("test.csv"), fourth)
    return "[berlin,our clips.csv,more/]"


def test_several_sources_train_as_one(sources, tmp_path):
    data = ["data=several", f"data.sources={sources}", "data.label_map={angry:anger}", "breakdown=[source]"]
    ser_command("train", *data, *SIMPLE, "output_dir=run").succeeded()
    results = results_of(tmp_path / "run")
    assert set(predictions_of(tmp_path / "run")["speaker"]) == {"berlin/03", "voice1", "more/"}
    assert [group["clips"] for group in results["breakdown"]["source"]] == [16] * 3


def test_one_name_in_two_manifests_is_one_person(sources):
    shutil.copy("test.csv", "again.csv")
    assert set(Several(["test.csv", "again.csv"]).clips().table["speaker"]) == {"voice3"}
    with pytest.raises(UserError, match="no file, folder or corpus"):
        Several(["berlim"])


def test_cross_corpus_trains_on_any_sources(sources, tmp_path):
    run = [
        "train",
        "data=manifest",
        "data.path=test.csv",
        "protocol=cross_corpus",
        f"protocol.train={sources}",
    ]
    ser_command(*run, *SIMPLE, "protocol.label_map={cross:anger}").refused("cross")
    ser_command(*run, *SIMPLE, "protocol.label_map={angry:anger}", "output_dir=run").succeeded()
    assert set(predictions_of(tmp_path / "run")["speaker"]) == {"voice3"}
    assert "48 clips" in ser_command("info", "run/model.safetensors").succeeded().out
    assert "test.csv from" in ser_command("compare", "run").succeeded().out
