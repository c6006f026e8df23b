"""How numba compiles the kernels.

A kernel calls only functions of its own file, because numba renews its cached machine code when
that file changes and does not look at any other.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numba
import numpy as np

Array: TypeAlias = np.ndarray

_compile = partial(numba.njit, error_model="numpy")
# For a part of a kernel. Python cannot call it, which halves the time to compile it.
step = partial(_compile, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile `function` to run without the GIL, and keep the machine code between runs."""
    try:
        return _compile(function, cache=True, nogil=True, **options)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return _compile(function, nogil=True, **options)
