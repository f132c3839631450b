"""Compiler options for every kernel, and a compilation cache that tracks dependencies.

Kernels allocate nothing, so they run without reference counting. Their callers own the memory.
"""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

# An unsigned index skips the negative-index check, which costs up to half of a hot loop.
to_unsigned: Callable[[Any], Any] = np.uint64

# Constants as NumPy scalars: for a literal argument, Numba would compile the callee again.
TRUE: Any = np.True_
FALSE: Any = np.False_
TWO: Any = np.int64(2)

_compile: Any = functools.partial(
    numba.njit, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True
)


_SOURCE_ROOT = Path(__file__).parents[3]
# Relative imports are banned by the linter. Parsing with `ast` would slow every import.
_IMPORT = re.compile(rb"^(?:from|import) (onetrunk[\w.]*)", re.MULTILINE)


@functools.cache
def _read_sources(module: str) -> bytes:
    """Return the source of a module, or of all modules of a package."""
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path.with_suffix(".py")]
    return b"".join(file.read_bytes() for file in files)


@functools.cache
def _hash_dependencies(module: str) -> str:
    """Return a hash of `module` and of every onetrunk module that it imports, directly or not."""
    modules, digest = [module], hashlib.sha256()
    for name in modules:  # The list grows during iteration.
        digest.update(source := _read_sources(name))
        modules += sorted({match.decode() for match in _IMPORT.findall(source)} - set(modules))
    return digest.hexdigest()[:12]


class _BestEffortCache(FunctionCache):
    """A cache whose write errors, such as a full disk, do not abort the compiled call."""

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls."""
    # Numba names cache files after the function but watches only its own file, not its callees'.
    function.__qualname__ += "_" + _hash_dependencies(function.__module__)
    compiled = _compile(function)
    with contextlib.suppress(RuntimeError):  # no cache directory is writable
        compiled._cache = _BestEffortCache(function)
    return compiled


def inner[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call."""
    return _compile(function, no_cpython_wrapper=True)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call, and inline it at every call site."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)
