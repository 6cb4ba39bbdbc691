"""Which runs repeat each other under other seeds, and the shortest names that tell the rest apart."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

Results = Mapping[str, Any]
Settings = dict[str, Any]  # flat, under dotted names

SEEDS = ("seed", "protocol.seed", "data.sample_seed")
TEST_SECTIONS = ("data", "protocol", "test_distortion")
NOT_THE_TRUNKS = ("heads", "head", "distortion", "default_augment", "robustness", "breakdown")
SOFT_LABELS = "data.soft_labels"  # it changes what is learned, not what is tested
UNPRINTABLE = ("order", "clips")  # where only these differ, a run's id is shown


def grouped[Item](items: Iterable[Item], key: Callable[[Item], Any]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[json.dumps(key(item), sort_keys=True)].append(item)
    return [groups[name] for name in sorted(groups)]


def seeds_of(run: Results, but: Sequence[str] = ()) -> tuple[Any, ...]:
    flat = _flat(run["settings"])
    return tuple(flat.get(key) for key in SEEDS if key not in but)


def settings_of(run: Results, *sections: str) -> Settings:
    """Without seeds. A section that is switched off equals one that an older release did not have."""
    flat = _flat({name: run["settings"][name] for name in sections if run["settings"].get(name)})
    return {key: value for key, value in flat.items() if key not in SEEDS}


def method_settings(run: Results) -> Settings:
    """All that shapes the trunk. A section that is unknown here tells variants apart as well."""
    sections = run["settings"].keys() - {*TEST_SECTIONS, *NOT_THE_TRUNKS}
    tuned_for = {"tune.for": run["primary"]} if run["settings"].get("tune") else {}
    learned = {key: value for key, value in settings_of(run, "data").items() if key == SOFT_LABELS}
    return settings_of(run, *sections) | distortion_settings(run, "augment") | tuned_for | learned


def distortion_settings(run: Results, use: str) -> Settings:
    """Those of the distortions that `augment` or `test_distortion` names."""
    names, known = run["settings"].get(use) or [], run["settings"].get("distortion", {})
    return _flat(
        {name: known.get(name, {}) for name in ([names] if isinstance(names, str) else names)}, "distortion."
    )


def head_settings(run: Results, head: str) -> Settings:
    return _flat(run["settings"]["head"].get(head, {}))


def method_title(run: Results) -> str:
    """With its encoder. Other augmentation than its own, and tuning, must not pass for the plain method."""
    settings = run["settings"]
    augment, default = (set(settings.get(name) or ()) for name in ("augment", "default_augment"))
    augmented = "" if augment == default else " +augment" if augment else " -augment"
    return f"{run['method']}{encoder_title(run)}{augmented}{' +tune' * bool(settings.get('tune'))}"


def encoder_title(run: Results) -> str:
    encoder = run.get("settings", {}).get("method", {}).get("encoder")
    return f" ({PurePath(encoder).name or encoder})" if isinstance(encoder, str) else ""


def distinct_names(title: str, variants: Sequence[Settings], ids: Sequence[str]) -> list[str]:
    """The title with the fewest settings that tell the variants apart, such as "vq words=32"."""
    names = [title] * len(variants)
    keys = {key for each in variants for key in each} - set(UNPRINTABLE)
    for key in sorted(keys, key=lambda key: (key.count("."), key)):
        short = key.removeprefix("method.").removeprefix("data.")
        longer = [
            f"{name} {short}={_as_text(each[key])}" if key in each else name
            for name, each in zip(names, variants, strict=True)
        ]
        if len(set(longer)) > len(set(names)):
            names = longer
    return [
        f"{name} (run {run_id})" if names.count(name) > 1 else name
        for name, run_id in zip(names, ids, strict=True)
    ]


def _as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace('"', "")


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for key, value in tree.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
