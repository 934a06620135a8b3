"""One training loop for every Keras network, compiled once for each design.

`Model.fit` compiles again for every new model. Here the weights are plain arguments of a compiled step, and no shape
depends on the number of samples. The loop stays in Python, as XLA's own loops run convolutions slowly on a CPU.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools._util.parallel import abandoned
from gptools.models.networks.backend import compiled, keras
from gptools.models.networks.building import Design, described, keras_lock
from gptools.models.networks.configs import from_config

PATH_STEPS = 32

type Variables = list[np.ndarray]


class Batch(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class Schedule:
    """How a network learns."""

    optimizer: str
    """Its Keras config, as JSON text."""
    classes: bool
    batch_size: int


def keras_loss(classes: bool, n_outputs: int) -> keras.Loss:
    if n_outputs > 1:
        return keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return keras.losses.BinaryCrossentropy(from_logits=True) if classes else keras.losses.MeanSquaredError()


def train(
    design: Design,
    schedule: Schedule,
    start: list[Variables],
    samples: Batch,
    *,
    epochs: int,
    rng: np.random.Generator,
    validation: Batch | None = None,
    patience: int | None = None,
) -> tuple[Variables, pd.DataFrame]:
    """Train from `start`. Return the weights, trainable ones first, and the losses of each epoch.

    With `validation`, training stops after `patience` epochs without a new lowest loss, and the weights of that
    lowest loss are returned. As in Keras, the losses include the penalties.
    """
    with keras_lock:
        network = compiled_network(design, schedule.classes)
        step, optimizer_start = _trainer(network, schedule)
    state = (*start, optimizer_start)
    best, best_loss, best_epoch, history = [*start[0], *start[1]], np.inf, 0, []
    for epoch in range(1, epochs + 1):
        order = epoch_batches(len(samples.y), schedule.batch_size, rng)
        training_loss, validation_loss = 0.0, np.nan
        for rows in order:
            state, loss = step(state, _gather(samples, rows, len(rows)))
            training_loss += float(loss) / len(order)
        if not np.isfinite(training_loss):
            raise InputError("The network's loss overflowed. Standardise the trait or lower the learning rate.")
        if validation is not None:
            validation_loss = network.mean_loss([*state[0], *state[1]], validation)
        history.append((epoch, training_loss, validation_loss))
        if validation is None or validation_loss < best_loss:
            best = [np.array(values) for values in (*state[0], *state[1])]  # The next step overwrites the state.
            best_loss, best_epoch = validation_loss, epoch
        if epoch - best_epoch >= (patience or epochs) or abandoned():
            break
    return best, pd.DataFrame(history, columns=["epoch", "training_loss", "validation_loss"])


def epoch_batches(n: int, batch_size: int, rng: np.random.Generator) -> np.ndarray:
    """Batches x samples in a new random order. The last batch is filled up from the first."""
    return np.resize(rng.permutation(n), (-(-n // batch_size), batch_size))


class CompiledNetwork:
    """A Keras model that only describes the computation; it never holds a fit's weights."""

    def __init__(self, design: Design, classes: bool) -> None:
        self.model = described(design.model)
        self.n_inputs = design.n_inputs
        self.keras_loss = keras_loss(classes, design.n_outputs)
        self.n_trainable = len(self.model.trainable_variables)
        variables = self.model.trainable_variables + self.model.non_trainable_variables
        self.blank = [jax.ShapeDtypeStruct(variable.shape, variable.dtype) for variable in variables]
        # Always as many rows, so that a sample's prediction does not depend on its company.
        self.n_rows = min(32, max(1, 2**21 // design.n_inputs))
        self._evaluate = compiled(self._loss_and_outputs, self.blank, self.blank_samples(self.n_rows))

    def outputs(self, weights: Variables, x: np.ndarray) -> np.ndarray:
        """Samples x outputs, for weights as `train` returns them."""
        weights = jax.device_put(weights)
        parts = [np.asarray(self._evaluate(weights, chunk)[2])[:n] for n, chunk in self._chunks(_unlabelled(x))]
        return np.concatenate(parts).astype(float)

    def mean_loss(self, weights: Variables, samples: Batch) -> float:
        """The samples' weighted mean loss, with the penalties."""
        total = 0.0
        for n, chunk in self._chunks(samples):
            loss, penalty, _ = self._evaluate(weights, chunk)
            total += float(loss) * self.n_rows + float(penalty) * n
        return total / len(samples.y)

    def integrated_gradients(self, weights: Variables, x: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Samples x inputs x outputs: each input's part in the change of each output from `origin` to `x`."""
        with keras_lock:
            slopes = self._slopes
        on_device, parts = jax.device_put(weights), []
        shares = (np.arange(PATH_STEPS, dtype=np.float32) + 0.5) / PATH_STEPS
        for n, chunk in self._chunks(_unlabelled(x)):
            path = chunk.x - origin
            total = sum(np.asarray(slopes(on_device, origin + share * path), float) for share in shares)
            parts.append((total / PATH_STEPS * path).transpose(1, 2, 0)[:n])
        terms = np.concatenate(parts)
        # A sum over steps misses a little at each kink. That remainder is shared out by size, so the parts add up.
        remainder = self.outputs(weights, x) - self.outputs(weights, origin) - terms.sum(axis=1)
        size = np.abs(terms)
        size = np.where(size.any(axis=1, keepdims=True), size, np.abs(x - origin)[..., None])
        return terms + size * (remainder / np.maximum(size.sum(axis=1), 1e-300))[:, None]

    def forward(self, weights: Any, x: Any, *, training: bool = False) -> tuple[Any, Any, Any]:
        """The outputs, the new values of the variables that are not trainable, and the sum of the penalties."""
        trainable, other = weights[: self.n_trainable], weights[self.n_trainable :]
        outputs, other, penalties = self.model.stateless_call(
            trainable, other, x, training=training, return_losses=True
        )
        return outputs, other, sum(penalties, 0.0)

    def blank_samples(self, n: int) -> Batch:
        return Batch(np.zeros((n, self.n_inputs), np.float32), *np.zeros((2, n), np.float32))

    def _loss_and_outputs(self, weights: Any, batch: Batch) -> tuple[Any, Any, Any]:
        outputs, _, penalty = self.forward(weights, batch.x)
        return self.keras_loss(batch.y[:, None], outputs, batch.weight), penalty, outputs

    @cached_property
    def _slopes(self) -> Callable[..., Any]:
        # Samples are independent, so the gradient of their sum holds each one's own.
        slopes = jax.jacrev(lambda weights, x: self.forward(weights, x)[0].sum(axis=0), argnums=1)
        return compiled(slopes, self.blank, self.blank_samples(self.n_rows).x)

    def _chunks(self, samples: Batch) -> Iterator[tuple[int, Batch]]:
        n = len(samples.y)
        for rows in np.split(np.arange(n), range(self.n_rows, n, self.n_rows)):
            yield len(rows), _gather(samples, rows, self.n_rows)


compiled_network = lru_cache(maxsize=12)(CompiledNetwork)


@lru_cache(maxsize=12)
def _trainer(network: CompiledNetwork, schedule: Schedule) -> tuple[Callable[..., Any], Variables]:
    """The compiled step that learns from one batch, and the optimizer's starting state."""
    optimizer = from_config(json.loads(schedule.optimizer))
    optimizer.build(network.model.trainable_variables)

    def batch_loss(trainable: Any, other: Any, batch: Batch) -> tuple[Any, Any]:
        outputs, other, penalty = network.forward([*trainable, *other], batch.x, training=True)
        return network.keras_loss(batch.y[:, None], outputs, batch.weight) + penalty, other

    def step(state: Any, batch: Batch) -> Any:
        trainable, other, moments = state
        (loss, other), gradients = jax.value_and_grad(batch_loss, has_aux=True)(trainable, other, batch)
        trainable, moments = optimizer.stateless_apply(moments, gradients, trainable)
        return (trainable, other, moments), loss

    start = [variable.numpy() for variable in optimizer.variables]
    state = (network.blank[: network.n_trainable], network.blank[network.n_trainable :], start)
    return compiled(step, state, network.blank_samples(schedule.batch_size), overwrite=(0,)), start


def _unlabelled(x: np.ndarray) -> Batch:
    return Batch(x, *np.zeros((2, len(x)), np.float32))


def _gather(samples: Batch, rows: np.ndarray, length: int) -> Batch:
    """`samples` at `rows`, followed by samples of no weight up to `length`."""
    gathered = Batch(*(np.zeros((length, *values.shape[1:]), np.float32) for values in samples))
    for out, values in zip(gathered, samples, strict=True):
        out[: len(rows)] = values[rows]
    return gathered
