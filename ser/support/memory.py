"""Refuses a size that this machine cannot hold, before it is allocated."""

import os

from ser.errors import UserError


def check_memory(settings: str, least_bytes: float) -> None:
    """`least_bytes` is a lower bound, so nothing that could work is refused."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if least_bytes > machine:
        raise UserError(
            f"{settings} would take at least {least_bytes / 1e9:,.0f} GB, "
            f"and this machine has {machine / 1e9:.0f}. Choose a smaller size."
        )
