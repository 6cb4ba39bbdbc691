"""Hydra's configuration: where it lies, the parts of it that are generated, and its errors in short."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ser.cli.overrides import literal
from ser.errors import UserError, unknown

_INSTALLED, _CHECKOUT = (folder / "conf" for folder in Path(__file__).parents[1:3])
CONF = _INSTALLED if _INSTALLED.is_dir() else _CHECKOUT
GROUPS = ("data", "method", "protocol", "trainer", "logger", "launcher", "experiment")
LISTED = {"head": "heads", "distortion": "augment"}  # groups that a run takes several of, by this setting


class Catalogue:
    """The options of each group, in our folder and a user's own."""

    def __init__(self, own: Path | None = None) -> None:
        self.folders = [CONF, *([own] if own else [])]
        self.pairs = {f"{d}_{m}": (d, m) for d in self.files("data") for m in self.files("method")}

    def files(self, group: str) -> dict[str, Path]:
        return {
            path.relative_to(folder / group).with_suffix("").as_posix(): path
            for folder in self.folders
            for path in sorted((folder / group).rglob("*.yaml"))
        }

    def register(self, arguments: Sequence[str]) -> None:
        """Store the experiments `<data>_<method>`, and all heads' and distortions' settings."""
        store = ConfigStore.instance()
        for name in self._reachable_pairs(" ".join(arguments)):
            data, method = self.pairs[name]
            defaults = [{"override /data": data}, {"override /method": method}]
            store.store(name, {"defaults": defaults}, group="experiment", package="_global_")
        listed = [{f"{group}@{group}.{name}": name} for group in LISTED for name in self.files(group)]
        store.store("listed", {"defaults": listed})
        OmegaConf.register_new_resolver("workers", _workers, replace=True)
        OmegaConf.register_new_resolver("slurm", _slurm, replace=True)

    def _reachable_pairs(self, command: str) -> list[str]:
        """Hydra copies its whole store for each composition, so it gets only the pairs that may be used."""
        # A user's own files, Hydra's options and settings, and functions such as glob(*) may name any.
        any_pair = len(self.folders) > 1 or re.search(r"(^| )-|hydra|\(", command)
        return [name for name in self.pairs if any_pair or name in command]

    def check(self, overrides: Sequence[str], sweep: bool) -> None:
        """Refuse unknown names, and the forms of which Hydra would silently run only a part."""
        for override in overrides:
            group, _, value = override.lstrip("+").partition("=")
            if override.startswith("~") and group[1:] in GROUPS:
                raise UserError(f"A run needs a {group[1:]}. Choose one with {group[1:]}=<name>.")
            if "=" not in override and (override.endswith(("/", ".csv", ".tsv")) or Path(override).is_dir()):
                setting = "manifest data.path" if override.endswith("sv") else "folder data.root"
                raise UserError(f"To train on that, write: data={setting}={override}")
            if group in LISTED:
                raise UserError(f"These are chosen as a list: '{LISTED[group]}=[{value}]'.")
            if group in GROUPS and "(" not in value:  # a function such as glob(*) is Hydra's to read
                self._check_choice(group, value, sweep)

    def _check_choice(self, group: str, value: str, sweep: bool) -> None:
        names = [name.strip(" '\"").removesuffix(".yaml") for name in value.strip("[]").split(",")]
        several, files = len(names) > 1, self.files(group)
        if value.startswith("[") or (several and not sweep):
            raise UserError(f"A run has one {group}. To run each of them: -m {group}={','.join(names)}")
        if group == "launcher" and several:
            raise UserError("A sweep has one launcher.")
        for name in names:
            if name not in files and not (group == "experiment" and name in (*self.pairs, "null")):
                raise self._unknown(group, name)
            if several and name in files and "MULTIRUN" in files[name].read_text("utf-8"):
                raise UserError(f"{group}={name} is a sweep itself, so run it with a command of its own.")

    def _unknown(self, group: str, name: str) -> UserError:
        error = unknown(group, name, self.files(group))
        if group != "experiment":
            return error
        data, methods = (", ".join(self.files(each)) for each in ("data", "method"))
        return UserError(
            f"{error}\nOr <data>_<method>, such as berlin_stm.\n  data: {data}\n  method: {methods}"
        )


def _workers(asked: int | None, accelerator: str) -> int:
    from ser.cli.placement import local_workers

    return local_workers(asked, accelerator)


def _slurm(what: str, *, _root_: DictConfig) -> str | int | None:
    from ser.cli.slurm import request

    return request(what, _root_)


@contextmanager
def short_errors() -> Iterator[None]:
    """The errors of Hydra, OmegaConf and submitit as a `UserError`."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        if isinstance(own := _first_cause(error), UserError):
            raise own from None
        message = re.split(r"\n\s*(?:Config search path|full_key|See https)", str(error))[0].strip()
        message = re.sub(r"\nTo append to your config use \+([^=]*).*", _where_set, message)
        raise UserError(message) from None
    except RuntimeError as error:
        if not type(error).__module__.startswith("submitit."):
            raise
        said = "\n".join(line for line in str(error).splitlines()[:4] if line.strip())
        raise UserError(f"Slurm refused or lost a job: {said}") from None


def _where_set(match: re.Match[str]) -> str:
    group, _, key = match[1].partition(".")
    files = Catalogue().files(group) if group in ("data", "protocol") else {}
    owners = [f"{group}={name}" for name, path in files.items() if key in OmegaConf.load(path)]
    if owners:
        return f" It is a setting of {', '.join(owners)}."
    return " There is no such setting: --help lists them."


def _first_cause(error: BaseException) -> BaseException:
    while not isinstance(error, UserError) and (cause := error.__cause__ or error.__context__):
        error = cause
    return error


def plain(config: DictConfig) -> dict[str, Any]:
    with short_errors():
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)  # type: ignore[return-value]


def compose(overrides: Sequence[str]) -> dict[str, Any]:
    """The configuration that `ser train` would run with these arguments."""
    catalogue = Catalogue()
    catalogue.register(overrides)
    catalogue.check(overrides, sweep=False)
    with short_errors(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return plain(hydra.compose("config", [literal(override) for override in overrides]))
