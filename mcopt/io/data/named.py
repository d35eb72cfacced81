"""Data sets by name: from scikit-learn, from the user's folder, or downloaded once."""

import logging
import os
from pathlib import Path
from typing import Any

from ..atomic import PathLike, atomic_write
from .dataset import Dataset, Schema
from .options import Options
from .reader import read_data
from .scaling import Scaling

log = logging.getLogger("mcopt")

BUNDLED = ("iris", "wine", "digits", "breast_cancer")

# The LIBSVM data collection of Rong-En Fan and Chih-Jen Lin, which credits each set's authors.
HOME = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass/"
DOWNLOADS = {
    "covtype": {"train": "covtype.bz2"},
    "dna": {"train": "dna.scale", "test": "dna.scale.t"},
    "glass": {"train": "glass.scale"},
    "letter": {"train": "letter.scale", "test": "letter.scale.t"},
    "mnist": {"train": "mnist.scale.bz2", "test": "mnist.scale.t.bz2"},
    "news20": {"train": "news20.scale.bz2", "test": "news20.t.scale.bz2"},
    "pendigits": {"train": "pendigits", "test": "pendigits.t"},
    "satimage": {"train": "satimage.scale", "test": "satimage.scale.t"},
    "usps": {"train": "usps.bz2", "test": "usps.t.bz2"},
}

_FORMATS = ("svm", "libsvm", "csv", "tsv", "npz", "arff", "parquet", "xlsx")
_COMPRESSIONS = ("", ".gz", ".bz2", ".xz")


def load_data(
    source: PathLike,
    part: str = "train",
    *,
    folder: PathLike | None = None,
    scale: str | None = None,
    **options: Any,
) -> tuple[Any, Any]:
    """Return `X, y` from a file, or from a data set's name.

    A name is looked for in this order:

    1. `iris`, `wine`, `digits` and `breast_cancer` ship with scikit-learn.
    2. In `folder`, by default `$MCOPT_DATA`: `NAME.train.svm.gz`, `NAME.test.csv`, `NAME.npz`...
    3. The sets in `DOWNLOADS` are fetched once into `$MCOPT_CACHE`, by default `~/.cache/mcopt`.

    `part="test"` gives the test set, with the training set's features and scaling. `scale` is
    `"minmax"`, `"standard"` or `"maxabs"`. Other options are those of `read_data`.
    """
    if part not in ("train", "test"):
        raise ValueError(f"part must be 'train' or 'test', not {part!r}")
    data = train = load_dataset(source, folder=folder, **options)
    if part == "test":
        options |= dict.fromkeys(["drop", "categorical", "weights"])  # The schema holds these.
        data = read_data(locate(source, "test", folder), schema=train.schema, **options)
    return Scaling.fit(train.X, scale).transform(data.X) if scale else data.X, data.y


def load_dataset(source: PathLike, *, folder: PathLike | None = None, **options: Any) -> Dataset:
    """Read a file or a named training set as `load_data` does, keeping its schema."""
    if source not in BUNDLED or os.path.isfile(source):
        return read_data(locate(source, "train", folder), **options)
    schema = options.pop("schema", None)
    Options(**options).allow_only(kind=f"{source}, which is not a file")
    from sklearn import datasets

    X, y = getattr(datasets, f"load_{source}")(return_X_y=True)
    return Dataset(X, y, schema or Schema(X.shape[1]))


def locate(source: PathLike, part: str = "train", folder: PathLike | None = None) -> Path:
    """Return the file that holds a part of a data set, downloading it if need be."""
    name, path = os.fspath(source), Path(source).expanduser()
    folder = folder or os.environ.get("MCOPT_DATA")
    if folder and not Path(folder).expanduser().is_dir():
        raise ValueError(f"the data folder {folder} does not exist")
    if path.exists() and not path.is_dir():
        parts = {"train": path}
    else:
        parts = _parts_in(Path(folder).expanduser(), name) if folder else {}
    if part in parts:
        return parts[part]
    # Never mix a local training set with a downloaded test set: their scaling may differ.
    if not parts and part in DOWNLOADS.get(name, {}):
        return _download(DOWNLOADS[name][part])
    if parts or name in DOWNLOADS or name in BUNDLED:
        raise ValueError(f"{name} has no {part} part")
    if path.is_dir():
        raise ValueError(f"{name} is a folder, not a data file")
    if path.suffix or len(path.parts) > 1:
        raise ValueError(f"{name}: no such file")
    where = f"in {folder}" if folder else "in a folder named by --data-folder or MCOPT_DATA"
    raise ValueError(
        f"{name}: no such file, and no such data set {where}; "
        f"the known names are {', '.join([*BUNDLED, *DOWNLOADS])}"
    )


def _parts_in(folder: Path, name: str) -> dict[str, Path]:
    files = (
        (part, folder / f"{name}{infix}.{form}{compression}")
        for part, infix in [("train", ""), ("train", ".train"), ("test", ".test")]
        for form in _FORMATS
        for compression in _COMPRESSIONS
    )
    return {part: file for part, file in files if file.is_file()}


def _download(file_name: str) -> Path:
    cache = Path(os.environ.get("MCOPT_CACHE") or "~/.cache/mcopt").expanduser()
    path, url = cache / file_name, HOME + file_name
    if path.exists():
        return path
    from http.client import HTTPException
    from urllib.request import urlopen

    log.warning("downloading %s into %s", url, cache)
    try:
        with urlopen(url, timeout=30) as response:
            # A proxy's sign-in page would otherwise stay in the cache for ever.
            if (content := response.read()).lstrip()[:1] in (b"<", b""):
                raise OSError("the answer is not a data file")
    except (OSError, HTTPException) as error:
        raise ValueError(
            f"cannot download {url} ({error}); save it as {path}, "
            "or name a folder that holds the data set with --data-folder or MCOPT_DATA"
        ) from None
    cache.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(content)
    return path
