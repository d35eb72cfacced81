"""Run a cvxpy solver in a process of its own, which can be stopped at any moment.

The solvers are foreign code that ignores Ctrl-C and looks at the clock only between iterations.
This file is also the child's script, so it imports nothing from the package.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple

TICK = 0.25  # seconds between signs of life


class Job(NamedTuple):
    """A compiled program for one of cvxpy's solver interfaces."""

    interface: Any
    data: dict[str, Any]
    inverse: Any
    options: dict[str, Any]
    time_option: str | None  # the option that limits the solver's time, if it has one
    deadline: float  # by `time.time`, which processes share

    def run(self) -> Any:
        """The solver's answer, as cvxpy's `Solution` in the compiled variables."""
        options = dict(self.options)
        if self.time_option:
            options[self.time_option] = min(max(self.deadline - time.time(), 1e-6), 1e9)
        raw = self.interface.solve_via_data(dict(self.data), False, False, options)
        info = raw.get("info", {}) if isinstance(raw, dict) else getattr(raw, "info", None)
        status = info.get("status") if isinstance(info, dict) else getattr(info, "status", None)
        if status == "interrupted":  # OSQP and SCS catch the signal themselves
            raise KeyboardInterrupt
        solution = self.interface.invert(raw, self.inverse)
        solution.attr = {"num_iters": solution.attr.get("num_iters")}  # the rest may not pickle
        return solution

    def run_apart(self) -> Generator[Any, None, None]:
        """Yield None while a child process works, then its answer. Closing this ends the child."""
        with tempfile.TemporaryDirectory(prefix="mcopt-") as folder:
            job, answer, errors = (Path(folder, name) for name in ("job", "answer", "errors"))
            job.write_bytes(pickle.dumps(tuple(self)))
            with (
                errors.open("wb") as stderr,
                subprocess.Popen(
                    [sys.executable, "-P", __file__, job, answer],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=stderr,
                    env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                    start_new_session=True,  # Ctrl-C is for the parent to handle
                ) as child,
            ):
                try:
                    while not _has_ended(child):
                        yield None
                finally:
                    child.kill()
                    child.wait()
            if child.returncode:
                last = errors.read_text(errors="replace").strip().rpartition("\n")[2]
                raise ChildProcessError(
                    f"{self.interface.name()} ended with code {child.returncode}: "
                    f"{last or 'it may have run out of memory'}"
                )
            solution = pickle.loads(answer.read_bytes())
        yield solution


def _has_ended(child: "subprocess.Popen[bytes]") -> bool:
    try:
        child.wait(TICK)
    except subprocess.TimeoutExpired:
        return False
    return True


def _end_with_parent() -> None:
    os.read(0, 1)  # returns when the parent's end of the pipe closes
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    given = Job(*pickle.loads(Path(sys.argv[1]).read_bytes()))
    Path(sys.argv[2]).write_bytes(pickle.dumps(given.run()))
