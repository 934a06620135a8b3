"""The four architectures as Keras models. Keras and JAX are loaded on first use."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gptools._util.errors import InputError


@dataclass(frozen=True)
class Design:
    """Everything that fixes a network's layers."""

    architecture: str
    n_inputs: int
    n_classes: int
    """0 for a quantitative trait."""
    l1: float
    l2: float
    momentum: float
    strided: bool

    @property
    def orthogonal_start(self) -> bool:
        return self.architecture.startswith("gmstool")


@cache
def load_keras() -> Any:
    """Keras on the JAX back end, which must be chosen before Keras is first imported."""
    os.environ["KERAS_BACKEND"] = "jax"
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Several traits may share one GPU.
    import keras

    if keras.backend.backend() != "jax":
        raise InputError(
            f"Keras is already running on {keras.backend.backend()}, and the networks need JAX. "
            "Restart Python with KERAS_BACKEND=jax."
        )
    return keras


def keras_model(design: Design, *, for_loop: bool = False) -> Any:
    """A new Keras model. Its outputs are a phenotype, one logit for two classes, or a logit for each of more.

    It is made of Keras's own layers. `for_loop` takes their faster twins, and leaves the kernels at zero.
    """
    keras = load_keras()
    if for_loop:
        from gptools.models.networks import keras_layers

        parts = _Parts(keras, keras_layers, design, lambda shape, dtype: np.zeros(shape, dtype))
    else:
        parts = _Parts(keras, keras.layers, design, "orthogonal" if design.orthogonal_start else "glorot_uniform")
    output = parts.dense(design.n_classes if design.n_classes > 2 else 1)
    layers = [keras.Input((design.n_inputs,)), *ARCHITECTURES[design.architecture](parts), output]
    return keras.Sequential(layers, name=design.architecture)


@dataclass(frozen=True)
class _Parts:
    """Layers with a design's start, penalties and momentum. `penalised` scales the design's penalties."""

    keras: Any
    costly_layers: Any
    design: Design
    start: Any

    def dense(self, units: int, activation: str | None = None, *, penalised: float = 0) -> Any:
        return self.keras.layers.Dense(units, activation, **self._kernel(penalised))

    def convolution(
        self, filters: int, size: int, stride: int, activation: str | None = None, *, penalised: float = 0
    ) -> Any:
        stride = stride if self.design.strided else 1
        padding = "valid" if self.design.architecture == "gill_cnn" and stride == 1 else "same"
        return self.costly_layers.Conv1D(
            filters, size, stride, padding, activation=activation, **self._kernel(penalised)
        )

    def dropout(self, rate: float) -> Any:
        return self.costly_layers.Dropout(rate)

    def normalisation(self) -> Any:
        return self.keras.layers.BatchNormalization(momentum=self.design.momentum)

    def sequence(self) -> list[Any]:
        """The inputs as one channel, padded if they are too few to pass through the convolutions."""
        layers, lacking = self.keras.layers, max(0, _SHORTEST_SEQUENCE - self.design.n_inputs)
        return [layers.Reshape((self.design.n_inputs, 1)), *([layers.ZeroPadding1D((0, lacking))] if lacking else [])]

    def pooling(self) -> list[Any]:
        return [self.keras.layers.MaxPooling1D(2), self.normalisation(), self.keras.layers.Flatten()]

    def _kernel(self, penalised: float) -> dict[str, Any]:
        l1, l2 = penalised * self.design.l1, penalised * self.design.l2
        penalty = self.keras.regularizers.L1L2(l1, l2) if l1 or l2 else None
        return {"kernel_initializer": self.start, "kernel_regularizer": penalty}


_SHORTEST_SEQUENCE = 48


def _gmstool_dnn(parts: _Parts) -> list[Any]:
    return [
        *(parts.dense(256, "relu", penalised=1), parts.dropout(0.03)),
        *(parts.dense(128, "relu", penalised=2 / 3), parts.dropout(0.02)),
        *(parts.dense(64, "relu"), parts.dropout(0.01)),
        *(parts.dense(32, "relu"), parts.normalisation()),
        parts.dense(16),
    ]


def _gmstool_cnn(parts: _Parts) -> list[Any]:
    return [
        *parts.sequence(),
        *(parts.convolution(32, 14, 4, "relu", penalised=1), parts.dropout(0.2)),
        *(parts.convolution(16, 10, 3), parts.dropout(0.1)),
        *(parts.convolution(8, 8, 2), *parts.pooling()),
        *(parts.dense(64), parts.dense(32), parts.dense(16), parts.normalisation()),
    ]


def _gill_dnn(parts: _Parts) -> list[Any]:
    return [
        *(parts.dense(200, "relu", penalised=1), parts.dropout(0.03)),
        *(parts.dense(100, "relu"), parts.dropout(0.02)),
        *(parts.dense(64, "relu"), parts.dropout(0.01)),
        *(parts.dense(32, "relu"), parts.dense(16, "relu"), parts.normalisation()),
    ]


def _gill_cnn(parts: _Parts) -> list[Any]:
    return [
        *parts.sequence(),
        *(parts.convolution(12, 14, 4, "relu", penalised=1), parts.dropout(0.2)),
        *(parts.convolution(10, 10, 3, "relu"), parts.dropout(0.1)),
        *(parts.convolution(8, 8, 2, "relu"), *parts.pooling()),
        *(parts.dense(48, "relu"), parts.dense(32, "relu"), parts.dense(16, "relu"), parts.normalisation()),
    ]


ARCHITECTURES: dict[str, Callable[[_Parts], list[Any]]] = {
    "gmstool_dnn": _gmstool_dnn,
    "gmstool_cnn": _gmstool_cnn,
    "gill_dnn": _gill_dnn,
    "gill_cnn": _gill_cnn,
}


def starting_kernel(shape: tuple[int, ...], orthogonal: bool, rng: np.random.Generator) -> np.ndarray:
    """Keras's orthogonal or Glorot-uniform start. Keras's own would be compiled anew for every shape."""
    rows, columns = int(np.prod(shape[:-1])), shape[-1]
    if not orthogonal:
        limit = np.sqrt(6 / (rows + columns * np.prod(shape[:-2])))
        return rng.uniform(-limit, limit, shape).astype(np.float32)
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return (q if rows >= columns else q.T).reshape(shape).astype(np.float32)
