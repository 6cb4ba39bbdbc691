"""Whether a clip's length, sample rate or level alone gives its label away."""

from itertools import combinations

import numpy as np
import pandas as pd

from ser.errors import a_few

# A column, its name for users, its unit, and the decimals that count.
MEASURES = (("seconds", "length", "s", 2), ("rate", "sample rate", "Hz", 0), ("level", "level", "dB", 1))
LEAST_CLIPS = 12  # of each label: fewer part by chance
TELLS_APART = 0.93  # UAR between two labels. Emotions differ in length and level, but seldom so much


def shortcuts(table: pd.DataFrame) -> list[str]:
    distinct, notes = table.drop_duplicates("copy_of"), []
    for column, name, unit, decimals in MEASURES:
        groups = distinct[column].round(decimals).groupby(distinct["label"])
        values = {label: own.to_numpy() for label, own in groups if len(own) >= LEAST_CLIPS}
        typical = {label: f"{label} ({np.median(own):g} {unit})" for label, own in values.items()}
        pairs = [
            f"{typical[one]} from {typical[other]}"
            for one, other in combinations(values, 2)
            if _separation(values[one], values[other]) >= TELLS_APART
        ]
        if pairs:
            notes.append(
                f"The {name} gives the label away: it alone tells {a_few(pairs, 3)}. "
                "If that comes from how the files were made, the score flatters the model."
            )
    return notes


def _separation(one: np.ndarray, other: np.ndarray) -> float:
    """The UAR of giving each clip the label of the other clips of its value, or else of the nearest value."""
    values, places = np.unique(np.concatenate([one, other]), return_inverse=True)
    counts = np.stack([np.bincount(own, minlength=len(values)) for own in np.split(places, [len(one)])])
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    nearest = np.arange(len(values)) + np.where(gaps[:-1] < gaps[1:], -1, 1)
    is_alone, recalls = counts.sum(axis=0) == 1, []
    for own, rival in (counts, counts[::-1]):
        voters = np.where(is_alone, nearest, np.arange(len(values)))
        wins = (own[voters] - ~is_alone) / own.sum() > rival[voters] / rival.sum()
        recalls.append(own[wins].sum() / own.sum())
    return float(np.mean(recalls))
