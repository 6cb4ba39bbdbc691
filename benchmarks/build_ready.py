"""Rebuilds the models that come with ser, from CREMA-D and Berlin: `python benchmarks/build_ready.py [NAME]`.

CREMA-D needs its votes (see docs/data.md). On two cores `ready` takes over an hour, and on a GPU minutes.
"""

import sys
from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from stores import method_and_store, table_of
from torch import Tensor
from torch.nn.functional import one_hot

import ser
from ser.data.several import SOURCE, Several
from ser.data.store import FeatureStore
from ser.data.table import OTHER
from ser.evaluation.alerts import alerts
from ser.evaluation.calibration import fit_temperature
from ser.heads.discriminant import Discriminant
from ser.inference import modelfile
from ser.inference.ready import READY
from ser.parts import Classes
from ser.parts.description import digest
from ser.pipeline.fitting import fit_copies
from ser.pipeline.method import Method
from ser.pipeline.trunk import Pipeline
from ser.stages.algebra import ridge, row_products
from ser.support.files import write_whole

METHODS = {"ready": ["method=best"], "ready-small": ["method=whisper", "method.layers=[3,4,5,6,7,8]"]}
LABELS = ["anger", "disgust", "fear", "happiness", "neutral", "sadness"]
SHARES = {"berlin": 0.45, "cremad": 0.55}  # of the loss
CREMAD_CLIPS = 1_500  # more scored no better
UNHEARD = 0.1  # added to the share of listeners who heard a clip's label, so that every clip counts
CLARITY_POWER = 4
PENALTY = 1.5e-3  # of the features' total variance
TERMS = (
    "Learned from CREMA-D (Cao et al., 2014; Open Database License) and Berlin EmoDB (Burkhardt et al., "
    "2005; CC BY 4.0), which are acted. Commercial use is allowed, with credit to both."
)


def chosen(every: pd.DataFrame) -> pd.DataFrame:
    """In the order of their digests, so the first are a random sample."""
    table = every[every["label"].isin(LABELS)].drop_duplicates("content", keep=False)
    return table.groupby(SOURCE).head(CREMAD_CLIPS).reset_index(drop=True)


def clarity(table: pd.DataFrame) -> np.ndarray:
    """Many CREMA-D clips sound neutral to listeners, and would teach that slight signs are an emotion."""
    if any(OTHER + label not in table for label in LABELS):
        sys.exit("CREMA-D's tabulatedVotes.csv is missing.")
    heard = [float(row[OTHER + row["label"]] or 1) for _, row in table.iterrows()]
    return (np.array(heard) + UNHEARD) ** CLARITY_POWER


@torch.no_grad()
def fitted(method: Method, store: FeatureStore, shares: Mapping[str, float]) -> Pipeline:
    """A discriminant on weighted clips. Each corpus is centred, and in it each label counts the same."""
    table = store.table
    equally_many = table[table[SOURCE].isin(shares)].groupby(SOURCE).head(table[SOURCE].value_counts().min())
    trunk, _ = fit_copies(method.trunk, {}, *store.training(equally_many.index.to_numpy()))
    designs, targets, centre = [], [], torch.zeros((), device=store.device)
    for source, share in shares.items():
        positions = np.flatnonzero(table[SOURCE] == source)
        features, rows = store.training(positions)
        values = trunk.encode(features)["vector"].whole()
        weights = values.new_tensor(clarity(table.iloc[positions])).repeat(len(store.versions))
        weights /= len(LABELS) * rows.labels.bincount(weights)[rows.labels]
        mean, roots = weights @ values, (share * weights).sqrt()[:, None]
        designs.append(roots * (values - mean))
        targets.append(roots * (one_hot(rows.labels) - 1 / len(LABELS)))
        centre = centre + share * mean
    products = row_products(design := torch.cat(designs))
    weight = design.T @ ridge(products, PENALTY * products.trace(), torch.cat(targets))
    # Least squares alone would mask a label that lies between others, as neutral does (Hastie et al., 1994).
    means = len(LABELS) * torch.cat(targets).T @ (design @ weight)
    mixing = torch.linalg.inv(torch.eye(len(LABELS)).to(means) - means)
    mixing /= mixing.diagonal().mean()  # so that one temperature suits the fits on one corpus and on both
    (head := Discriminant()).keep(
        centre=centre, weight=weight @ mixing, bias=-(means @ mixing).diagonal() / 2
    )
    return Pipeline(method.features, trunk, head, LABELS).eval()


@torch.no_grad()
def calibration(method: Method, store: FeatureStore) -> dict[str, object]:
    """From training on each corpus and testing on the other. The two count the same."""
    table, scores = store.table, torch.empty(len(store.table), len(LABELS), dtype=torch.float64)
    for source in SHARES:
        pipeline, others = fitted(method, store, {source: 1.0}), np.flatnonzero(table[SOURCE] != source)
        scores[others] = pipeline.classify(store.testing(others)).cpu()
    labels: Tensor = torch.tensor(table["label"].map(LABELS.index).to_numpy(int))
    sizes = table.groupby(SOURCE)[SOURCE].transform("size").to_numpy()
    weights = np.round(sizes.max() / sizes).astype(int)
    even = torch.arange(len(table)).repeat_interleave(torch.from_numpy(weights))
    temperature = fit_temperature(scores[even], labels[even])
    return {
        "protocol": {
            "description": "trained on one of its two corpora and tested on the other; each counts half"
        },
        "scores": {
            "uar": Classes(labels[even], tuple(LABELS)).merit(scores[even]),
            "accuracy": (scores.argmax(dim=1) == labels)[even].double().mean().item(),
        },
        "temperature": temperature,
        "alerts": alerts((scores / temperature).softmax(dim=1).numpy(), labels.numpy(), LABELS, weights),
    }


def build(name: str, every: pd.DataFrame) -> None:
    method, store = method_and_store(METHODS[name], table := chosen(every))
    pipeline, lender = fitted(method, store, SHARES), next(iter(READY))
    info = {
        "target": "classes",
        "labels": LABELS,
        "method": name,
        "head": "discriminant",
        "data": {
            "name": "CREMA-D and Berlin",
            "synthetic": False,
            "clips": len(table),
            "speakers": table["speaker"].nunique(),
            "seconds": round(float(table["seconds"].sum()), 1),
            "labels": {label: int((table["label"] == label).sum()) for label in LABELS},
        },
        **calibration(method, store),
        "needs_speech": True,
        "wide_band": False,
        "telephone_band": False,
        "ready": True,
        "corpora": list(SHARES),
        "terms": TERMS,
        "run": digest(pipeline.head.weight.tolist())[:10],
        "versions": {"ser": ser.__version__},
    } | ({} if name == lender else {"fingerprints_in": lender})
    # All clips of both corpora count as known, since the others have the same speakers and sentences.
    prints = list(every["fingerprint"]) if name == lender else []
    write_whole(
        READY[name],
        modelfile.to_bytes(pipeline, info, modelfile.TrainingClips(set(every["content"]), prints)),
    )
    print(f"{READY[name]}: {info['scores']}, temperature {info['temperature']:.3f}")


if __name__ == "__main__":
    if set(sys.argv[1:]) - READY.keys():
        sys.exit(__doc__)
    clips = table_of(Several(list(SHARES)))
    for model in sys.argv[1:] or READY:
        build(model, clips)
