"""Model files: an .npz archive of plain arrays, and a JSON header that says what they are."""

import dataclasses
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..atomic import PathLike, atomic_write
from ..data.dataset import Column, Schema
from .model import PARTS, Model

VERSION = 1

_HEADER = "mcopt"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError)
_NONSENSE = (ValueError, LookupError, TypeError, AttributeError, OverflowError)


def save(model: Any, path: PathLike) -> None:
    """Write a fitted classifier of ours, or a pipeline of scalers and KernelMap that ends in one.

    The file holds no pickle, so a model that needs foreign code to predict is refused. An earlier
    file at `path` stays whole until the new one is.
    """
    model = Model.of(model)
    schema = dataclasses.asdict(model.schema)
    arrays: dict[str, Any] = {}
    header = {
        "version": VERSION,
        "schema": {name: value for name, value in schema.items() if value is not None},
        "spelling": list(model.spelling.items()),
        "parts": [_pack_part(part, arrays) for part in (*model.steps, model.predictor)],
    }
    if model.temperature:
        header["temperature"] = model.temperature
    arrays[_HEADER] = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    # Unused features leave zeros, which pack well. Other weights do not, and would only take time.
    is_mostly_zero = sum(2 * np.count_nonzero(one) - one.size for one in arrays.values()) < 0
    with atomic_write(Path(path).expanduser()) as file:
        (np.savez_compressed if is_mostly_zero else np.savez)(file, **arrays)


def load(path: PathLike) -> Model:
    """Read a file that `save` or `mcopt fit` wrote. Loading never runs code from the file."""
    header = None
    with Path(path).expanduser().open("rb") as file:
        try:
            if file.read(2) == b"PK":
                arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
                header = json.loads(arrays[_HEADER].tobytes()) if _HEADER in arrays else None
            if header is not None and header["version"] <= VERSION:
                return _unpack_model(header, arrays)
        except _DAMAGE + _NONSENSE as error:
            raise ValueError(f"{path} is cut short or damaged ({error})") from None
    if header is None:
        raise ValueError(f"{path} is not an mcopt model file")
    raise ValueError(
        f"{path} has format version {header['version']}, which is newer than this mcopt reads "
        f"({VERSION}); upgrade mcopt"
    )


def _pack_part(part: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    kind = next(kind for kind, made_by in PARTS.items() if type(part) is made_by)
    # A default is left out, so a model that uses nothing new also opens in an older release.
    names = [f.name for f in dataclasses.fields(part) if getattr(part, f.name) is not f.default]
    return {"kind": kind, **{name: _pack(getattr(part, name), arrays) for name in names}}


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    """Return a value as JSON, moving its arrays into `arrays`."""
    if sparse.issparse(value):
        value = value.tocsr()
        parts = [_pack(part, arrays) for part in (value.data, value.indices, value.indptr)]
        return {"csr": parts, "shape": list(map(int, value.shape))}
    if not isinstance(value, np.ndarray):
        plain = value.item() if isinstance(value, np.generic) else value
        if type(plain) not in (str, int, float, bool):
            raise ValueError(f"cannot save {value!r}: labels must be text or numbers")
        return plain
    if value.dtype.hasobject:  # Such as labels from pandas. NumPy would pickle them.
        return {"objects": [_pack(item, arrays) for item in value.tolist()]}
    arrays[name := str(len(arrays))] = value
    return {"array": name}


def _unpack(value: Any, arrays: Any) -> Any:
    match value:
        case {"array": name}:
            array = arrays[name]
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise ValueError("it holds a number that is not finite")
            return array
        case {"objects": items}:
            return np.array(items, dtype=object)
        case {"csr": parts, "shape": shape}:
            matrix = sparse.csr_array(tuple(_unpack(part, arrays) for part in parts), tuple(shape))
            matrix.check_format()  # SciPy trusts the indices, and would read out of bounds.
            return matrix
    return value


def _unpack_model(header: dict[str, Any], arrays: Any) -> Model:
    *steps, predictor = (
        PARTS[part.pop("kind")](**{name: _unpack(value, arrays) for name, value in part.items()})
        for part in header["parts"]
    )
    schema = header["schema"]
    columns = tuple(
        Column(**{**column, "categories": column["categories"] and tuple(column["categories"])})
        for column in schema["columns"]
    )
    schema = Schema(**{**schema, "columns": columns, "names": tuple(schema["names"])})
    return Model(
        schema, tuple(steps), predictor, dict(header["spelling"]), header.get("temperature")
    )
