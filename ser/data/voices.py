"""Groups of similar voices, which stand in for speakers where nobody says who speaks."""

import numpy as np
import pandas as pd

from ser.data.links import linked

FEWEST_GROUPS, MOST_GROUPS = 5, 10  # few and large, since a voice that is divided leaks
MOST_OF_A_LABEL = 0.5  # in one group: its fold would have too little of that label to learn from
SLACK_CLIPS = 2  # so that a rare label does not decide
MOST_CLUSTERED = 3000  # Ward's method is quadratic; further clips join the nearest group


def has_no_speakers(table: pd.DataFrame) -> bool:
    return bool((table["speaker"] == "").all())


def lacks_speakers(table: pd.DataFrame) -> bool:
    """Whether none is named, or the names are the clips' own: most have one clip."""
    sizes = table["speaker"][table["speaker"] != ""].value_counts()
    return bool(sizes.empty or (sizes == 1).mean() > 0.5)


def timbres(table: pd.DataFrame) -> np.ndarray:
    """(clips, width), each column standardised."""
    values = np.stack(list(table["timbre"])).astype(float)
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-6)


def estimate_voices(table: pd.DataFrame) -> np.ndarray:
    """(clips,) numbers from 0. Linked clips share one."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.cluster.vq import vq

    units = linked(table, also=["alias"])
    if units.max() < FEWEST_GROUPS:
        return units
    points = pd.DataFrame(timbres(table)).groupby(units).mean().to_numpy()
    # Tables are in the order of their digests, so even steps are a random sample.
    sample = np.arange(0, len(points), -(-len(points) // MOST_CLUSTERED))
    tree = linkage(points[sample], "ward")

    def cut(count: int) -> np.ndarray:
        own = fcluster(tree, count, "maxclust") - 1
        groups = vq(points, pd.DataFrame(points[sample]).groupby(own).mean().to_numpy())[0]
        groups[sample] = own
        return pd.factorize(groups[units])[0]

    def crowding(groups: np.ndarray) -> float:
        clips = pd.crosstab(table["label"].to_numpy(), groups)
        return max(MOST_OF_A_LABEL, ((clips.max(axis=1) - SLACK_CLIPS) / clips.sum(axis=1)).max())

    return min(map(cut, range(FEWEST_GROUPS, MOST_GROUPS + 1)), key=crowding)
