"""`ser check`, and labelled clips as a path or as settings."""

import os
import re
from argparse import Namespace

from ser.cli.building import build, data_parts
from ser.cli.config import compose
from ser.data.preparation import prepare
from ser.data.protocols import Protocol
from ser.errors import UserError, a_few
from ser.support.files import user_path

SETTING = re.compile(r"~\w|[+~]*[\w.@/]+=")


def check(arguments: Namespace) -> int:
    config = compose([*data_overrides(arguments.data), "data.on_bad=skip"])
    source, subset = data_parts(config["data"])
    protocol = build("protocol", config["protocol"], Protocol)
    clips, split = prepare(source, subset, protocol, print, all_speakers=True)
    print(f"Protocol: {split.describe(clips.table)['description']}")
    return int(bool(clips.bad))


def data_overrides(words: list[str]) -> list[str]:
    """A path among the words is short for the settings of a folder or a manifest."""
    # `Path.exists` would raise on a setting that is too long to be a file's name.
    paths = [word for word in words if os.path.exists(word) or not SETTING.match(word)]  # noqa: PTH110
    settings = [word for word in words if word not in paths]
    match paths:
        case [folder] if user_path(folder).is_dir():
            return ["data=folder", f"data.root={folder}", *settings]
        case [manifest]:
            return ["data=manifest", f"data.path={manifest}", *settings]
        case [_, _, *_]:
            raise UserError(f"Give one folder or manifest, not {a_few(paths)}.")
    if not any(word.startswith(("data=", "experiment=")) for word in settings):
        raise UserError(
            "Name the clips: a folder of label folders, a manifest, or a corpus as in data=berlin."
        )
    return settings
