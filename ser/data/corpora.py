"""The named corpora. Each finds its clips by file name, anywhere below its root."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from ser.audio.inputs import find_audio
from ser.data import cremad
from ser.data.download import Archive, download
from ser.data.table import Clips, Source, make_table
from ser.errors import UserError
from ser.support.files import data_folder, user_path


def _rank(path: Path) -> tuple[bool, int]:
    return path.suffix.lower() not in (".wav", ".flac"), len(path.parts)


class Corpus(Source):
    """`root` is `SER_DATA/<name>` by default. With `download`, a corpus that is missing is fetched."""

    name: ClassVar[str]
    credit: ClassVar[str]
    terms: ClassVar[str]
    homepage: ClassVar[str]
    archives: ClassVar[tuple[Archive, ...]] = ()
    size: ClassVar[tuple[int, int]]  # clips and speakers
    example: ClassVar[str]
    # Matches the end of a path without its extension. All its groups together identify a clip.
    pattern: ClassVar[str]
    emotions: ClassVar[Mapping[str, str]]
    men: ClassVar[str]  # matches the male speakers; empty if their names do not tell

    def __init__(self, root: str | None = None, download: bool = True) -> None:
        self.root = user_path(root) if root else data_folder() / self.name
        self.may_download = download

    @classmethod
    def parse(cls, path: Path) -> dict[str, str] | None:
        """A clip's `label`, `speaker`, `gender` and `identity`, or None for a file that is not one."""
        match = re.search(rf"(?:^|/){cls.pattern}$", path.with_suffix("").as_posix(), re.I | re.A)
        if match is None or (label := cls.emotions.get(match["emotion"].lower())) is None:
            return None
        speaker = match["speaker"].upper()
        return {
            "label": label,
            "speaker": speaker,
            "gender": cls.men and ("male" if re.fullmatch(cls.men, speaker) else "female"),
            "identity": "/".join(match.groups("")).lower(),
        }

    @classmethod
    def identity(cls, path: str | Path) -> str | None:
        return (cls.parse(Path(path)) or {}).get("identity")

    def clips(self) -> Clips:
        self.fetch()
        clips = self._scan(self.root)
        if clips.table.empty:
            raise UserError(f"{self.root} holds no clip named like {self.example}. {self._by_hand()}")
        return clips

    def fetch(self) -> None:
        """Download the corpus if its folder is missing or empty."""
        if self.root.is_file():
            raise UserError(f"{self.root} is a file. Unpack it, and set data.root to the folder.")
        if self.root.is_dir() and any(self.root.iterdir()):
            return
        if not self.archives or not self.may_download:
            raise UserError(f"There is no {self.name} corpus in {self.root}. {self._by_hand()}")
        terms = f"Downloading {self.name} ({self.credit}) into {self.root}. Its terms: {self.terms}."
        try:
            download(self.archives, self.root, terms, self._verify)
        except UserError as error:
            raise UserError(f"{error} {self._by_hand()}") from None

    def _scan(self, root: Path) -> Clips:
        found = [{"path": str(path), **clip} for path in find_audio(root) if (clip := self.parse(path))]
        # Of a clip's copies, a lossless one counts, and then the one nearest the root.
        deepest_first = sorted(found, key=lambda clip: _rank(Path(clip["path"])))[::-1]
        unique = {clip["identity"]: clip for clip in deepest_first}
        notes = []
        if len(unique) < len(found):
            notes.append(f"{len(found) - len(unique)} repeated files were counted once.")
        if len(unique) != self.size[0]:
            notes.append(f"Found {len(unique)} clips, where the whole {self.name} corpus has {self.size[0]}.")
        return Clips(make_table(unique[identity] for identity in sorted(unique)), notes)

    def _verify(self, folder: Path) -> None:
        table = self._scan(folder).table
        found = (len(table), table["speaker"].nunique(), table["label"].nunique())
        if found != (expected := (*self.size, len(self.emotions))):
            raise UserError(f"The download holds {found} clips, speakers and emotions, not {expected}.")

    def _by_hand(self) -> str:
        addresses = " and ".join(archive.url for archive in self.archives) or self.homepage
        return (
            f"Get it from {addresses} ({self.terms}) and unpack it into {self.root}, "
            "or point data.root or SER_DATA at your copy."
        )


class Berlin(Corpus):
    name = "berlin"
    credit = "Burkhardt et al., 2005"
    terms = "CC BY 4.0"
    homepage = "http://emodb.bilderbar.info/"
    archives = (
        Archive(
            "https://zenodo.org/records/7447302/files/emodb.zip",
            "md5:9d21362dbc5676ef3ab4745d83ced0db",
            fallback=Archive(f"{homepage}download/download.zip"),
        ),
    )
    size = (535, 10)
    example = "03a01Fa.wav"
    pattern = r"(?P<speaker>\d\d)([ab]\d\d)(?P<emotion>[a-z])([a-z])"
    emotions = dict(w="anger", l="boredom", e="disgust", a="fear", f="happiness", t="sadness", n="neutral")
    men = "03|10|11|12|15"


