"""Gamma-ECOC on one core, beside scikit-learn's output codes over naive Bayes.

python benchmarks/gamma.py
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from harness import cpu_seconds, processor, use_one_core
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_limits
from torch import Tensor

from ser.heads.ecoc import dense_code
from ser.heads.gamma import GammaECOC
from ser.parts import Classes, TrainingRows

FEATURES, CLASSES, QUERIES = 52, 7, 100_000
PATTERNS = (1_000, 10_000, 100_000)
SINGLE_QUERIES = 200
SEPARATION = 0.45  # of the classes' centres, in deviations: they overlap, so that accuracy tells something


def sample(count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Patterns (count, features) and labels (count,) from Gaussian classes, which suit naive Bayes."""
    centres = SEPARATION * torch.randn(CLASSES, FEATURES, generator=torch.Generator().manual_seed(0))
    labels = torch.arange(count) % CLASSES
    noise = torch.randn(count, FEATURES, generator=torch.Generator().manual_seed(seed))
    return centres[labels] + noise, labels


def fit_gamma(patterns: Tensor, labels: Tensor) -> GammaECOC:
    dense_code.cache_clear()  # so that every fit pays for its code, as the peer's does
    head = GammaECOC()
    head.fit(patterns, TrainingRows(Classes(labels, tuple(map(str, range(CLASSES))))))
    return head


def classify(head: GammaECOC, queries: Tensor) -> Tensor:
    return head(queries).argmax(dim=1)


def seconds_alone(predict: Callable[[Any], object], queries: Tensor | np.ndarray) -> float:
    """The CPU time of a call with a single query."""
    singles = [queries[row : row + 1] for row in range(SINGLE_QUERIES)]
    return cpu_seconds(lambda: list(map(predict, singles))) / SINGLE_QUERIES


def compare(queries: Tensor, truth: Tensor) -> None:
    patterns, labels = sample(PATTERNS[-1], seed=1)
    head = fit_gamma(patterns, labels)
    columns = head.code.shape[1]
    # Its code has int(classes · code_size) columns.
    peer = OutputCodeClassifier(GaussianNB(), code_size=(columns + 0.5) / CLASSES, random_state=0)
    contenders = {
        "ser": (partial(fit_gamma, patterns, labels), partial(classify, head), queries),
        "scikit-learn": (partial(peer.fit, patterns.numpy(), labels.numpy()), peer.predict, queries.numpy()),
    }

    print(f"{len(patterns):,} patterns, {len(queries):,} queries, {columns} columns")
    print(f"{'':<14}{'fit, ms':>10}{'predict, ms':>14}{'one query, ms':>16}{'accuracy, %':>14}")
    times = []
    for name, (fit, predict, asked) in contenders.items():
        seconds = cpu_seconds(fit), cpu_seconds(partial(predict, asked)), seconds_alone(predict, asked)
        times.append(1000 * np.array(seconds))
        accuracy = 100 * (np.asarray(predict(asked)) == truth.numpy()).mean()
        print("{:<14}{:10.1f}{:14.1f}{:16.2f}{:14.1f}".format(name, *times[-1], accuracy))
    assert peer.code_book_.shape == head.code.shape
    print("{:<14}{:10.0f}{:14.0f}{:16.0f}".format("times as fast", *times[1] / times[0]))


def scale(queries: Tensor) -> None:
    print(f"\nMicroseconds a query\n{'patterns':>10}{'in a batch':>14}{'alone':>10}")
    for count in PATTERNS:
        head = fit_gamma(*sample(count, seed=1))
        batched = cpu_seconds(partial(classify, head, queries)) / len(queries)
        alone = seconds_alone(partial(classify, head), queries)
        print(f"{count:10,}{1e6 * batched:14.2f}{1e6 * alone:10.0f}")


def main() -> None:
    use_one_core()
    print(f"{processor()}, one core; {FEATURES} features, {CLASSES} classes")
    queries, truth = sample(QUERIES, seed=2)
    with threadpool_limits(1):  # numpy has already started its own
        compare(queries, truth)
        scale(queries)


if __name__ == "__main__":
    main()
