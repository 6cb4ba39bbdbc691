"""A composed configuration to the plain, typed objects of a job."""

import os
from pathlib import Path
from typing import Any, Literal

from omegaconf import DictConfig

from ser.augmentation import Distortion
from ser.cli.building import build, data_parts, names_from
from ser.cli.config import plain, robustness
from ser.cli.methods import build_tuned
from ser.data.protocols import Protocol
from ser.errors import UserError, unknown
from ser.experiment.job import Job
from ser.pipeline.method import Method, TunedMethod
from ser.support.devices import choose_device
from ser.support.files import user_path
from ser.support.ranks import Ranks
from ser.support.settings import NonNegative, Positive, Seed, checked

# These say where clips are and what they are called. The run's id has the clips and folds themselves.
WHEREABOUTS = {"name", "root", "path", "download", "columns", "pattern", "speaker_pattern", "on_bad"}
TRAINER = {"precision": Literal["32-true", "bf16-mixed"], "gradient_clip_val": Positive | None}


def build_job(composed: DictConfig, method_name: str, sweep: str | None) -> Job:
    """`sweep` is the name of the sweep that the job belongs to."""
    config = plain(composed)
    source, selection = data_parts(config["data"])
    method = build_tuned(composed)
    tested_with = checked("test_distortion", config["test_distortion"], str | None)
    tested_under = names_from("robustness", robustness(config), config["distortion"], "distortion")
    wanted = [*method.augment, *tested_under, *([tested_with] if tested_with else [])]
    names = names_from("test_distortion", wanted, config["distortion"], "distortion")
    trainer = dict(config["trainer"])
    accelerator, checkpoint_seconds = trainer.pop("accelerator"), trainer.pop("checkpoint_seconds")
    ranks = Ranks.from_environment(trainer.pop("devices"), trainer.pop("num_nodes"))
    if ranks.count > 1:
        _check_distributed(method)
    for name, value in trainer.items():
        if name not in TRAINER:
            raise unknown("trainer setting", name, {*config["trainer"], *TRAINER} - {name})
        checked(f"trainer.{name}", value, TRAINER[name])
    data_name, output_dir = str(config["data"].get("name") or "data"), config["output_dir"]
    if Path(data_name).name != data_name:
        raise UserError("data.name is part of the run's folder name, so it cannot hold a slash.")
    return Job(
        data_name=data_name,
        source_name=_source_name(config["data"]),
        source=source,
        selection=selection,
        protocol=build("protocol", config["protocol"], Protocol),
        method_name=method_name,
        method=method,
        distortions={
            name: build(f"distortion.{name}", config["distortion"][name], Distortion) for name in names
        },
        test_distortion=tested_with,
        robustness=tested_under,
        seed=checked("seed", config["seed"], Seed),
        device=choose_device(accelerator, ranks.local if ranks.count > 1 else None),
        ranks=ranks,
        trainer=trainer,
        checkpoint_seconds=checked("trainer.checkpoint_seconds", checkpoint_seconds, NonNegative),
        dashboard=build("logger", config["logger"] | {"group": config["logger"].get("group") or sweep}),
        settings=_settings(config, method, names, trainer, ranks) | {"robustness": tested_under},
        output_dir=user_path(str(output_dir or "runs")),
        output_is_parent=sweep is not None or not output_dir,
        overwrite=checked("overwrite", config["overwrite"], bool),
        requeued=os.environ.get("SLURM_RESTART_COUNT", "0") != "0",
    )


def _source_name(data: dict[str, Any]) -> str | None:
    place = {"folder": "root", "manifest": "path"}.get(data.get("name", ""))
    return user_path(data[place]).resolve().name if place and data.get(place) else None


def _check_distributed(method: Method) -> None:
    if not any(feature.gives == "waves" for feature in method.features.values()):
        raise UserError(
            "Several devices share only a training on waveforms, such as method=stm_learned. "
            "To use them for other methods, run a sweep with launcher=local or launcher=slurm."
        )
    if isinstance(method, TunedMethod):
        raise UserError("tune needs a single device: on GPUs, the ranks could choose different settings.")


def _settings(
    config: dict[str, Any], method: Method, distortions: list[str], trainer: dict[str, Any], ranks: Ranks
) -> dict[str, Any]:
    """Those that affect the results."""

    def without(section: str, keys: set[str]) -> dict[str, Any]:
        return {key: value for key, value in config[section].items() if key not in keys}

    return {
        "data": without("data", {"_target_", *WHEREABOUTS}),
        "protocol": without("protocol", WHEREABOUTS),
        "method": without("method", {"heads", "augment", "tune"}),
        # The id sorts a mapping's keys, and the order of these matters.
        "order": [list(method.features), [type(module).__name__ for module in method.trunk.modules()]],
        "heads": list(method.heads),
        "head": {name: config["head"][name] for name in method.heads},
        "augment": list(method.augment),
        "default_augment": sorted(config["method"].get("augment") or []),
        "distortion": {name: config["distortion"][name] for name in distortions},
        **{key: config[key] for key in ("test_distortion", "tune", "inner_folds", "seed")},
        # Each rank normalises its own share of a batch, so their number affects the results.
        "trainer": trainer | ({"ranks": ranks.count} if ranks.count > 1 else {}),
    }
