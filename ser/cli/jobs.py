"""A composed configuration to the plain, typed objects of a job."""

import inspect
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ser.data.selection import Selection
from ser.data.table import Source
from ser.devices import choose_device
from ser.errors import UserError, unknown
from ser.experiment import Job
from ser.parts import Feature, Head, Stage
from ser.pipeline import Method, Trunk
from ser.settings import Positive, Seed, checked

SELECTION = set(inspect.signature(Selection.__init__).parameters) - {"self"}
# These say where clips are and what they are called. The run's id has the clips themselves.
WHEREABOUTS = {"_target_", "root", "path", "download", "columns", "speaker_pattern", "on_bad"}


def build(where: str, config: Any, expected: type = object) -> Any:
    """Like Hydra's `instantiate`, but resolved text stays text, and an error names its setting."""
    if isinstance(config, list):
        return [build(where, item) for item in config]
    if isinstance(config, dict):
        config = {key: build(f"{where}.{key}", item) for key, item in config.items()}
        if target := config.pop("_target_", None):
            try:
                make = pkgutil.resolve_name(target)
            except (ImportError, AttributeError, ValueError) as error:
                raise UserError(f"{where}: cannot import {target} ({error}).") from None
            try:
                config = make(**config)
            except UserError as error:
                raise UserError(f"{where}: {error}") from None
    if not isinstance(config, expected):
        raise UserError(f"{where} must be a {expected.__module__}.{expected.__name__}, named by _target_.")
    return config


def data_parts(data: Mapping[str, Any]) -> tuple[Source, Selection]:
    source = {key: value for key, value in data.items() if key not in SELECTION}
    selection = {key: value for key, value in data.items() if key in SELECTION}
    return build("data", source, Source), build(
        "data", {"_target_": "ser.data.selection.Selection", **selection}
    )


def _names(where: str, value: Any, valid: Mapping[str, Any], what: str) -> list[str]:
    names = checked(where, [value] if isinstance(value, str) else value, list[str])
    for name in names:
        if name not in valid:
            raise unknown(what, name, valid)
    return list(dict.fromkeys(names))


def build_method(config: Mapping[str, Any]) -> Method:
    method = config["method"]

    def stages(where: str, named: Any) -> list[Stage]:
        chain = checked(where, named or {}, dict[str, Any])
        return [build(f"{where}.{name}", stage, Stage) for name, stage in chain.items() if stage is not None]

    branches = {name: branch for name, branch in (method.get("branches") or {}).items() if branch is not None}
    if method.get("use") is not None:
        branches = {name: branches[name] for name in _names("method.use", method["use"], branches, "branch")}
    features, chains = {}, {}
    for name, branch in branches.items():
        features[name] = build(f"method.branches.{name}.feature", branch.get("feature"), Feature)
        chains[name] = stages(f"method.branches.{name}.stages", branch.get("stages"))
    names = _names("heads", config["heads"], config["head"], "head")
    heads = {name: build(f"head.{name}", config["head"][name], Head) for name in names}
    return Method(features, Trunk(chains, stages("method.stages", method.get("stages"))), heads)


def build_job(config: Mapping[str, Any], data_name: str, method_name: str, in_sweep: bool) -> Job:
    source, selection = data_parts(config["data"])
    method = build_method(config)
    trainer = dict(config["trainer"])
    device = choose_device(trainer.pop("accelerator"))
    for name in trainer.keys() - {"precision", "gradient_clip_val"}:
        raise unknown("trainer setting", name, ("accelerator", "precision", "gradient_clip_val"))
    checked("trainer.precision", trainer["precision"], Literal["32-true", "bf16-mixed"])
    checked("trainer.gradient_clip_val", trainer["gradient_clip_val"], Positive | None)
    settings = {
        "data": {key: value for key, value in config["data"].items() if key not in WHEREABOUTS},
        "protocol": config["protocol"],
        "method": {key: value for key, value in config["method"].items() if key != "heads"},
        # JSON sorts a mapping's keys for the id, and the order of these matters.
        "order": [list(method.features), [type(module).__name__ for module in method.trunk.modules()]],
        "heads": list(method.heads),
        "head": {name: config["head"][name] for name in method.heads},
        "trainer": trainer,
        "seed": config["seed"],
    }
    output_dir = config["output_dir"]
    return Job(
        data_name=data_name,
        source=source,
        selection=selection,
        protocol=build("protocol", config["protocol"]),
        method_name=method_name,
        method=method,
        seed=checked("seed", config["seed"], Seed),
        device=device,
        trainer=trainer,
        dashboard=build("logger", config["logger"]),
        settings=settings,
        output_dir=Path(str(output_dir or "runs")).expanduser(),
        output_is_parent=in_sweep or not output_dir,
        overwrite=checked("overwrite", config["overwrite"], bool),
    )
