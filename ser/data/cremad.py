"""CREMA-D's own tables: its listeners' votes, and its actors' age, sex and race."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ser.audio.inputs import find_files
from ser.data.table import OTHER, Clips
from ser.errors import UserError

HOMEPAGE = "https://github.com/CheyneyComputerScience/CREMA-D"
VOTES_FILE, ACTORS_FILE = "tabulatedVotes.csv", "VideoDemographics.csv"
NUMBER = "Unnamed: 0"  # the votes' first column, which has no heading
SILENT = "1076_MTI_SAD_XX"


def annotated(clips: Clips, root: Path, labels: Sequence[str]) -> Clips:
    """Each label's column holds the share of the listeners who heard it in the voice alone."""
    table, notes, names = clips.table, list(clips.notes), clips.table["path"].map(_name)
    table = table.assign(**{OTHER + "sentence": names.str[5:8], OTHER + "level": names.str[13:]})
    letters = [label[0].upper() for label in labels]
    actors = _read(root, ACTORS_FILE, ["ActorID", "Age", "Sex", "Race", "Ethnicity"])
    votes = _read(root, VOTES_FILE, [NUMBER, "fileName", "meanEmoResp", *letters])
    if actors is None:
        notes.append(f"For age, sex and race, put {ACTORS_FILE} from {HOMEPAGE} into {root}.")
    else:
        facts = actors.set_index("ActorID").rename(columns=str.lower)
        table = _joined(table, facts.assign(sex=facts["sex"].str.lower()), table["speaker"])
        table["gender"] = table[OTHER + "sex"]
    if votes is None:
        notes.append(f"For votes and ratings, put {VOTES_FILE} from {HOMEPAGE} into {root}.")
    else:
        heard = votes[votes[NUMBER].str.startswith("1")]  # the others saw the actor's face
        counts = heard[letters].astype(float).set_axis(labels, axis=1)
        listeners = counts.sum(axis=1)
        facts = counts.div(listeners, axis=0).map("{:.6g}".format)
        facts = facts.assign(listeners=listeners.map("{:.0f}".format), intensity=heard["meanEmoResp"])
        table = _joined(table, facts.set_axis(heard["fileName"].map(_name)), names)
    notes += [f"Left out {SILENT}, which is silent."] * bool((names == SILENT).any())
    return Clips(table[names != SILENT], notes)


def _read(root: Path, name: str, columns: list[str]) -> pd.DataFrame | None:
    """From below the root or, as when that is AudioWAV, from beside it."""
    beside = [folder / name for folder in (root.parent, root.parent / "processedResults")]
    for path in (*(each for each in find_files(root) if each.name == name), *filter(Path.is_file, beside)):
        try:
            return pd.read_csv(path, usecols=columns, dtype=object, keep_default_na=False)
        except ValueError:
            raise UserError(f"{path} is not as its makers published it. Get it from {HOMEPAGE}.") from None
    return None


def _name(path: str) -> str:
    name = Path(path).stem.upper()
    return name + "X" * name.endswith("_X")


def _joined(table: pd.DataFrame, facts: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    own = facts[~facts.index.duplicated()].reindex(keys).fillna("").astype(object)
    return pd.concat([table, own.add_prefix(OTHER).set_axis(table.index)], axis=1)
