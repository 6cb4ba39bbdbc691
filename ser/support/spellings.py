"""The common spellings of emotions, by which labels from different hands are matched."""

from collections.abc import Iterable, Sequence

SPELLINGS = {
    "anger": "angry ang",
    "boredom": "bored",
    "disgust": "disgusted disgusting dis",
    "fear": "fearful afraid scared frightened fea",
    "happiness": "happy joy joyful hap",
    "neutral": "neutrality neu",
    "sadness": "sad",
    "surprise": "surprised sur",
}
_NAMES = {spelling: name for name, others in SPELLINGS.items() for spelling in others.split()}


def common_name(label: str) -> str:
    plain = label.strip().removesuffix(".").casefold()
    return _NAMES.get(plain, plain)


def matching(labels: Iterable[str], known: Sequence[str]) -> dict[str, str]:
    """Each of `labels` that is one of `known`, or another spelling of just one, and that one."""
    matches: dict[str, str] = {}
    for label in labels:
        alike = [label] if label in known else [k for k in known if common_name(k) == common_name(label)]
        matches |= {label: alike[0]} if len(alike) == 1 else {}
    return matches
