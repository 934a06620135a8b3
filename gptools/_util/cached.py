"""A cached property for objects that several threads share."""

import threading
from collections.abc import Callable
from typing import Any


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
