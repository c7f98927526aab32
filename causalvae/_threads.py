"""How many threads the linear algebra may use."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  # it brings a BLAS of its own, which can be limited only once it is loaded
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)  # finding them takes milliseconds


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Also a decorator. One thread keeps sums in one order, so results do not depend on the number of cores.

    The matrices are mostly small, too, and on a busy machine several threads spend many times longer waiting for
    each other than working.
    """
    with _libraries().limit(limits=1, user_api="blas"):
        yield
