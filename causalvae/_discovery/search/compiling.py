"""How the kernels are compiled and kept. All use of numba's private parts is here, hence its upper bound."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit, typeof
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unfinished(JITCodeLibrary):
    """LLVM code that is only ever linked into a caller's."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _ForKernelsOnly(Compiler):
    """Leaves optimising and machine code to the entry. numba would redo both at each depth of call."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.flags.no_compile = True
        state.library = _Unfinished(state.targetctx.codegen(), function.__name__)
        # The entry point serves only to look the code up by, but must be a built-in of its own.
        compiled = super().compile_extra(function)._replace(entry_point=object().__sizeof__)
        state.targetctx.insert_user_function(compiled.entry_point, compiled.fndesc, [compiled.library])
        return compiled


class _Whole(JITCodeLibrary):
    """An entry with all its kernels."""

    def _optimize_final_module(self) -> None:
        # A kernel is handed some 200 numbers that describe arrays. Only from a private one may LLVM drop the unused.
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        super()._optimize_final_module()


class _ForPython(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Whole(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


# The kernels allocate nothing, and counting references to their many arrays would take most of their time.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": True, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "no_rewrites": True, "pipeline_class": _ForKernelsOnly}
_OUTER: dict[str, Any] = _OPTIONS | {"nogil": True, "pipeline_class": _ForPython}
kernel: Any = njit(**_INNER)
inlined: Any = njit(forceinline=True, **_INNER)


class Entry:
    """A kernel for Python to call. It is kept compiled beside the source or else in the user's cache folder.

    A cache that cannot be read or written costs only the time to compile.
    """

    def __init__(self, function: Callable[..., int]) -> None:
        self._name = function.__name__
        self._compiled = self._uncached = njit(**_OUTER)(function)
        with suppress(RuntimeError):  # neither place is writable
            self._compiled = njit(cache=True, **_OUTER)(function)
            # The usual way first loads all that numba can compile, which takes longer than most searches.
            self._compiled._cache.load_overload = self._compiled._cache._load_overload

    @property
    def needs_compiling(self) -> bool:
        folder = self._compiled.stats.cache_path
        return not (self._compiled.signatures or (folder and any(Path(folder).glob(f"*.{self._name}-*.nbc"))))

    def __call__(self, *arguments: Any) -> int:
        if not self._compiled.signatures:
            self._load(tuple(map(typeof, arguments)))
        return self._compiled(*arguments)

    def _load(self, types: tuple[Any, ...]) -> None:
        # A damaged pickle may raise anything. A fault in the kernel itself comes up again in the call.
        with suppress(Exception):
            self._compiled.compile(types)
        if not self._compiled.signatures:
            with suppress(Exception):
                self._compiled.recompile()  # empties the cache, so that it is written afresh
                self._compiled.compile(types)
        if not self._compiled.signatures:
            self._compiled = self._uncached
