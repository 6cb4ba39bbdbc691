"""A run's model file: what it says of its training, and the proof that it loads."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd
import safetensors.torch
import torch

from ser.audio.activity import find_speech
from ser.audio.listening import BANDS, band_of
from ser.audio.recording import Recording
from ser.data.extraction import read_wave
from ser.data.table import recordings
from ser.errors import UserError, in_one_line
from ser.experiment.job import Job
from ser.experiment.provenance import describe_data
from ser.inference import modelfile
from ser.parts.description import describe, import_path
from ser.pipeline.fitting import InUnits
from ser.pipeline.trunk import Pipeline
from ser.support.threads import side_by_side

SAMPLE, LEAST_OF_A_LABEL = 48, 10  # clips that are listened to
RARE_BAND = 0.05  # share of the training clips and copies under which a band is not learned
SPEECH_OF_ALL, SPEECH_OF_A_LABEL = 0.85, 0.6  # shares under which the detector would refuse the model's own
SCORES = ("uar", "accuracy", "uar_fold_mean", "ccc", "ccc_fold_mean", "ratings", "votes")


class Unloadable(UserError):
    """Why a model would not give its scores once loaded."""


def model_bytes(
    job: Job,
    results: dict[str, Any],
    pipeline: Pipeline,
    trained_on: pd.DataFrame,
    tuned_on: pd.DataFrame,
    augment: Sequence[str],
    temperature: float,
) -> bytes:
    """`augment` names the distortions whose copies of `trained_on` the pipeline learned from too."""
    scores = results["heads"][results["primary"]]
    data = describe_data(job, trained_on)
    if (name := job.protocol.training_data(job.data_name)) != job.data_name:
        data = {key: value for key, value in data.items() if key != "source"} | {"name": name}
    info = {
        "target": results["target"],
        "labels": pipeline.labels,
        "method": job.method_name,
        "head": results["primary"],
        "data": data,
        "protocol": results["protocol"],
        "scores": {key: scores[key] for key in SCORES if key in scores},
        "temperature": temperature,
        "alerts": {name: own for name, own in results.get("alerts", {}).items() if name in pipeline.labels},
        **_kind_of_sound(job, trained_on, augment),
        "run": results["id"],
        "versions": results["versions"],
    }
    distinct = pd.concat([trained_on, tuned_on]).drop_duplicates("content")
    clips = modelfile.TrainingClips(set(distinct["content"]), list(distinct["fingerprint"]))
    for start in job.starts:
        clips.contents.update(start.clips.contents)
        clips.fingerprints.extend(start.clips.fingerprints)
        info |= {key: start.info[key] for key in ("corpora", "terms") if key in start.info}
    content = modelfile.to_bytes(pipeline, info, clips)
    _try_loading(pipeline, content, read_wave(recordings(distinct[:1])[0], distinct["content"].iloc[0]), job)
    return content


def _kind_of_sound(job: Job, trained_on: pd.DataFrame, augment: Sequence[str]) -> dict[str, bool]:
    """Whether the training clips were speech, and whether they and their copies had one band alone."""
    # Sorted by digest, the first clips are a random sample.
    each = max(LEAST_OF_A_LABEL, SAMPLE // trained_on["label"].nunique())
    sample = trained_on.groupby("label").head(each)

    def listen(clip: tuple[Recording, str]) -> tuple[bool, list[str]]:
        wave = read_wave(*clip)
        copies = [job.distortions[name].of_clip(wave, clip[1]) for name in augment]
        return find_speech(wave.numpy()).found, [band_of(version.numpy()) for version in (wave, *copies)]

    found, heard = zip(
        *side_by_side(listen, zip(recordings(sample), sample["content"], strict=True)), strict=True
    )
    speech, bands = pd.Series(found, sample["label"]), Counter(band for own in heard for band in own)
    by_label = speech.groupby(level=0).mean()
    is_speech = by_label.mean() >= SPEECH_OF_ALL and by_label.min() >= SPEECH_OF_A_LABEL
    alone = {band: bands[band] > (1 - RARE_BAND) * bands.total() for band in BANDS}
    return {"needs_speech": bool(is_speech) and not job.source.synthetic, **alone}


@torch.no_grad()
def _try_loading(pipeline: Pipeline, content: bytes, wave: torch.Tensor, job: Job) -> None:
    def scores_of(model: Pipeline) -> torch.Tensor:
        torch.manual_seed(job.seed)
        scores = model.to(job.device)(wave[None].to(job.device), torch.tensor([len(wave)], device=job.device))
        return scores / model.head.deviation if isinstance(model.head, InUnits) else scores.softmax(dim=1)

    expected, classes = scores_of(pipeline), {import_path(type(module)) for module in pipeline.modules()}
    try:
        loaded = modelfile.restore(describe(pipeline), safetensors.torch.load(content), classes)
        agree = torch.allclose(scores_of(loaded), expected, atol=1e-3)
        fault = None if agree else "it gives other scores"
    except Exception as error:  # a user's class may raise anything
        fault = in_one_line(error, 300)
    if fault:
        raise Unloadable(
            f"The model is not saved, since it fails once loaded ({fault}). A part must store all that `fit` "
            "learns with `self.keep(name=tensor)`, and make its layers in `build()` from those tensors. "
            "Call `self.build()` in `fit`; loading calls it too."
        )
