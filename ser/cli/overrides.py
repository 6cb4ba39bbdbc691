"""Users' paths and labels, quoted so that Hydra takes them as the text that they are."""

import os
import re
from collections.abc import Callable

from ser.errors import UserError
from ser.support.files import user_path

_ITEM = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,:]*?))\s*([,:]|$)""")
_QUOTED = r"""'[^']*'|"[^"]*\""""


def quote(text: str) -> str:
    # Backslashes are special only before an interpolation, and then before a quotation mark.
    text = re.sub(r"(\\*)\$\{", lambda match: 2 * match[1] + r"\${", text)
    return "'" + re.sub(r"(\\*)('|\Z)", lambda match: 2 * match[1] + match[2].replace("'", r"\'"), text) + "'"


def _text(value: str) -> str:
    if value == "null":
        return value
    already_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return quote(value[1:-1] if already_quoted else value)


def _swept(value: str, one: str) -> list[str]:
    """The values between commas, if each matches the pattern `one`. Otherwise all of it is one value."""
    return re.findall(one, value) if re.fullmatch(f"(?:{one})(?:,(?:{one}))*", value) else [value]


def _texts(key: str, value: str) -> list[str]:
    """A sweep's values. A comma belongs to a path that exists, and to a pattern unless each is quoted."""
    if key in ONE_FOR_A_SWEEP or os.path.exists(user_path(value)):  # noqa: PTH110
        return [value]
    return _swept(value, f"{_QUOTED}|null" if key.endswith("pattern") else f"{_QUOTED}|[^,]+")


def _items(inside: str) -> list[tuple[str, str]]:
    """The items of "a:b, 'c,d':e", ready for Hydra, each with the separator that follows it."""
    matches = [match for match in _ITEM.finditer(inside) if match[0].strip()]
    return [(_text(m[3]) if m[3] is not None else quote(m[1] or m[2] or ""), m[4]) for m in matches]


def _labels(value: str) -> str:
    """`[01,خشم]`, or a sweep of such lists."""
    lists = re.findall(r"""\[((?:'[^']*'|"[^"]*"|[^\]])*)\]""", value)
    if not lists and value != "null":
        lists = [value]
    return ",".join(f"[{','.join(item for item, _ in _items(inside))}]" for inside in lists) or value


def _pairs(value: str, read: Callable[[str], str] = str) -> str:
    """`{01:خشم,NA:null}` as a list of pairs, since Hydra's keys can be neither quoted nor in any script."""
    if len(swept := _swept(value, rf"null|\{{(?:{_QUOTED}|[^{{}}'\"])*\}}")) > 1:
        return ",".join(_pairs(each, read) for each in swept)
    if value == "null":
        return value
    items = _items(value[1:-1])
    keys, values = items[::2], items[1::2]
    if value[:1] + value[-1:] != "{}" or len(keys) != len(values) or any(mark != ":" for _, mark in keys):
        raise UserError(f"'{value}' is not a mapping. Write it as {{from:to,other:to}}, inside shell quotes.")
    return f"[{','.join(f'[{key},{read(item)}]' for (key, _), (item, _) in zip(keys, values, strict=True))}]"


ONE_FOR_A_SWEEP = ("output_dir", "logger.project", "logger.entity", "logger.group")
TEXT_SETTINGS = (
    *(
        "method.start",
        "data.root",
        "data.path",
        "data.name",
        "data.corpus",
        "data.lists",
        "data.pattern",
        "data.speaker_pattern",
    ),
    *("protocol.root", "method.encoder", "method.revision", "head.svm_tree.neutral"),
    *ONE_FOR_A_SWEEP,
)
LITERAL: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(TEXT_SETTINGS, _text),
    **dict.fromkeys(("data.label_map", "data.columns", "protocol.label_map"), _pairs),
    "data.sample": lambda value: _pairs(value, lambda count: count.strip("'")),
    **dict.fromkeys(("data.emotions", "data.ratings", "breakdown"), _labels),
    "data.votes": lambda value: (
        _pairs(value) if "{" in value else value if value == "true" else _labels(value)
    ),
    # A source with settings of its own is Hydra's to read.
    **dict.fromkeys(
        ("data.sources", "protocol.train"), lambda value: value if "_target_" in value else _labels(value)
    ),
}


def literal(argument: str, sweep: bool = False) -> str:
    key, equals, value = argument.partition("=")
    if sweep and equals and key.lstrip("+") in TEXT_SETTINGS:
        return f"{key}={','.join(map(_text, _texts(key.lstrip('+'), value)))}"
    convert = LITERAL.get(key.lstrip("+"))
    return f"{key}={convert(value)}" if equals and convert else argument
