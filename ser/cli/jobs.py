"""A composed configuration to the plain, typed objects of a job."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from omegaconf import DictConfig

from ser.augmentation import Distortion
from ser.cli.building import build, data_parts, names_from
from ser.cli.config import plain, robustness
from ser.cli.methods import build_tuned
from ser.data.protocols import Protocol
from ser.errors import UserError, unknown
from ser.experiment.job import Job
from ser.experiment.starts import starts_of
from ser.parts import TrainerSettings
from ser.pipeline.method import Method, TunedMethod
from ser.support.devices import choose_device
from ser.support.files import user_path
from ser.support.ranks import Ranks
from ser.support.settings import Count, NonNegative, Positive, Seed, checked

# These say where clips are and what they are called. The run's id has the clips and folds themselves.
WHEREABOUTS = {"name", "root", "path", "download", "columns", "pattern", "speaker_pattern", "on_bad"}
WHEREABOUTS |= {"lists", "sources"}
# At these values they are left out, so that a run is ranked with those of releases that lacked them.
LATER = {"ratings": None, "votes": None, "soft_labels": True}
TRAINER = {
    "precision": Literal["32-true", "bf16-mixed"],
    "gradient_clip_val": Positive | None,
    "accumulate_grad_batches": Count,
    "workers": Annotated[int, msgspec.Meta(ge=0, le=256)] | None,
    "checkpoint_seconds": NonNegative,
}


def build_job(composed: DictConfig, method_name: str, sweep: str | None) -> Job:
    """`sweep` is the name of the sweep that the job belongs to."""
    config = plain(composed)
    source, subset = data_parts(config["data"])
    method = build_tuned(composed)
    tested_with = checked("test_distortion", config["test_distortion"], str | None)
    tested_under = names_from("robustness", robustness(config), config["distortion"], "distortion")
    wanted = [*method.augment, *tested_under, *([tested_with] if tested_with else [])]
    names = names_from("test_distortion", wanted, config["distortion"], "distortion")
    breakdown = checked("breakdown", config["breakdown"] or [], list[str])
    ranks = Ranks.from_environment(config["trainer"]["devices"], config["trainer"]["num_nodes"])
    if ranks.count > 1:
        _check_distributed(method)
    data_name, output_dir = str(config["data"].get("name") or "data"), config["output_dir"]
    if Path(data_name).name != data_name:
        raise UserError("data.name is part of the run's folder name, so it cannot hold a slash.")
    return Job(
        data_name=data_name,
        source_name=_source_name(config["data"]),
        source=source,
        subset=subset,
        protocol=build("protocol", config["protocol"], Protocol),
        method_name=method_name,
        method=method,
        starts=starts_of(method),
        distortions={
            name: build(f"distortion.{name}", config["distortion"][name], Distortion) for name in names
        },
        test_distortion=tested_with,
        robustness=tested_under,
        breakdown=breakdown,
        seed=checked("seed", config["seed"], Seed),
        device=choose_device(config["trainer"]["accelerator"], ranks.local if ranks.count > 1 else None),
        ranks=ranks,
        trainer=_trainer(config["trainer"], method),
        dashboard=build("logger", config["logger"] | {"group": config["logger"].get("group") or sweep}),
        settings=_settings(config, method, names, ranks)
        | {"robustness": tested_under, "breakdown": breakdown},
        output_dir=user_path(str(output_dir or "runs")),
        output_is_parent=sweep is not None or not output_dir,
        overwrite=checked("overwrite", config["overwrite"], bool),
        requeued=os.environ.get("SLURM_RESTART_COUNT", "0") != "0",
    )


def _trainer(config: dict[str, Any], method: Method) -> TrainerSettings:
    if strange := config.keys() - {*TRAINER, "callbacks", "accelerator", "devices", "num_nodes"}:
        raise unknown("trainer setting", min(strange), {*config, *TRAINER} - strange)
    given = {
        name: checked(f"trainer.{name}", config[name], kind)
        for name, kind in TRAINER.items()
        if name in config
    }
    named = checked("trainer.callbacks", config.get("callbacks") or {}, dict[str, Any])
    if wanted := {name: each for name, each in named.items() if each is not None}:
        from pytorch_lightning import Callback

        given["callbacks"] = [
            build(f"trainer.callbacks.{name}", each, Callback) for name, each in wanted.items()
        ]
    settings = TrainerSettings(**given)
    if (
        method.is_built_in
        and not method.has_network
        and (settings.callbacks or settings.accumulate_grad_batches > 1)
    ):
        raise UserError(
            "This method trains no network, so it takes no trainer.callbacks or accumulate_grad_batches."
        )
    if settings.workers is not None and method.is_built_in and not _reads_waves(method):
        raise UserError("trainer.workers would do nothing: only a training on waveforms has workers.")
    return settings


def _reads_waves(method: Method) -> bool:
    return any(feature.gives == "waves" for feature in method.features.values())


def _source_name(data: dict[str, Any]) -> str | None:
    if data.get("name") == "several":
        return (
            " + ".join(sorted(Path(each).name for each in data["sources"] if isinstance(each, str))) or None
        )
    place = {"folder": "root", "manifest": "path"}.get(data.get("name", ""))
    return user_path(data[place]).resolve().name if place and data.get(place) else None


def _check_distributed(method: Method) -> None:
    if not _reads_waves(method):
        raise UserError(
            "Several devices share only a training on waveforms, such as method=finetune. "
            "To use them for other methods, run a sweep with launcher=local or launcher=slurm."
        )
    if isinstance(method, TunedMethod):
        raise UserError("tune needs a single device: on GPUs, the ranks could choose different settings.")


def _settings(config: dict[str, Any], method: Method, distortions: list[str], ranks: Ranks) -> dict[str, Any]:
    """Those that affect the results."""

    def without(section: str, keys: set[str]) -> dict[str, Any]:
        return {key: value for key, value in config[section].items() if key not in keys}

    unused = {key for key, default in LATER.items() if config["data"].get(key, default) == default}
    trainer = {key: config["trainer"].get(key) for key in ("precision", "gradient_clip_val")}
    for key, default in {"accumulate_grad_batches": 1, "callbacks": {}}.items():
        if (value := config["trainer"].get(key) or default) != default:
            trainer[key] = value
    return {
        "data": without("data", {"_target_", *WHEREABOUTS, *unused}),
        "protocol": without(
            "protocol", WHEREABOUTS | (set() if config["protocol"].get("label_map") else {"label_map"})
        ),
        "method": without("method", {"heads", "rating_heads", "standardise", "augment", "tune"}),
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
