"""The one kind of error that is a user's to fix."""

from collections.abc import Iterable, Sequence


class UserError(ValueError):
    """A mistake in a file or a setting. The message names it, and the fix."""


class BadAudio(UserError):
    """Why a recording cannot be used, as the rest of a sentence that begins with its name."""


def unknown(what: str, name: object, valid: Iterable[str]) -> UserError:
    return UserError(f"There is no {what} '{name}'. Choose from: {', '.join(sorted(valid))}.")


def a_few(items: Sequence[object], most: int = 5) -> str:
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def in_one_line(error: BaseException, most: int = 200) -> str:
    """A library's error, which may run to pages."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:most]
