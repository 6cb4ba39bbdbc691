"""`adapt` beside `best`, from few labels to all: `python benchmarks/adapt.py` writes the curve's table."""

from collections import defaultdict
from statistics import mean

import numpy as np
import torch
from ready import UNSEEN
from records import NAMES
from stores import method_and_store, table_of
from tables import fill, markdown

from ser.data.corpora import CORPORA
from ser.data.protocols import BySpeaker
from ser.pipeline.fitting import widen

COUNTS, DRAWS = (2, 5, 10, 20, None), 3  # clips a label, drawn from each fold's training speakers
METHODS = ("best", "adapt")


@torch.no_grad()
def curve(corpus: str, name: str) -> dict[int | None, float]:
    """UAR over all of the corpus's labels, with the folds pooled and the draws averaged."""
    method, store = method_and_store([f"method={name}"], table := table_of(CORPORA[corpus]()))
    folds, found = BySpeaker().split(table).folds, defaultdict(list)
    tested = store.target.take(torch.from_numpy(np.concatenate([fold.test for fold in folds])))
    for count in COUNTS:
        for draw in range(DRAWS if count else 1):
            scores = []
            for number, fold in enumerate(folds):
                pool = table.iloc[fold.train].sample(frac=1, random_state=100 * draw + number)
                features, rows = store.training(np.sort(pool.groupby("label").head(count or len(pool)).index))
                pipeline = method.fit(features, rows, [method.primary])[method.primary]
                scores.append(widen(pipeline.classify(store.testing(fold.test)), rows.classes, tested.names))
            found[count].append(100 * tested.merit(torch.cat(scores)))
    return {count: mean(each) for count, each in found.items()}


if __name__ == "__main__":
    curves = {corpus: [curve(corpus, name) for name in METHODS] for corpus in UNSEEN}
    rows = []
    for count in COUNTS:
        pairs = [[each[count] for each in pair] for pair in curves.values()]
        pairs.append(list(np.mean(pairs, axis=0)))
        cells = (f"{alone:.1f} → {adapted:.1f}" for alone, adapted in pairs)
        rows.append([count or "all", *cells, f"{pairs[-1][1] - pairs[-1][0]:+.1f}"])
    fill(
        "ready.md",
        "curve",
        markdown(["clips a label", *(NAMES[each] for each in UNSEEN), "mean", "gain"], rows),
    )
