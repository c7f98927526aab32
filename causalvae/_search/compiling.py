"""How the kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

# The kernels allocate nothing, and counting references to their many arrays would take most of their time.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": True, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = _OPTIONS | {
    "no_cpython_wrapper": True
}  # for other kernels only: a Python wrapper doubles the compiling
kernel: Any = njit(**_INNER)
inlined: Any = njit(forceinline=True, **_INNER)


def entry(function: Callable[..., int]) -> Any:
    """Compile for Python to call. The result is kept beside the source or, failing that, in the user's cache folder."""
    try:
        return njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # neither is writable, so every run compiles
        return njit(nogil=True, **_OPTIONS)(function)
