"""How the kernels are compiled and kept."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit, typeof
from numba.core.compiler_lock import global_compiler_lock

# The kernels allocate nothing. With numba's runtime, a quarter of their time goes to counting references to arrays.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": True, "no_cfunc_wrapper": True, "_nrt": False}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}  # wrappers take seconds to compile
_INLINED: dict[str, Any] = _INNER | {"forceinline": True}
kernel: Any = njit(**_INNER)
inlined: Any = njit(**_INLINED)


class Entry:
    """A kernel for Python to call. It is kept compiled beside the source or else in the user's cache folder.

    A cache that cannot be read or written costs only the time to compile.
    """

    def __init__(self, function: Callable[..., int]) -> None:
        self._name = function.__name__
        self._compiled = self._uncached = njit(nogil=True, **_OPTIONS)(function)
        with suppress(RuntimeError):  # neither place is writable
            self._compiled = njit(cache=True, nogil=True, **_OPTIONS)(function)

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
            self._load_directly(types)
        with suppress(Exception):
            self._compiled.compile(types)
        if not self._compiled.signatures:
            with suppress(Exception):
                self._compiled.recompile()  # empties the cache, so that it is written afresh
                self._compiled.compile(types)
        if not self._compiled.signatures:
            self._compiled = self._uncached

    def _load_directly(self, types: tuple[Any, ...]) -> None:
        """numba's public way first loads its whole compiler, for a fifth of a second, which kept code does not need.

        These calls are private to numba. Should they change, the public way follows.
        """
        compiled = self._compiled
        with global_compiler_lock:
            if not compiled.signatures and (kept := compiled._cache._load_overload(types, compiled.targetctx)):
                compiled.add_overload(kept)
                compiled.stats.cache_hits[types] += 1
