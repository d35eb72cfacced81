"""Data that many joblib tasks need: on Dask it goes to each worker once, and outlives any."""

import functools
import warnings
from typing import Any

from joblib.parallel import get_active_backend


def share(data: Any) -> Any:
    """Return what to pass to each task, as an argument of its own, in place of `data`.

    joblib would scatter it to one worker, and fail if that worker died, whereas the result of a
    task is made again.
    """
    client = getattr(get_active_backend()[0], "client", None)
    if client is None:
        return data
    with warnings.catch_warnings(action="ignore"):  # that the task is large
        return client.submit(functools.partial(received, data), pure=False)


def received(shared: Any) -> Any:
    """Return the data, inside a task. With one worker joblib skips Dask, and leaves a future."""
    return shared.result() if hasattr(shared, "result") else shared
