"""Names that are spelt in more than one way."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal

import pandas as pd

from ser.data.locating import composed
from ser.data.messages import setting
from ser.data.table import plain_number
from ser.errors import UserError, unknown

# Narrower than a rating: only a spreadsheet's exponent makes a label a number, and 1e1 may be a code.
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]\d\d)?")


def as_spelt(where: str, labels: Iterable[str], known: Iterable[str]) -> list[str]:
    """Typed labels as the data have them, in whichever normal form."""
    present = set(known) - {""}
    spellings = {composed(label): label for label in present}
    found = [name if name in present else spellings.get(composed(name), name) for name in labels]
    for label in found:
        if label not in present:
            raise UserError(f"{where}: {unknown('label', label, present)}")
    return found


def _twins(names: Iterable[str], as_number: Callable[[str], Hashable]) -> dict[str, str]:
    """Each later spelling of a name, and its first. They would split a class, or let a speaker leak."""
    spellings = defaultdict(list)
    for name in names:
        spaced = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        # Pasted text brings unseen marks, such as those of its direction, and phones add a full stop.
        seen = "".join(letter for letter in spaced if unicodedata.category(letter) not in ("Cc", "Cf"))
        spellings[as_number(seen.strip().removesuffix(".") or name)].append(name)
    return {other: first for first, *others in spellings.values() for other in others}


def _alike(column: str, twins: dict[str, str]) -> str:
    other, first = next(iter(twins.items()))
    return (
        f"The {column}s '{first}' and '{other}' differ only in letter case or spelling. "
        "Give them one name or clearly different ones."
    )


def _label_value(label: str) -> Decimal | str:
    """For labels alone: the speakers 1.1 and 1.10 are two people."""
    label = label.replace("−", "-")
    return Decimal(label.replace(",", ".")) if NUMBER.fullmatch(label) else label


def refuse_twin_labels(labels: Iterable[str], listed: Iterable[str], mapping: dict[str, str | None]) -> None:
    """`labels` are what `mapping` has made of the `listed` ones."""
    if twins := _twins(labels, _label_value):
        merged = {old: twins[new] for old in listed if (new := mapping.get(old, old)) in twins}
        raise UserError(
            f"{_alike('label', twins)}\nTo merge them, set {setting('data.label_map', mapping | merged)}"
        )


def refuse_twin_names(table: pd.DataFrame) -> None:
    for column in ("speaker", "group", "fold"):
        if twins := _twins(table[column].unique(), plain_number):
            raise UserError(_alike(column, twins))
