"""A feature's first call compiles or loads its kernels, which can go on while the clips are read."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from ser import SAMPLE_RATE
from ser.data.cache import FeatureCache
from ser.data.extraction import CPU
from ser.experiment.job import Job
from ser.parts import Feature
from ser.support.files import cache_folder


@contextmanager
def warming(job: Job) -> Iterator[None]:
    """A thread runs our features that have never been cached. An error in the block does not wait for it."""
    is_ours = job.device == CPU and not job.method.may_import_transformers
    features = [each for each in job.method.features.values() if is_ours and _is_new(each)]
    (thread := threading.Thread(target=_run_once, args=[features], daemon=True)).start()
    yield
    thread.join()


def _is_new(feature: Feature) -> bool:
    folder = FeatureCache(cache_folder(), feature.eval(), CPU).folder
    return feature.gives != "waves" and not (folder and folder.exists())


def _run_once(features: list[Feature]) -> None:
    noise = torch.randn(1, SAMPLE_RATE // 2, generator=torch.Generator().manual_seed(0))
    with torch.no_grad(), suppress(Exception):  # a fault shows again, with its clip
        for feature in features:
            feature(noise)
