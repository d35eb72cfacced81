"""A solve's own time, and its progress on the screen."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..compiled.compiler import compile_seconds

QUIET, REFRESH = 2.0, 0.5  # seconds before the progress line appears, and between its updates


class Clock:
    """Wall time, less compilation and pauses."""

    def __init__(self) -> None:
        self._origin = 0.0
        self._stopped_at: float | None = None
        self._origin = self.seconds()

    def seconds(self) -> float:
        """The time counted so far."""
        if self._stopped_at is not None:
            return self._stopped_at
        return time.perf_counter() - compile_seconds() - self._origin

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock for a block of work. Pauses may nest."""
        outer, start = self._stopped_at, self.seconds()
        self._stopped_at = start
        yield
        self._stopped_at = outer
        self._origin += self.seconds() - start


class ProgressBar:
    """A line on stderr that appears once a solve has taken two seconds.

    `show` is True, False, or None for "if stderr is a terminal".
    """

    def __init__(self, name: str, show: bool | None) -> None:
        self.name, self.show = name, show
        self.bar: Any = None

    def update(self, seconds: float, iterations: int, gap: float, estimate: float = 0.0) -> None:
        """Show where the solve stands."""
        proved = f", gap at most {gap:.1e}" if math.isfinite(gap) else ""
        proved = f", gap about {estimate:.1e}" if 0 < estimate < gap else proved
        self.say(seconds, f"iteration {iterations}{proved}")

    def say(self, seconds: float, text: str) -> None:
        """Show this text, if it is time."""
        if seconds < QUIET or self.show is False:
            return
        line = f"{self.name}: {seconds:.0f} s, {text}"
        if self.bar is None:
            from tqdm import tqdm

            hidden = None if self.show is None else False
            options: Any = {"leave": False, "mininterval": REFRESH, "miniters": 1}
            self.bar = tqdm(desc=line, bar_format="{desc}", disable=hidden, **options)
        self.bar.set_description_str(line, refresh=False)
        self.bar.update()

    def close(self) -> None:
        """Clear the line."""
        if self.bar is not None:
            self.bar.close()
