"""How loops are compiled, cached, announced and kept off the solvers' clocks.

Every use of numba's private names is here. tests/test_internals.py says what each must do.
"""

import gc
import logging
import re
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.core import (
    cgutils,
    codegen,
    compiler,
    compiler_machinery,
    event,
    lowering,
    typed_passes,
    untyped_passes,
)

Function = TypeVar("Function", bound=Callable[..., Any])
CORES: int = numba.config.NUMBA_NUM_THREADS  # those that this process may use, unless set

# Sums may be reordered, so that loops vectorise; infinities and NaN keep their meaning.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


# For the vector instructions of `lanes`.
declared = cgutils.get_or_insert_function
on_stack = cgutils.alloca_once


def array_data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """The address of an array's first element."""
    return context.make_array(kind)(context, builder, array).data


def target_features(context: Any) -> str:
    """The processor's features that code is compiled for, such as "+avx2,-avx512f"."""
    return str(context.codegen().magic_tuple()[2])


class _CompactFunction(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        if self.flags.fastmath:
            self.function.attributes.add("optsize")


class _Bare(codegen.JITCodeLibrary):
    """Code that counts no references, so numba's early optimisations have none to prune.

    It is not vectorised: its loops often run once or twice, and gathers cost more than they save.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager(loop_vectorize=False)
        passes.run(self._final_module, builder)


class _Part(_Bare):
    """Code that is only ever inlined. Its callers optimise it, and it needs no machine code."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _CompactLowering(typed_passes.NativeLowering):
    _name = "compact_lowering"
    lowering_class = _CompactFunction

    def run_pass(self, state: Any) -> Any:
        kind = _Part if state.flags.no_cpython_wrapper else _Bare
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().run_pass(state)


# They look for closures and array expressions, which code that may not allocate never has.
_IDLE_PASSES = untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites


class _ShortLoops(compiler.CompilerBase):
    """Keeps LLVM from unrolling loops: ours run over a few classes, and setting up costs more."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_CompactLowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in _IDLE_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


# For code that works row by row. It may not allocate, which spares it counting references.
ROW_OPTIONS: dict[str, Any] = {"_nrt": False, "pipeline_class": _ShortLoops}
INLINE_OPTIONS = {"forceinline": True, "no_cpython_wrapper": True, **ROW_OPTIONS, **OPTIONS}


@cache
def _version(folder: Path) -> int:
    """numba notices an edit to a loop's own file, but not to the building blocks that it calls."""
    beside = [
        file for file in folder.glob("*.py") if re.search(b"@inline|@strict", file.read_bytes())
    ]
    files = sorted({*beside, *Path(__file__).parent.glob("*.py")})
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function` on its first call, and cache the result on disk."""
    function.__qualname__ += f"_{_version(Path(function.__code__.co_filename).parent):x}"
    options = OPTIONS | options
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no cache folder can be written
        return cast(Function, numba.njit(**options)(function))


def strict(function: Function) -> Function:
    """A kernel that rounds each operation as written, as a proof needs. It may not allocate."""
    return kernel(function, fastmath=False, forceinline=True, **ROW_OPTIONS)


def fused(function: Function) -> Function:
    """A kernel that may fuse a product with a sum, but not reorder. It may not allocate."""
    return kernel(function, fastmath={"contract"}, _nrt=False)


def bare_kernel(function: Function) -> Function:
    """A kernel whose inner loops are short, and that neither allocates nor returns arrays."""
    return kernel(function, **ROW_OPTIONS)


def inline(function: Function) -> Function:
    """A part of bare kernels. It cannot be called from Python."""
    return cast(Function, numba.njit(**INLINE_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """A part so large that its callers share one copy, which is quicker to compile."""
    return cast(Function, numba.njit(**INLINE_OPTIONS | {"forceinline": False})(function))


class _Stopwatch(event.Listener):
    """The time that each thread has spent compiling, or loading from the cache."""

    def __init__(self) -> None:
        self.thread = threading.local()

    def on_start(self, _: Any) -> None:
        self.thread.__dict__.setdefault("starts", []).append(time.perf_counter())

    def on_end(self, _: Any) -> None:
        start = self.thread.starts.pop()
        if not self.thread.starts:
            self.thread.seconds = compile_seconds() + time.perf_counter() - start


class _Announcer(event.Listener):
    """Says once why the first run is slow. It pauses the collector, which would add a fifth."""

    announced, paused_for = False, None

    def on_start(self, compilation: Any) -> None:
        if not compilation.data["dispatcher"].__module__.startswith("mcopt."):
            return
        if gc.isenabled():
            gc.disable()
            self.paused_for = compilation.data["dispatcher"]
        if not self.announced:
            self.announced = True
            logging.getLogger("mcopt").warning("compiling kernels; later runs will reuse them")

    def on_end(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] is self.paused_for:
            self.paused_for = None
            gc.enable()


class _Relay(event.Listener):
    """Passes on whether any compilation is under way. They nest."""

    def __init__(self, notify: Callable[[bool], None]) -> None:
        self.notify, self.depth = notify, 0

    def on_start(self, _: Any) -> None:
        self.depth += 1
        self.notify(True)

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        self.notify(self.depth > 0)


def on_compilation(notify: Callable[[bool], None]) -> AbstractContextManager[Any]:
    """A block in which `notify(compiling)` is called as each compilation starts and ends."""
    return cast(
        AbstractContextManager[Any], event.install_listener("numba:compile", _Relay(notify))
    )


_stopwatch = _Stopwatch()
event.register("numba:compiler_lock", _stopwatch)
event.register("numba:compile", _Announcer())


def compile_seconds() -> float:
    """The time that this thread has spent so far on compiling and loading kernels."""
    return getattr(_stopwatch.thread, "seconds", 0.0)
