"""A digest of data, settings and code that is the same in every process.

Pickle would not do: it records a function by name, and so misses an edit to a loss. Here a user's
function stands for its instructions and every value that they can reach, and a library's for its
name and version. What cannot be read gets a random digest, and so matches nothing.
"""

import dis
import functools
import hashlib
import importlib
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from scipy import sparse

from ..problems import Problem

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = [
    str(_PACKAGE),
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
]
_CLASS_MACHINERY = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"}
_CLASS_MACHINERY |= {"__dataclass_fields__", "__dataclass_params__"}


def fingerprint(value: Any, ancestors: tuple[int, ...] = ()) -> str:
    """A hexadecimal digest that changes whenever what `value` computes could."""
    if id(value) in ancestors:
        return f"cycle {ancestors.index(id(value))}"
    digest, ancestors = hashlib.sha256(type(value).__name__.encode()), (*ancestors, id(value))
    if value is None or value is ... or type(value) in (bool, int, float, complex, str, bytes):
        digest.update(ascii(value).encode())
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        digest.update(f"{value.dtype}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
    else:
        digests = [fingerprint(part, ancestors) for part in _parts(value)]
        unordered = isinstance(value, set | frozenset)
        digest.update(" ".join(sorted(digests) if unordered else digests).encode())
    return digest.hexdigest()


@functools.cache
def own_source() -> str:
    """A digest of mcopt itself, which a researcher may be editing."""
    return fingerprint([_digest_of(file) for file in sorted(_PACKAGE.rglob("*.py"))])


def _parts(value: Any) -> list[Any]:
    if type(value) in (list, tuple, set, frozenset):
        return list(value)
    if type(value) is dict:
        return list(value.items())
    if sparse.issparse(value):
        X = value.tocsr()
        return [X.shape, X.data, X.indices, X.indptr]
    if isinstance(value, Problem):
        return _statement(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, ModuleType):
        return _installed(value.__name__) or [_public(vars(value))]
    if isinstance(value, type):
        if library := _installed(value.__module__):
            return [library, value.__qualname__]
        own = {name: part for name, part in vars(value).items() if name not in _CLASS_MACHINERY}
        return [value.__qualname__, value.__bases__, own]
    if isinstance(value, FunctionType):
        library = _installed(value.__globals__.get("__name__", ""))
        if library and _is_exported(value):
            return [library, value.__qualname__]
        reached = [] if library else list(_reached(value.__code__, value.__globals__))
        given = [value.__defaults__, value.__kwdefaults__, value.__closure__, vars(value)]
        return [library, value.__code__, given, reached]
    if hasattr(value, "py_func"):  # compiled by numba
        return [value.py_func]
    try:
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        return [list(part) if isinstance(part, Iterator) else part for part in recipe]
    except Exception:
        return [uuid.uuid4().hex]


def _statement(problem: Problem) -> list[Any]:
    """What defines a problem, without what it has cached."""
    names = ("X", "labels", "above", "weights", "C", "intercept", "cost")
    return [getattr(problem, name, None) for name in names] + [
        [getattr(part, name, None) for name in ("function", "row_data", "sum_to_zero")]
        if hasattr(part, "function")
        else part
        for part in (problem.loss, problem.penalty, problem.constraints)
    ]


def _reached(code: CodeType, names: Mapping[str, Any]) -> Iterator[Any]:
    """The globals that this code reads, and the modules that it imports."""
    for instruction in dis.get_instructions(code):
        target = instruction.argval
        if isinstance(target, CodeType):
            yield from _reached(target, names)
        elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and target in names:
            yield names[target]
        elif instruction.opname == "IMPORT_NAME":
            try:
                yield importlib.import_module(target)
            except (ImportError, ValueError):  # missing, or relative
                yield uuid.uuid4().hex


def _installed(module_name: str) -> list[Any]:
    """What identifies a library's module; nothing for a user's own."""
    package = module_name.partition(".")[0]
    if package in sys.builtin_module_names:
        return [module_name]
    file = getattr(sys.modules.get(module_name), "__file__", None)
    if package == "__main__" or not file or not _in_library(file):
        return []
    return [
        module_name,
        str(getattr(sys.modules.get(package), "__version__", "")),
        _digest_of(file),
    ]


def _is_exported(function: FunctionType) -> bool:
    """Whether its module offers it by name, so that it is no closure over a user's values."""
    return function.__globals__.get(function.__name__) is function or (
        "<locals>" not in function.__qualname__ and bool(_installed(function.__module__ or ""))
    )


def _public(names: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in names.items() if not name.startswith(("__", "@"))}


@functools.cache
def _in_library(file: str) -> bool:
    return any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)


@functools.cache
def _digest_of(file: str | Path) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()
