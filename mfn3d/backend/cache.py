"""The disk cache of compiled kernels.

Numba invalidates a cached function only when its own file changes. Machine code also contains every helper
and constant that the function uses, so the key here covers those too.
"""

import hashlib
import inspect
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache

CONSTANT_TYPES = (int, float, str, tuple, np.generic)


class DependencyCache(FunctionCache):
    """Numba's function cache, with `hash_dependencies` in its key."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(sig, codegen), hash_dependencies(self._py_func)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # on a full disk, the next process compiles again
            super().save_overload(sig, data)


def enable_caching(dispatcher: Any) -> None:
    """Cache the machine code of a Numba `dispatcher`, unless no cache directory is writable."""
    with suppress(RuntimeError):  # Numba found no writable directory
        dispatcher._cache = DependencyCache(dispatcher.py_func)


def needs_compilation(dispatcher: Any) -> bool:
    """Whether a Numba `dispatcher` has a writable cache that holds no current machine code."""
    if not isinstance(dispatcher._cache, DependencyCache):
        return False
    digest = hash_dependencies(dispatcher.py_func)
    return all(key[-1] != digest for key in dispatcher._cache._cache_file._load_index())


def load_or_create[Value](function: Callable[..., Any], key: Hashable, create: Callable[[], Value]) -> Value:
    """The result of `create`, cached on disk under `key` beside the machine code of `function`."""
    try:
        index = DependencyCache(function)._cache_file
    except RuntimeError:  # Numba found no writable directory
        return create()
    key = key, hash_dependencies(function)
    value = index.load(key)
    if value is None:
        value = create()
        with suppress(OSError):
            index.save(key, value)
    return value


def hash_dependencies(function: Callable[..., Any]) -> str:
    """A digest of the source files and constants that `function` uses, directly or through its helpers."""
    digest = hashlib.sha256()
    pending, visited = [inspect.unwrap(function)], set()
    while pending:
        current = pending.pop()
        if current in visited:
            continue
        visited.add(current)
        digest.update(hash_file(current.__code__.co_filename))
        for value in _iterate_globals(current):
            if isinstance(value, np.ndarray):
                digest.update(value.tobytes())
            elif isinstance(value, CONSTANT_TYPES):
                digest.update(repr(value).encode())
            elif is_helper(value, current):
                pending.append(inspect.unwrap(value))
    return digest.hexdigest()


def is_helper(value: Any, caller: Callable[..., Any]) -> bool:
    """Whether `value` is a function, compiled or not, of this package or of that of `caller`."""
    function = inspect.unwrap(value) if callable(value) else None
    return isinstance(function, FunctionType) and _is_own_module(function.__module__, caller)


def _is_own_module(module_name: str, caller: Callable[..., Any]) -> bool:
    package = module_name.partition(".")[0]
    return package in (__name__.partition(".")[0], caller.__module__.partition(".")[0])


def _list_names(code: CodeType) -> list[str]:
    """The global and attribute names in `code` and in the functions nested in it."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _list_names(constant)
    return names


def _iterate_globals(function: FunctionType) -> Iterator[Any]:
    """The globals that `function` names, and the attributes that it names of its package's modules."""
    names = _list_names(function.__code__)
    for name in names:
        value = function.__globals__.get(name)
        if isinstance(value, ModuleType) and _is_own_module(value.__name__, function):
            yield from (vars(value).get(attribute) for attribute in names)
        else:
            yield value


@cache
def hash_file(path: str | Path) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()
