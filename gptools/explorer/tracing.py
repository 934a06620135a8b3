"""Record what a function does with its arguments, so that the page can repeat it in JavaScript."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

# Those that model.js can evaluate.
OPERATIONS = {"add", "subtract", "multiply", "divide", "square", "sqrt", "log", "arctanh", "fmin", "fmax"}


class _Symbol(NDArrayOperatorsMixin):
    def __init__(self, tree: Any) -> None:
        self.tree = tree

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> _Symbol:
        if ufunc.__name__ not in OPERATIONS or method != "__call__" or options:
            raise NotImplementedError(f"The explorer cannot evaluate {ufunc.__name__}.")
        return _Symbol([ufunc.__name__, *(item.tree if isinstance(item, _Symbol) else float(item) for item in inputs)])

    def __bool__(self) -> bool:
        raise NotImplementedError("A traced formula cannot branch on its arguments.")


def trace(function: Callable[[Mapping[str, Any]], Any], names: Iterable[str]) -> Any:
    """The expression that `function` computes from a mapping: a name, a number, or [operation, *expressions].

    >>> trace(lambda values: np.sqrt(1 - values["h2"]), ["h2"])
    ['sqrt', ['subtract', 1.0, 'h2']]
    """
    return function({name: _Symbol(name) for name in names}).tree
