"""A child process for work that may hang or crash.

It is a plain subprocess: `multiprocessing` would run the user's script again, cannot send a
lambda, and is not allowed inside a Dask worker.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from typing import IO, Any, Self

import cloudpickle

_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path = sys.argv[1:]; "
    f"from {__name__} import serve; serve()"
)


class ChildError(RuntimeError):
    """A call failed. `status` is "error" (it raised), "crashed" or "timeout"."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


class Child:
    """Runs functions in another process, which starts on demand and again after a failure."""

    def __init__(self) -> None:
        self.lock = threading.Lock()  # for callers that share this child among threads
        self._process: subprocess.Popen[bytes] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Child, ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, function: Callable[..., Any], *args: Any, limit: float | None = None) -> Any:
        """Return `function(*args)`, or kill the child after `limit` seconds of silence.

        The count starts once the arguments have arrived. It starts again at each `heartbeat()`,
        and waits while numba compiles.
        """
        try:
            request = _dumps((function, args))
        except Exception as error:
            raise ChildError("error", f"cannot be sent to a child process: {error}") from None
        process = self._process or self._start()
        assert process.stdin
        try:
            with contextlib.suppress(OSError):  # a dead child is noticed below
                pickle.dump(request, process.stdin)
                process.stdin.flush()
            kind, value = "pause", ""
            while kind in ("pause", "alive"):
                kind, value = self._replies.get(timeout=limit if kind == "alive" else None)
        except queue.Empty:
            self.close()
            raise ChildError("timeout", f"stopped after {limit:.3g} s without an answer") from None
        except BaseException:
            self.close()
            raise
        if kind == "end":
            self.close()
            code = process.returncode
            cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise ChildError("crashed", f"its process died: {cause}")
        if kind == "error":
            raise ChildError("error", value)
        return value

    def hold(self, factory: Callable[..., Any], *args: Any) -> None:
        """Keep the function `factory(*args)` in the child, with whatever data it has prepared."""
        self.call(_hold, factory, *args)

    def run(self, *args: Any, limit: float | None = None) -> Any:
        """Call the function that the child holds."""
        return self.call(_run, *args, limit=limit)

    def close(self) -> None:
        """End the process."""
        if self._process is not None:
            self._process = None
            self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-c", _START, *map(str, sys.path)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._stop = weakref.finalize(self, _kill, self._process)
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        _listen(self._process.stdout, self._replies.put, ("end", None))
        return self._process


def _kill(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
    with contextlib.suppress(OSError):
        assert process.stdin
        process.stdin.close()


def _listen(pipe: Any, deliver: Callable[[Any], None], last: Any) -> None:
    """Deliver each message from a pipe, and `last` when it closes."""

    def listen() -> None:
        with pipe, contextlib.suppress(Exception):
            while True:
                deliver(pickle.load(pipe))
        deliver(last)

    threading.Thread(target=listen, daemon=True).start()


def _dumps(value: Any) -> bytes:
    """Pickle, sending whole the code of any module that was loaded from outside the path."""
    for name, module in list(sys.modules.items()):
        if module and "." not in name and name not in _seen:
            _seen.add(name)
            if getattr(module, "__file__", None) and not any(
                finder.find_spec(name, None) for finder in sys.meta_path
            ):
                with contextlib.suppress(ValueError):  # an alias of another module
                    cloudpickle.register_pickle_by_value(module)
    return bytes(cloudpickle.dumps(value))


_seen: set[str] = set()

# The rest runs in the child.

_parent: IO[bytes] | None = None
_sending = threading.Lock()
_held: Any = None


def heartbeat() -> None:
    """Tell the parent, if there is one, that the work is going on."""
    _send("alive")


def _send(kind: str, value: Any = None) -> None:
    if _parent is not None:
        message = cloudpickle.dumps((kind, value))
        with _sending:
            _parent.write(message)
            _parent.flush()


def _hold(factory: Callable[..., Any], *args: Any) -> None:
    global _held
    _held = None  # free the last problem first
    _held = factory(*args)


def _run(*args: Any) -> Any:
    return _held(*args)


def serve() -> None:
    """Answer calls until the parent goes."""
    from numba.core import event

    class Compiling(event.Listener):
        depth = 0

        def on_start(self, _: Any) -> None:
            self.depth += 1
            _send("pause")

        def on_end(self, _: Any) -> None:
            self.depth -= 1
            _send("pause" if self.depth else "alive")

    global _parent
    _parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a solver prints must not reach the pipe
    event.register("numba:compile", Compiling())
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    _listen(os.fdopen(os.dup(0), "rb"), lambda r: requests.put(r) if r else os._exit(0), None)
    while True:
        try:
            function, args = pickle.loads(requests.get())
            heartbeat()
            reply = function(*args)
            sys.stdout.flush()
            _send("value", reply)
        except (Exception, SystemExit) as error:
            _send("error", f"{type(error).__name__}: {error}")
