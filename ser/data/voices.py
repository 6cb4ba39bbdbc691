"""Groups of similar voices, which stand in for speakers where nobody says who speaks."""

import numpy as np
import pandas as pd

from ser.data.links import linked

FEWEST_GROUPS, MOST_GROUPS = 5, 100
NEIGHBOURS, MOST_PARTED = 3, 0.12  # share of the clips' nearest ones that may lie in other groups
PLAIN_PARTED, PLAIN_GAP = 0.02, 1.2  # groups that stand so clearly apart are voices, and stay whole
LEAST_MIXED = 0.25  # share of them that have another label, where voices span the labels
MOST_OF_A_LABEL, LABEL_REMOVED = 0.5, 0.5
INNER_GROUPS = 24  # so that each inner fold can have all labels, without which its offsets would mislead
MOST_CLUSTERED = 3000  # Ward's method is quadratic; further clips join the nearest group


def has_no_speakers(table: pd.DataFrame) -> bool:
    return bool((table["speaker"] == "").all())


def lacks_speakers(table: pd.DataFrame) -> bool:
    """Whether none is named, or the names are the clips' own: most have one clip."""
    sizes = table["speaker"][table["speaker"] != ""].value_counts()
    return bool(sizes.empty or (sizes == 1).mean() > 0.5)


def may_need_voices(table: pd.DataFrame) -> bool:
    """Whether all clips, or a training fold of them, may be without speakers."""
    return lacks_speakers(table) or bool((table["speaker"] == "").any())


def timbres(table: pd.DataFrame) -> np.ndarray:
    """(clips, width), each column standardised."""
    values = np.stack(list(table["timbre"])).astype(float)
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-6)


def estimate_voices(table: pd.DataFrame, fewest: int = FEWEST_GROUPS) -> np.ndarray:
    """(clips,) numbers from 0. Linked clips share one."""
    units = linked(table, also=["alias"])
    if units.max() < fewest:
        return units
    points = pd.DataFrame(timbres(table)).groupby(units).mean().to_numpy()
    labels = pd.factorize(table["label"].groupby(units).first())[0]
    # Tables are in the order of their digests, so even steps are a random sample.
    sample = np.arange(0, len(points), -(-len(points) // MOST_CLUSTERED))
    groups = _clusters(points, sample, fewest)
    is_mixed = (
        labels[sample][nearest(points[sample], NEIGHBOURS)] != labels[sample, None]
    ).mean() > LEAST_MIXED
    if is_mixed and pd.crosstab(labels, groups, normalize="index").to_numpy().max() > MOST_OF_A_LABEL:
        # The groups follow the emotions, and would leave a fold too little of one to learn from.
        means = pd.DataFrame(points).groupby(labels).transform("mean").to_numpy()
        groups = _clusters(points - LABEL_REMOVED * means, sample, fewest)
    return pd.factorize(groups[units])[0]


def _clusters(points: np.ndarray, sample: np.ndarray, fewest: int) -> np.ndarray:
    """(points,) numbers. A divided voice leaks, so only as many as keep most neighbours together."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.cluster.vq import vq

    tree, near = linkage(points[sample], "ward"), nearest(points[sample], NEIGHBOURS)
    own = fcluster(tree, fewest, "maxclust") - 1
    for count in range(fewest + 1, MOST_GROUPS + 1):
        finer = fcluster(tree, count, "maxclust") - 1
        heights = tree[1 - count :, 2]  # from the merge that this step would undo
        is_plain = (own[near] != own[:, None]).mean() < PLAIN_PARTED and heights[1] > PLAIN_GAP * heights[0]
        if is_plain or (finer[near] != finer[:, None]).mean() > MOST_PARTED:
            break
        own = finer
    groups = vq(points, pd.DataFrame(points[sample]).groupby(own).mean().to_numpy())[0]
    groups[sample] = own
    return groups


def nearest(points: np.ndarray, count: int) -> np.ndarray:
    """(points, width) -> (points, count): the nearest others."""
    distances = np.square(points).sum(axis=1) - 2 * points @ points.T
    np.fill_diagonal(distances, np.inf)
    return distances.argpartition(count - 1, axis=1)[:, :count]
