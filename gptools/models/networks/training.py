"""One training loop for every Keras network, compiled once for each design.

`Model.fit` compiles again for every new model and returns to Python after every batch. Here the weights are plain
arguments of a jitted function that runs several batches a call. No shape depends on the number of samples.
"""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools._util.parallel import abandoned
from gptools.models.networks.layers import Design, keras_model, load_keras, starting_kernel
from gptools.models.networks.runtime import Compiled, borrowed_device

BATCHES_PER_CALL = 8

_keras_lock = threading.RLock()  # Building and tracing a Keras model changes it.


class Samples(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class Schedule:
    """Adamax at `learning_rate` / (1 + `decay` x batches so far)."""

    learning_rate: float
    decay: float
    batch_size: int


def keras_optimizer(schedule: Schedule) -> Any:
    optimizers = load_keras().optimizers
    return optimizers.Adamax(optimizers.schedules.InverseTimeDecay(schedule.learning_rate, 1, schedule.decay))


def keras_loss(design: Design) -> Any:
    losses = load_keras().losses
    if design.n_classes > 2:
        return losses.SparseCategoricalCrossentropy(from_logits=True)
    return losses.BinaryCrossentropy(from_logits=True) if design.n_classes else losses.MeanSquaredError()


def train(
    design: Design,
    schedule: Schedule,
    samples: Samples,
    *,
    epochs: int,
    rng: np.random.Generator,
    start_scale: float = 1.0,
    validation: Samples | None = None,
    patience: int | None = None,
) -> tuple[list[np.ndarray], pd.DataFrame]:
    """Train from a new random start. Return the weights, trainable ones first, and the losses of each epoch.

    With `validation`, training stops after `patience` epochs without a new lowest loss, and the weights of that
    lowest loss are returned. As in Keras, the losses include the penalties.
    """
    with _keras_lock:
        network, (trainer, optimizer_start) = _network(design), _trainer(design, schedule)
    state = (*network.start(rng, start_scale), optimizer_start)
    best, best_loss, best_epoch, history = state, np.inf, 0, []
    with borrowed_device() as device:
        for epoch in range(1, epochs + 1):
            order = epoch_batches(len(samples.y), schedule.batch_size, rng)
            training_loss, validation_loss = 0.0, np.nan
            for rows in np.split(order, range(BATCHES_PER_CALL, len(order), BATCHES_PER_CALL)):
                state, loss = trainer.on(device)(state, _gather(samples, rows, BATCHES_PER_CALL), len(rows))
                training_loss += float(loss) / len(order)
            if not np.isfinite(training_loss):
                raise InputError("The network's loss overflowed. Standardise the trait or lower the learning rate.")
            if validation is not None:
                validation_loss = network.evaluate(state[0], state[1], validation, device)[1]
            history.append((epoch, training_loss, validation_loss))
            if validation is None or validation_loss < best_loss:
                best, best_loss, best_epoch = state, validation_loss, epoch
            if epoch - best_epoch >= (patience or epochs) or abandoned():
                break
    weights = [np.array(values) for values in (*best[0], *best[1])]
    return weights, pd.DataFrame(history, columns=["epoch", "training_loss", "validation_loss"])


def epoch_batches(n: int, batch_size: int, rng: np.random.Generator) -> np.ndarray:
    """Batches x samples in a new random order. The last batch is filled up from the first."""
    return np.resize(rng.permutation(n), (-(-n // batch_size), batch_size))


def forward(design: Design, weights: list[np.ndarray], x: np.ndarray) -> np.ndarray:
    """Samples x outputs, for weights as `train` returns them."""
    with _keras_lock:
        network = _network(design)
    count, unlabelled = len(network.blank[0]), Samples(x, *np.zeros((2, len(x)), np.float32))
    with borrowed_device() as device:
        return network.evaluate(weights[:count], weights[count:], unlabelled, device)[0]


class _Network:
    """A Keras model that only describes the computation; it never holds a fit's weights."""

    def __init__(self, design: Design) -> None:
        self.design, self.keras_loss = design, keras_loss(design)
        self.model = keras_model(design, for_loop=True)
        self.blank = [[v.numpy() for v in group] for group in self._variables()]
        # Always as many rows, so that a sample's prediction does not depend on its company.
        self.n_rows = min(32, max(1, 2**21 // design.n_inputs))
        rows = _blank_samples(design, self.n_rows)
        self._evaluate = Compiled(lambda *arguments: self.loss(*arguments, training=False), *self.blank, rows)

    def loss(self, trainable: Any, other: Any, batch: Samples, *, training: bool) -> tuple[Any, Any]:
        """The batch's weighted mean loss with the penalties; then its outputs, the penalties and the new `other`."""
        outputs, other, penalties = self.model.stateless_call(
            trainable, other, batch.x, training=training, return_losses=True
        )
        penalty = sum(penalties, 0.0)
        return self.keras_loss(batch.y[:, None], outputs, batch.weight) + penalty, (outputs, penalty, other)

    def start(self, rng: np.random.Generator, scale: float) -> list[list[np.ndarray]]:
        """New trainable and other variables."""

        def drawn(name: str, blank: np.ndarray) -> np.ndarray:
            if name == "kernel":
                return np.float32(scale) * starting_kernel(blank.shape, self.design.orthogonal_start, rng)
            return rng.integers(2**31, size=2, dtype=np.uint32) if name == "seed_generator_state" else blank

        return [
            [drawn(variable.name, blank) for variable, blank in zip(*group, strict=True)]
            for group in zip(self._variables(), self.blank, strict=True)
        ]

    def evaluate(self, trainable: Any, other: Any, samples: Samples, device: Any) -> tuple[np.ndarray, float]:
        """Samples x outputs, and their mean loss."""
        import jax

        n, variables = len(samples.y), jax.device_put((trainable, other), device)
        parts, mean_loss = [], 0.0
        for rows in np.split(np.arange(n), range(self.n_rows, n, self.n_rows)):
            loss, (outputs, penalty, _) = self._evaluate.on(device)(*variables, _gather(samples, rows, self.n_rows))
            parts.append(np.asarray(outputs)[: len(rows)])
            mean_loss += (float(loss) - float(penalty)) * self.n_rows / max(1, n)
        return np.concatenate(parts), mean_loss + float(penalty)

    def _variables(self) -> tuple[list[Any], list[Any]]:
        return self.model.trainable_variables, self.model.non_trainable_variables


_network = lru_cache(maxsize=12)(_Network)


@lru_cache(maxsize=12)
def _trainer(design: Design, schedule: Schedule) -> tuple[Compiled, list[np.ndarray]]:
    """The compiled function that runs the first `count` of some batches, and the optimizer's starting state."""
    import jax

    network, optimizer = _network(design), keras_optimizer(schedule)
    optimizer.build(network.model.trainable_variables)

    def run_batches(state: Any, batches: Samples, count: Any) -> Any:
        def step(index: Any, carried: Any) -> Any:
            (trainable, other, moments), total = carried
            batch = Samples(*(values[index] for values in batches))
            gradient = jax.value_and_grad(network.loss, has_aux=True)
            (loss, (_, _, other)), gradients = gradient(trainable, other, batch, training=True)
            trainable, moments = optimizer.stateless_apply(moments, gradients, trainable)
            return (trainable, other, moments), total + loss

        return jax.lax.fori_loop(0, count, step, (state, np.float32(0)))

    start = [variable.numpy() for variable in optimizer.variables]
    batches = _blank_samples(design, BATCHES_PER_CALL, schedule.batch_size)
    return Compiled(run_batches, (*network.blank, start), batches, 1), start


def _blank_samples(design: Design, *shape: int) -> Samples:
    return Samples(np.zeros((*shape, design.n_inputs), np.float32), *np.zeros((2, *shape), np.float32))


def _gather(samples: Samples, rows: np.ndarray, length: int) -> Samples:
    """`samples` at `rows`, followed by samples of no weight up to `length`."""
    gathered = Samples(*(np.zeros((length, *rows.shape[1:], *values.shape[1:]), np.float32) for values in samples))
    for out, values in zip(gathered, samples, strict=True):
        out[: len(rows)] = values[rows]
    return gathered
