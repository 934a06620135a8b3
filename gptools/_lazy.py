"""Import and compute on first use. Every notebook starts a fresh kernel, and the whole stack takes seconds to load."""

import importlib
import pkgutil
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any


def lazy_names(package: str, homes: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return a package's `__getattr__` and `__dir__`, serving its submodules and the names in `homes`."""

    def submodules() -> list[str]:
        return [module.name for module in pkgutil.iter_modules(sys.modules[package].__path__)]

    def get(name: str) -> Any:
        if name in homes:
            return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
        if name in submodules():
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get, lambda: sorted({*homes, *submodules()})


class cached[Value]:
    """A property that is computed once for each object, also when several threads ask for it.

    `functools.cached_property` has no lock, so each fold that asks at once would make the kinship again.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        state, lock = vars(instance), f"_computing_{self.name}"
        try:
            with state.setdefault(lock, threading.RLock()):
                if self.name not in state:
                    state[self.name] = self.compute(instance)
        finally:
            state.pop(lock, None)  # A lock left behind would stop the object from being copied.
        return state[self.name]
