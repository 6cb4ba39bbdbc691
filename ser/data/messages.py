"""Parts of messages: settings that can be pasted into a shell, and long lists cut short."""

import hashlib
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ser.errors import UserError
from ser.support.files import cache_folder, write_whole

MOST_SHOWN = 5


def setting(name: str, value: str | Path | Mapping[str, str | None]) -> str:
    """One word for a shell. It replaces the setting's earlier value, so give a mapping whole."""
    if isinstance(value, Path):
        value = str(value.resolve())
    elif not isinstance(value, str):
        value = "{" + ",".join(f"{_item(key)}:{_item(item)}" for key, item in value.items()) + "}"
    return shlex.quote(f"{name}={value}")


def _item(text: str | None) -> str:
    if text is None:
        return "null"
    if not re.search(r"""[,:]|^['"\s]|\s$|^(null)?$""", text):
        return text
    return f"'{text}'" if '"' in text else f'"{text}"'


def shortened(entries: Sequence[str], separator: str = ", ") -> str:
    """The first few entries, the number of the others, and a file that holds them all."""
    if len(entries) <= MOST_SHOWN:
        return separator.join(entries)
    content = "".join(f"{entry}\n" for entry in entries).encode(errors="backslashreplace")
    file = cache_folder() / "lists" / f"{hashlib.sha256(content).hexdigest()[:12]}.txt"
    rest = f"and {len(entries) - MOST_SHOWN} more"
    with suppress(UserError):  # an unwritable cache must not take the place of the message
        write_whole(file, content)
        rest += f" (all are in {shlex.quote(str(file))})"
    return separator.join([*entries[:MOST_SHOWN], rest])