class ShEMO(Corpus):
    name = "shemo"
    credit = "Mohamad Nezami et al., 2019"
    terms = "academic use only"
    homepage = "https://github.com/pariajm/sharif-emotional-speech-dataset"
    archives = (
        Archive("https://www.dropbox.com/s/4t6mep8mo4yf81f/female.zip?dl=1"),
        Archive("https://www.dropbox.com/s/xfi3hi927yxixa9/male.zip?dl=1"),
    )
    size = (3000, 87)
    example = "F21N05.wav"
    pattern = r"(?P<speaker>[fm]\d\d)(?P<emotion>[a-z])(\d+)"
    emotions = dict(a="anger", f="fear", h="happiness", n="neutral", s="sadness", w="surprise")
    men = "M.*"


class RAVDESS(Corpus):
    name = "ravdess"
    credit = "Livingstone and Russo, 2018"
    terms = "CC BY-NC-SA 4.0"
    homepage = "https://zenodo.org/record/1188976"
    archives = (
        Archive(f"{homepage}/files/Audio_Speech_Actors_01-24.zip", "md5:bc696df654c87fed845eb13823edef8a"),
    )
    size = (1440, 24)
    example = "03-01-05-02-01-01-02.wav"
    pattern = r"03-01-(?P<emotion>\d\d)-(\d\d-\d\d-\d\d)-(?P<speaker>\d\d)"  # audio of speech: no song
    emotions = {
        "01": "neutral",
        "02": "calm",
        "03": "happiness",
        "04": "sadness",
        "05": "anger",
        "06": "fear",
        "07": "disgust",
        "08": "surprise",
    }
    men = ".[13579]"


class SAVEE(Corpus):
    name = "savee"
    credit = "Haq and Jackson, 2010"
    terms = "research use, after registering"
    homepage = "http://kahlan.eps.surrey.ac.uk/savee/"
    size = (480, 4)
    example = "DC/sa01.wav or DC_sa01.wav"
    pattern = r"(?P<speaker>dc|je|jk|kl)[/_](?P<emotion>[a-z]+)(\d\d)"
    emotions = dict(a="anger", d="disgust", f="fear", h="happiness", n="neutral", sa="sadness", su="surprise")
    men = ".*"


class EMOVO(Corpus):
    name = "emovo"
    credit = "Costantini et al., 2014"
    terms = "see its makers' page for the terms"
    homepage = "http://voice.fub.it/activities/corpora/emovo/index.html"
    size = (588, 6)
    example = "rab-f1-b1.wav"
    pattern = r"(?P<emotion>[a-z]{3})-(?P<speaker>[fm]\d)-([a-z]\d)"
    emotions = dict(
        dis="disgust", gio="happiness", neu="neutral", pau="fear", rab="anger", sor="surprise", tri="sadness"
    )
    men = "M.*"


class URDU(Corpus):
    name = "urdu"
    credit = "Latif et al., 2018"
    terms = "research use only"
    homepage = "https://github.com/siddiquelatif/URDU-Dataset"
    archives = (Archive(f"{homepage}/archive/4b546d4e0fa36d1c86c53a281631b2ab7ce2fdec.zip"),)
    size = (400, 29)
    example = "SM1_F10_A010.wav"
    pattern = r"(?P<speaker>s[fm]\d+)_f(\d+)_(?P<emotion>[a-z])(\d+)"
    emotions = dict(a="anger", h="happiness", n="neutral", s="sadness")
    men = "SM.*"


class CREMAD(Corpus):
    """The label is the emotion that was acted."""

    name = "cremad"
    credit = "Cao et al., 2014"
    terms = "Open Database License; its audio needs Git LFS"
    homepage = cremad.HOMEPAGE
    size = (7442, 91)
    example = "1001_DFA_ANG_XX.wav"
    pattern = r"(?P<speaker>\d{4})_([a-z]{3})_(?P<emotion>[a-z]{3})_(x|lo|md|hi)x?"  # one name lacks an X
    emotions = dict(ang="anger", dis="disgust", fea="fear", hap="happiness", neu="neutral", sad="sadness")
    men = ""
    votes = {label: label for label in emotions.values()}

    def clips(self) -> Clips:
        return cremad.annotated(super().clips(), self.root, list(self.votes))


CORPORA = {corpus.name: corpus for corpus in Corpus.__subclasses__()}
