"""Refuse at once what cannot fit in memory."""

from functools import cache

import psutil


@cache
def machine_bytes() -> int:
    """The size of this machine's memory."""
    return int(psutil.virtual_memory().total)


class TooLargeError(MemoryError, ValueError):
    """The job needs more memory than the machine has."""


def require_memory(needed: float, job: str) -> None:
    """Raise `TooLargeError` if `job`, which needs that many bytes, cannot fit."""
    if needed > machine_bytes():
        raise TooLargeError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and this machine has {machine_bytes() / 1e9:,.1f} GB"
        )
