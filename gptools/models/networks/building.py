"""From a researcher's Keras function to a whole network: inputs shaped to suit it, and the trait's output layer."""

import math
import random
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gptools._util.errors import InputError
from gptools.models.networks.backend import keras, layers, numerics
from gptools.models.networks.configs import SavedLayers, to_config

PADDED_SIZES = (48, 96, 192, 384, 768, 1536, 3072)

keras_lock = threading.RLock()  # Building and tracing a Keras model changes it.


def described[Result](build: Callable[[], Result], seed: int = 0) -> Result:
    """Run `build` so that its layers draw no weights until those are read, and then draw them from `seed`.

    Keras keeps its state by thread. In a new one, the layers' names start afresh and the user's session is untouched.
    """

    def run() -> Result:
        with keras.StatelessScope(initialize_variables=False), numerics():
            return build()

    with keras_lock, ThreadPoolExecutor(1) as thread:
        before = random.getstate()
        random.seed(seed)  # Keras seeds its initialisers and dropout from Python's generator.
        try:
            return thread.submit(run).result()
        finally:
            random.setstate(before)


def call(function: Callable[[int], keras.Model], n_markers: int) -> keras.Model:
    """The function's model. ValueError says why it is of no use."""
    model = function(n_markers)
    if not isinstance(model, keras.Model) or len(getattr(model, "inputs", ())) != 1 or len(model.outputs) != 1:
        raise ValueError("The function must return a Keras model with one keras.Input and one output.")
    tensors = keras.tree.flatten([model.weights, [layer.output for layer in model.layers]])
    if any(0 in tensor.shape for tensor in tensors):
        raise ValueError("No inputs are left after the convolutions and the pooling.")
    return model


def saved_layers(function: Callable[[int], keras.Model], n_markers: int, *, fewest: int = 0) -> SavedLayers:
    """The function as plain values. InputError says why it cannot be saved."""

    def config_at(size: int) -> dict[str, Any]:
        try:
            model = described(lambda: call(function, size))
        except (ValueError, TypeError) as error:
            raise InputError(f"The network cannot be built for {size} markers. {error}") from error
        return to_config(model)

    return SavedLayers.of(config_at, n_markers, fewest=fewest)


@dataclass(frozen=True)
class Design:
    """Everything that fixes a network's layers."""

    function: Callable[[int], keras.Model]
    size: int
    """What the function is called with."""
    n_inputs: int
    n_outputs: int
    """1 for a number, and for the log-odds of two classes; otherwise a logit for each class."""
    padded: bool = False

    @classmethod
    def of(cls, function: Callable[[int], keras.Model], n_markers: int, per_marker: int, n_outputs: int) -> Design:
        """Find the size at which the function takes these inputs: as they are, in channels, or padded with zeros."""
        n_inputs, errors = n_markers * per_marker, []
        larger = [size for size in PADDED_SIZES if size > n_markers]
        for size in dict.fromkeys([n_inputs, n_markers, *larger]):
            design = cls(function, size, n_inputs, n_outputs, padded=size not in (n_inputs, n_markers))
            try:
                shape = described(design.model).layers[2].output.shape[1:]
            except (ValueError, TypeError) as error:
                errors.append(error)
                continue
            if math.prod(shape) == n_inputs or (design.padded and math.prod(shape) in (size, size * per_marker)):
                return design
            errors.append(ValueError(f"Its keras.Input has the shape {shape}, but {_SHAPES}"))
        raise InputError(f"The network cannot be built for {n_markers} markers. {errors[0]}") from errors[0]

    def model(self) -> keras.Model:
        """A new model from samples x inputs to samples x outputs."""
        body = call(self.function, self.size)
        shape = tuple(length or self.size for length in body.inputs[0].shape[1:])
        if math.prod(shape) < self.n_inputs:
            raise ValueError(f"Its keras.Input has the shape {shape}, but {_SHAPES}")
        shaping = [  # Named, since a body that was saved has taken Keras's first names.
            keras.Input((self.n_inputs,), name="network_inputs"),
            layers.Reshape((self.n_inputs, 1), name="network_sequence"),
            layers.ZeroPadding1D((0, math.prod(shape) - self.n_inputs), name="network_padding"),
            layers.Reshape(shape, name="network_shaped"),
        ]
        return keras.Sequential([*shaping, *_with_output(body, self.n_outputs)])

    def frozen(self) -> Design:
        """The same design, apart from the function: that may be edited, or read variables that change."""
        try:
            function = saved_layers(self.function, self.size, fewest=self.size if self.padded else 0)
        except InputError:  # A config does not tell custom layers apart, so this design equals no other.
            body = described(lambda: self.function(self.size))
            return replace(self, function=lambda _: body)
        return replace(self, function=function)

    def start(self, seed: int, kernel_scale: float) -> list[list[np.ndarray]]:
        """Trainable and other variables, as the layers' own initialisers draw them."""

        def value(variable: keras.Variable) -> np.ndarray:
            values = np.array(variable.value)
            return values * kernel_scale if variable.name.endswith("kernel") else values

        def draw() -> list[list[np.ndarray]]:
            model = self.model()
            return [list(map(value, model.trainable_variables)), list(map(value, model.non_trainable_variables))]

        return described(draw, seed)


