"""Why a path leads to no audio, and the command that mends it."""

# ruff: noqa: PTH100, PTH110, PTH112, PTH114 (pathlib raises on the very paths that are asked about here)

import errno
import os
import shlex
from pathlib import Path

ANNEX = "/annex/objects/"
POINTER_BYTES = 512


def why_unreadable(path: Path, error: Exception) -> str:
    """For an error from opening or listing `path`: the rest of a sentence that begins with its name."""
    code = getattr(error, "errno", None)
    # The broken link may be a folder on the way.
    link = next((each for each in (path, *path.parents) if os.path.islink(each)), None)
    if link and code in (errno.ELOOP, errno.ENOENT) and not os.path.exists(link):
        if ANNEX in (target := link.readlink()).as_posix():
            return _not_fetched(link, "git-annex", "annex get .")
        what = "is a link" if link == path else "is behind a link"
        if code == errno.ELOOP:
            return f"{what} that leads round in a loop. Remove it: {_removal(link)}"
        return f"{what} to {target}, which does not exist. Restore that, or remove the link: {_removal(link)}"
    if code == errno.ENOENT:
        return "does not exist"
    if os.path.isdir(path) and os.access(path, os.R_OK):
        if leads_back(path):
            return f"is a link to a folder that holds it, which makes a loop. Remove it: {_removal(path)}"
        return "is a folder without audio files"
    if code == errno.EACCES:
        # What is below a closed folder cannot even be seen.
        closed = next(each for each in (path, *path.absolute().parents) if os.path.lexists(each))
        quoted = shlex.quote(str(closed.absolute()))
        return f"cannot be read without permission. Its owner can give it: chmod a+rX {quoted}"
    return f"cannot be read ({error})"


def why_only_a_pointer(path: Path, head: bytes) -> str | None:
    """Git leaves a few lines of text in place of a large file that has not been fetched."""
    if head.startswith(b"version https://git-lfs"):
        return _not_fetched(path, "Git LFS", "lfs pull")
    if head.lstrip(b"./").removeprefix(b"git/").startswith(ANNEX[1:].encode()):
        return _not_fetched(path, "git-annex", "annex get .")
    return None


def leads_back(folder: Path) -> bool:
    """Whether it is a link to a folder through which it was reached, or to one above those."""
    if not (os.path.islink(folder) and os.path.isdir(folder)):
        return False
    above, target = Path(os.path.abspath(folder)).parents, folder.resolve()
    return any(parent.resolve().is_relative_to(target) for parent in above)


def _not_fetched(path: Path, tool: str, command: str) -> str:
    return f"is a {tool} pointer. Fetch the audio: git -C {shlex.quote(str(path.parent))} {command}"


def _removal(link: Path) -> str:
    return f"rm {shlex.quote(str(link.absolute()))}"
