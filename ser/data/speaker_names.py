"""The part of the files' names that seems to say who speaks: clips that sound alike share it."""

import re

import pandas as pd

from ser.data.folder import Folder
from ser.data.manifest import Manifest
from ser.data.messages import setting
from ser.data.table import Source
from ser.data.voices import MOST_CLUSTERED, nearest, timbres
from ser.errors import a_few

LEAST_AGREEMENT = 0.5  # beyond chance, between a clip's speaker and that of the most similar clip
NEARLY = 0.85  # of the best agreement: a finer division that reaches it is the speaker, not the sex
LEAST_CLIPS = 3  # a speaker, on average
FIELDS = 8
NAME = "(?:^|/)"
# Each fits any path that ends in the file's name.
CANDIDATES = [
    "(?P<speaker>[^/]+)/[^/]*$",
    *(
        f"{NAME}{f'[^/{mark}]*{mark}' * before}(?P<speaker>[^/.{mark}]+)[^/]*$"
        for mark in "_- "
        for before in range(3)
    ),
    *(
        f"{NAME}(?:[^/{mark}]*{mark}){{{before}}}(?P<speaker>[^/.{mark}]+)[^/]*$"
        for mark in "_- "
        for before in range(3, FIELDS)
    ),
    *(rf"{NAME}(?P<speaker>{start})[^/]*$" for start in (r"\d+", r"[^\W\d_]+", r"[^\W\d_]+\d+")),
]


def suggest_speakers(table: pd.DataFrame, source: Source) -> list[str]:
    """A note with the setting that names the speakers, if the paths seem to hold them."""
    if not isinstance(source, Folder | Manifest) or len(table) < 2 * LEAST_CLIPS:
        return []
    sample = table.drop_duplicates("copy_of").sort_values("content").head(MOST_CLUSTERED)
    if (found := _best_pattern(sample)) is None:
        return []
    pattern, speakers = found
    own = source.settings["pattern"] or ""
    if isinstance(source, Manifest):
        fix = "put them in a speaker column"
        if not own and not table["alias"].any():
            fix += f", or set {setting('data.pattern', pattern)}"
    else:
        fix = f"set {setting('data.speaker_pattern', pattern)}"
        if "(?P<speaker>" in own:
            rest = own.replace("(?P<speaker>", "(?:")
            fix += " " + setting("data.pattern", rest if "(?P<" in rest else "null")
    return [f"The files' names seem to hold the speakers ({a_few(speakers)}). If so, {fix}"]


def _best_pattern(table: pd.DataFrame) -> tuple[str, list[str]] | None:
    closest, found = nearest(timbres(table), 1)[:, 0], []
    for pattern in CANDIDATES:
        search = re.compile(pattern).search
        if not all(matches := [search(path.replace("\\", "/")) for path in table["path"]]):
            continue
        names = pd.Series([match["speaker"] for match in matches if match], table.index)
        shares = names.value_counts(normalize=True)
        says_label = (names.groupby(table["label"]).nunique() == 1).all()
        if 1 < len(shares) <= len(table) / LEAST_CLIPS and not says_label:
            chance, agreed = shares.pow(2).sum(), (names.to_numpy() == names.to_numpy()[closest]).mean()
            found.append(((agreed - chance) / (1 - chance), pattern, sorted(shares.index)))
    best = max((agreement for agreement, *_ in found), default=0)
    good = [
        (pattern, names) for agreed, pattern, names in found if agreed >= max(LEAST_AGREEMENT, NEARLY * best)
    ]
    return max(good, key=lambda each: len(each[1]), default=None)