def with_weights(design: Design, weights: list[np.ndarray]) -> keras.Model:
    """An ordinary Keras model, from weights with the trainable ones first."""
    with keras_lock, numerics():
        model = design.model()
    for variable, values in zip(model.trainable_variables + model.non_trainable_variables, weights, strict=True):
        variable.assign(values)
    return model


_SHAPES = "needs (n_markers,) or (n_markers, 1). With one_hot=True, (n_markers, ploidy + 1) also works."


def _with_output(body: keras.Model, n_outputs: int) -> list[keras.Layer]:
    """The body's layers, with the trait's linear output layer in place of the body's own, or else after them."""
    steps, shape = _steps(body), body.outputs[0].shape[1:]
    output = partial(layers.Dense, n_outputs, name="network_output")
    if len(shape) > 1:
        return [*steps, layers.Flatten(name="network_features"), output()]
    softmax = isinstance(steps[-1], layers.Softmax) or _activation(steps[-1]) in ("softmax", "log_softmax")
    if shape != (1,) and not softmax:
        return [*steps, output()]
    while isinstance(steps[-1], layers.Activation | layers.Softmax | layers.ReLU):
        steps.pop()
    if type(steps[-1]) is layers.Dense:
        config = steps.pop().get_config() | {"units": n_outputs, "activation": None}
        return [*steps, layers.Dense.from_config(config)]
    if shape == (1,) and n_outputs > 1:
        raise ValueError(f"Its one output cannot tell {n_outputs} classes apart. End it with a Dense layer.")
    return [*steps, output(kernel_initializer="ones" if shape == (1,) else "glorot_uniform")]


def _activation(layer: keras.Layer) -> str | None:
    return getattr(getattr(layer, "activation", None), "__name__", None)


def _steps(layer: keras.Layer) -> list[keras.Layer]:
    """Layers that do in turn what `layer` does, taken apart far enough to show how it ends."""
    if isinstance(layer, keras.Sequential):
        return [step for part in layer.layers for step in _steps(part)]
    if not isinstance(layer, keras.Model) or not hasattr(layer, "outputs"):
        return [layer]
    last = layer.layers[-1]
    ending = layers.Dense | layers.Activation | layers.Softmax | layers.ReLU
    if not isinstance(last, ending) or last.output is not layer.outputs[0]:
        return [layer]
    if last.input is layer.inputs[0]:
        return [last]
    return [*_steps(keras.Model(layer.inputs[0], last.input, name=f"before_{last.name}")), last]
