"""Adds a small model of each new method, head and target to tests/stored: `python tests/store_models.py`.

A model that is there is never made again, since it stands for those that users have.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from encoders import tiny_encoder_overrides, tiny_start_overrides
from support import QUICK, RATED, SIMPLE, annotated, outputs_of, train_on

import ser
from ser.cli.config import Catalogue, compose
from ser.data.demo import MANNERS, Demo, voice
from ser.evaluation.results import RESULTS_VERSION
from ser.features.encoder_files import Checkpoint
from ser.inference.modelfile import FORMAT_VERSION
from ser.support.files import cache_folder

STORED = Path(__file__).parent.resolve() / "stored"
NETWORKS = ("method.branches.modulation.stages.cnn", "method.branches.modulation.stages.learned.network")
SMALLER = {
    **{
        f"{cnn}.{key}": size
        for cnn in NETWORKS
        for key, size in {"filters": 3, "hidden": 8, "outputs": 6}.items()
    },
    "method.words.words": 2,
    "method.branches.cortex.feature.feature.bands": 2,
    "head.nearest_vote.voter.per_class": 50,
}
VOTED = "data.votes={anger:n_anger,happiness:n_happiness,neutral:n_neutral,sadness:n_sadness}"
TWO_LABELS = ["data.emotions=[happiness,sadness]"]


def has(config, key):
    for part in key.split("."):
        if not isinstance(config, dict) or part not in config:
            return False
        config = config[part]
    return True


def store(name, *overrides):
    target = STORED / f"v{FORMAT_VERSION}" / f"{name}.safetensors"
    if any(STORED.glob(f"v*/{target.name}")):
        return
    config = compose(overrides)
    config["head"] = {name: config["head"][name] for name in config["heads"]}
    smaller = [f"{key}={value}" for key, value in SMALLER.items() if has(config, key)]
    if has(config, "method.encoder"):
        smaller += tiny_encoder_overrides(STORED / "encoder")
        # With its digest given, the model keeps the relative path, which holds in any checkout.
        smaller += ["method.encoder=encoder", f"method.revision={Checkpoint.pin('encoder').revision}"]
    if has(config, "method.filter_learning_rate"):
        smaller += ["method.channels=9", "method.low=400", "method.epochs=8"]
    with tempfile.TemporaryDirectory() as folder:
        smaller += tiny_start_overrides(Path(folder) / "start") if has(config, "method.start") else []
        train(Path(folder), "protocol=holdout", *smaller, *overrides)
        target.parent.mkdir(exist_ok=True)
        shutil.copy(Path(folder) / "run" / "model.safetensors", target)
    expected = outputs_of(ser.load(target), STORED / "voices").round(5).tolist()
    target.with_suffix(".json").write_text(json.dumps(expected) + "\n")


def train(folder, *overrides):
    table = annotated(Demo(speakers=4, takes=2).clips().table[["path", "label", "speaker", "gender"]])
    train_on(table, folder / "run", *QUICK, "data.name=synthetic", *overrides).succeeded()


def store_run(name, *overrides):
    if not (run := Path(f"v{RESULTS_VERSION}") / name).exists():
        with tempfile.TemporaryDirectory() as folder:
            train(Path(folder), *overrides)
            run.mkdir()
            shutil.copy(Path(folder) / "run" / "results.json", run)
            predictions = (Path(folder) / "run" / "predictions.csv").read_text()
            (run / "predictions.csv").write_text(predictions.replace(f"{cache_folder()}/", ""))


if __name__ == "__main__":
    for label, manner in MANNERS.items():
        if not (path := STORED / "voices" / f"{label}.flac").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, voice(manner, 150, 0.8, np.random.default_rng(7)), 16_000)
    with contextlib.chdir(STORED):
        primaries = set()
        for method in Catalogue().files("method"):
            store(method, f"method={method}", *TWO_LABELS * (method == "pitch"))
            primaries.add(compose([f"method={method}"])["heads"][0])
        for head in Catalogue().files("head").keys() - primaries - {"fused", "ridge", "output"}:
            method = {"softmax": "stm", "bpn_vote": "mfcc", "bpn_by_gender": "mfcc_by_gender"}.get(
                head, "hybrid"
            )
            store(f"head_{head}", f"method={method}", f"heads=[{head}]")
        store("finetune_lora", "method=finetune", "method.lora=2")
        for method in ("hybrid", "best_fused", "finetune"):
            store(f"ratings_{method}", f"method={method}", RATED)
        store("votes_whisper", "method=whisper", VOTED)
        store_run("run", *SIMPLE, "heads=[linear]", VOTED)
        store_run("run_ratings", *SIMPLE[:-1], RATED, "breakdown=[gender]")
