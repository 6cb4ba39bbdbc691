"""Hydra's configuration: where it lies, the parts of it that are generated, and its errors in short."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Glob
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ser.cli.overrides import TEXT_SETTINGS, literal
from ser.errors import UserError, unknown
from ser.support.spreadsheet import MANIFESTS

_INSTALLED, _CHECKOUT = (folder / "conf" for folder in Path(__file__).parents[1:3])
CONF = _INSTALLED if _INSTALLED.is_dir() else _CHECKOUT
GROUPS = ("data", "method", "protocol", "trainer", "logger", "launcher", "experiment")
LISTED = {"head": "heads", "distortion": "augment"}  # groups that a run takes several of, by this setting
DEFAULT_METHOD, DEMO_METHOD = "auditory", "stm_wide"
COMMON_DISTORTIONS = ["pauses", "hiss", "background", "rate_11khz", "rate_8khz", "mp3", "reverb"]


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

    def method(self, name: str) -> DictConfig:
        """Its file, on top of those that it extends. Composing every method would take seconds."""
        own = cast(DictConfig, OmegaConf.load(self.files("method")[name]))
        bases = [self.method(base) for base in own.pop("defaults", []) if base != "_self_"]
        return cast(DictConfig, OmegaConf.merge(*bases, own))

    def method_advice(self, key: str, lacking: str = "") -> str:
        """Names a method that has this setting, unless the method `lacking` has."""
        path = key.split(".")[1:] if key.startswith("method.") else []
        names = dict.fromkeys([DEMO_METHOD, DEFAULT_METHOD, "whisper", *self.files("method")])
        owners = [name for name in names if path and _holds(self.method(name), path)]
        return f"For a method that has it, add method={owners[0]}" if owners and lacking not in owners else ""

    def with_first_choices(self, overrides: Sequence[str]) -> list[str]:
        """Puts `method=a` before `method=a,b`, which then replaces it in each job.

        Hydra first composes a sweep without its swept groups, and would refuse the settings of `a`.
        """
        led = []
        for override in overrides:
            if (group := override.partition("=")[0]) in ("data", "method", "protocol", "experiment"):
                match OverridesParser.create().parse_override(override).value():
                    case ChoiceSweep(list=[str(first), *_]):
                        led.append(f"{group}={first}")
                    case Glob() as glob:
                        led += [f"{group}={name}" for name in glob.filter(list(self.files(group)))[:1]]
            led.append(override)
        return led

    def register(self, arguments: Sequence[str]) -> None:
        """Store the experiments `<data>_<method>`, and all heads' and distortions' settings."""
        store = ConfigStore.instance()
        for name in self._reachable_pairs(" ".join(arguments)):
            data, method = self.pairs[name]
            defaults = [{"override /data": data}, {"override /method": method}]
            store.store(name, {"defaults": defaults}, group="experiment", package="_global_")
        listed = [{f"{group}@{group}.{name}": name} for group in LISTED for name in self.files(group)]
        store.store("listed", {"defaults": listed})
        OmegaConf.register_new_resolver("default_method", _default_method, replace=True)
        OmegaConf.register_new_resolver("workers", _workers, replace=True)
        OmegaConf.register_new_resolver("slurm", _slurm, replace=True)

    def _reachable_pairs(self, command: str) -> list[str]:
        """Hydra copies its whole store for each composition, so it gets only the pairs that may be used."""
        # A user's own files, Hydra's options and settings, and functions such as glob(*) may name any.
        any_pair = len(self.folders) > 1 or re.search(r"(^| )-|hydra|\(", command)
        return [name for name in self.pairs if any_pair or name in command]

    def check(self, overrides: Sequence[str], sweep: bool) -> None:
        """Refuse unknown names, and the forms of which Hydra would silently run only a part."""
        for previous, override in pairwise(["", *overrides]):
            group, _, value = override.lstrip("+").partition("=")
            if override.startswith("~") and group[1:] in GROUPS:
                raise UserError(f"A run needs a {group[1:]}. Choose one with {group[1:]}=<name>.")
            if "=" not in override and not override.startswith(("-", "~")):
                _refuse_bare_path(override, previous)
            if group in LISTED:
                raise UserError(f"These are chosen as a list: {shlex.quote(f'{LISTED[group]}=[{value}]')}")
            if group in GROUPS and "(" not in value:  # a function such as glob(*) is Hydra's to read
                self._check_choice(group, value, sweep)

    def _check_choice(self, group: str, value: str, sweep: bool) -> None:
        names = [name.strip(" '\"").removesuffix(".yaml") for name in value.strip("[]").split(",")]
        several, files = len(names) > 1, self.files(group)
        if value.startswith("[") or (several and not sweep):
            each = shlex.quote(f"{group}={','.join(names)}")
            raise UserError(f"A run has one {group}. To run each of them: -m {each}")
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


def _holds(settings: Any, path: Sequence[str]) -> bool:
    for key in path:
        if not isinstance(settings, DictConfig) or key not in settings.keys():  # noqa: SIM118
            return False
        settings = None if OmegaConf.is_interpolation(settings, key) else settings[key]
    return True


def _refuse_bare_path(word: str, previous: str) -> None:
    if previous.partition("=")[0] in TEXT_SETTINGS:
        raise UserError(f"A value with a space needs quotes: {shlex.quote(f'{previous} {word}')}")
    if word.endswith("/") or Path(word).is_dir():
        raise UserError(f"To train on that, write: data=folder {shlex.quote(f'data.root={word}')}")
    if word.lower().endswith(MANIFESTS):
        raise UserError(f"To train on that, write: data=manifest {shlex.quote(f'data.path={word}')}")


def _default_method(data: str) -> str:
    return DEMO_METHOD if Path(data).stem == "demo" else DEFAULT_METHOD


def _if_rated(ratings: Any, then: Any, otherwise: Any) -> Any:
    return then if ratings else otherwise


# On import, since a job's own process resolves it too.
OmegaConf.register_new_resolver("if_rated", _if_rated, replace=True)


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
        message = re.sub(r"^Key ('.*') is not in struct$", r"There is no setting \1.", message)
        if deleted := re.search(r"Could not delete from config. '(method\.[^']*)'", message):
            message = f"{message} {Catalogue().method_advice(deleted[1])}".strip()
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
    return f" {Catalogue().method_advice(match[1]) or 'There is no such setting: --cfg job lists them.'}"


def _first_cause(error: BaseException) -> BaseException:
    while not isinstance(error, UserError) and (cause := error.__cause__ or error.__context__):
        error = cause
    return error


def plain(config: DictConfig) -> dict[str, Any]:
    with short_errors():
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)  # type: ignore[return-value]


def robustness(config: Mapping[str, Any]) -> Any:
    """The distortions that the setting of that name stands for."""
    return COMMON_DISTORTIONS if config["robustness"] is True else config["robustness"] or []


def compose(overrides: Sequence[str]) -> dict[str, Any]:
    """The configuration that `ser train` would run with these arguments."""
    catalogue = Catalogue()
    catalogue.register(overrides)
    catalogue.check(overrides, sweep=False)
    with short_errors(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return plain(hydra.compose("config", [literal(override) for override in overrides]))
