"""The one kind of error that is a user's to fix."""

from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in a file or a setting. The message names it, and the fix."""


def unknown(what: str, name: object, valid: Iterable[str]) -> UserError:
    return UserError(f"There is no {what} '{name}'. Choose from: {', '.join(sorted(valid))}.")
