"""The dense and convolutional networks of GMStool (Jeong, Kim and Kim 2020) and of Gill et al. (2022)."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gptools._numerics.folds import draw_held_out
from gptools._util.errors import InputError, examples
from gptools.genotypes import Genotypes, genome_order
from gptools.models.base import GenomicClassifier, GenomicModel, GenomicRegressor
from gptools.models.inputs import encode, inputs_per_marker
from gptools.models.networks.layers import ARCHITECTURES, Design, keras_model
from gptools.models.networks.training import Samples, Schedule, forward, train
from gptools.models.screen import screen_markers
from gptools.training import Training

VALIDATION_SHARE = 0.2

_PAPERS = {"standardise": False, "start_scale": 1.0, "momentum": 0.99, "max_markers": None}
_GMSTOOL = {**_PAPERS, "epochs": 1000, "patience": 30, "batches": 20, "decay": 0.0003, "one_hot": False}
_GILL = {**_PAPERS, "epochs": None, "patience": None, "batches": 50, "decay": 0.0, "one_hot": True}


def _named(**settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: {"architecture": name, **values} for name, values in settings.items()}


PAPER_SETTINGS = _named(
    gmstool_dnn={**_GMSTOOL, "learning_rate": 0.001, "l1": 0.3, "l2": 0.3},
    gmstool_cnn={**_GMSTOOL, "learning_rate": 0.003, "l1": 0.1, "l2": 0.1, "strided": True},
    gill_dnn={**_GILL, "learning_rate": 0.003, "l1": 0.0, "l2": 0.0},
    gill_cnn={**_GILL, "learning_rate": 0.003, "l1": 0.0, "l2": 0.0, "strided": False},
)
"""Constructor arguments, `architecture` among them, that give each network as its paper does."""

_STANDARD = {"epochs": 30, "patience": 6, "l2": 0.0001, "standardise": True, "start_scale": 0.3, "max_markers": 5000}

STANDARD_SETTINGS = _named(
    gmstool_dnn={**_STANDARD, "learning_rate": 0.002},
    gmstool_cnn={**_STANDARD, "learning_rate": 0.003, "strided": True},
    gill_dnn={**_STANDARD, "learning_rate": 0.002},
    gill_cnn={**_STANDARD, "learning_rate": 0.003, "strided": True},
)
"""The same for a laptop's budget and a trait in any unit."""


class _Network(GenomicModel):
    stored: ClassVar[tuple[str, ...]] = ("seen_", "input_centre_", "input_scale_", "weights_")
    without_covariates: Any

    def __init__(
        self,
        architecture: str = "gmstool_dnn",
        *,
        epochs: int | None = 30,
        patience: int | None = 6,
        batches: int | None = None,
        batch_size: int = 32,
        learning_rate: float = 0.003,
        decay: float = 0.0003,
        l1: float = 0.0,
        l2: float = 0.0001,
        start_scale: float = 0.3,
        momentum: float = 0.8,
        standardise: bool = True,
        strided: bool = True,
        one_hot: bool = False,
        max_markers: int | None = None,
        random_state: int | None = 1,
    ) -> None:
        self.architecture = architecture
        self.epochs = epochs
        self.patience = patience
        self.batches = batches
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.decay = decay
        self.l1 = l1
        self.l2 = l2
        self.start_scale = start_scale
        self.momentum = momentum
        self.standardise = standardise
        self.strided = strided
        self.one_hot = one_hot
        self.max_markers = max_markers
        self.random_state = random_state

    def to_keras(self) -> Any:
        """A Keras model with the fitted weights. It takes `inputs(X)`, and gives logits or the scaled trait."""
        check_is_fitted(self)
        model = keras_model(self._design())
        for variable, values in zip(
            model.trainable_variables + model.non_trainable_variables, self.weights_, strict=True
        ):
            variable.assign(values)
        return model

    def inputs(self, X: Any) -> np.ndarray:
        """Samples x inputs as the first layer gets them. They come from the markers at the positions `seen_`."""
        return self._scaled(encode(self.view(X), self.one_hot, self.seen_))

    def _fit(self, training: Training) -> None:
        self._check_settings()
        training, rng = self.without_covariates(training), np.random.default_rng(self.random_state)
        held = np.zeros(len(training.y), bool)
        if self.patience is not None:
            held = draw_held_out(len(held), VALIDATION_SHARE, groups=training.groups, seed=rng)
        g, learning = training.genotypes, training.take(~held)
        seen = screen_markers(learning, self.max_markers, classes=is_classifier(self))
        self.seen_ = seen[genome_order(g.markers.iloc[seen])]
        inputs = encode(g, self.one_hot, self.seen_)
        self.input_centre_, self.input_scale_ = self._input_scaling(inputs)
        x, y = self._scaled(inputs), self._scaled_target(training)

        def part(rows: np.ndarray) -> Samples:
            return Samples(x[rows], y[rows], training.weight[rows] / training.weight[rows].mean())

        self.weights_, self.history_ = train(
            self._design(),
            Schedule(self.learning_rate, self.decay, self._batch_size(len(learning.y))),
            part(~held),
            epochs=self.epochs or (100 if is_classifier(self) else 50),
            rng=rng,
            start_scale=self.start_scale,
            validation=part(held) if held.any() else None,
            patience=self.patience,
        )

    def _outputs(self, g: Genotypes) -> np.ndarray:
        return forward(self._design(), self.weights_, self._scaled(encode(g, self.one_hot, self.seen_))).astype(float)

    def _design(self) -> Design:
        n_inputs = len(self.seen_) * inputs_per_marker(self.ploidy_, self.one_hot)
        n_classes = len(self.classes_) if is_classifier(self) else 0
        return Design(self.architecture, n_inputs, n_classes, self.l1, self.l2, self.momentum, self.strided)

    def _input_scaling(self, inputs: np.ndarray) -> tuple[np.ndarray, float]:
        if self.standardise:  # One scale for all, as a scale for each would inflate the rare alleles.
            return inputs.mean(axis=1), float(np.sqrt(inputs.var(axis=1).mean())) or 1.0
        centre, scale = (0, 1) if self.one_hot else (-1, self.ploidy_ + 1)
        return np.full(len(inputs), centre, np.float32), float(scale)

    def _scaled(self, inputs: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((inputs.T - self.input_centre_) / np.float32(self.input_scale_))

    def _batch_size(self, n: int) -> int:
        if self.batches is None:
            return self.batch_size
        size = max(2, round(n / self.batches))  # Batch normalisation needs two samples.
        step = 2 ** max(0, size.bit_length() - 4)  # Splits of nearly one size then share a compiled loop.
        return round(size / step) * step

    def _check_settings(self) -> None:
        if self.architecture not in ARCHITECTURES:
            raise InputError(f'There is no architecture "{self.architecture}". Use {examples(ARCHITECTURES, most=9)}.')
        least = {"epochs": 1, "patience": 1, "batches": 1, "batch_size": 2}
        for name, limit in (least | dict.fromkeys(("learning_rate", "decay", "l1", "l2", "momentum"), 0)).items():
            if (value := getattr(self, name)) is not None and not value >= limit:
                raise InputError(f"A network's {name} must be at least {limit}, not {value}.")
        if not self.start_scale > 0:
            raise InputError(f"A network's start_scale must be above 0, not {self.start_scale}.")

    @abstractmethod
    def _scaled_target(self, training: Training) -> np.ndarray: ...


class Network(GenomicRegressor, _Network):
    """A Keras network for a quantitative trait. `PAPER_SETTINGS` and `STANDARD_SETTINGS` hold sets of arguments.

    - `architecture`: "gmstool_dnn", "gmstool_cnn", "gill_dnn" or "gill_cnn". Markers enter in genome order.
    - `epochs`: at most so many. None is Gill's 50, or 100 for classes.
    - `patience`: a fifth of the samples is held out, in whole groups, and training returns to its best epoch after
      so many without a better one. None trains on all samples for all epochs.
    - `batches`: the number of batches in an epoch; if None, `batch_size` decides.
    - `learning_rate`, `decay`: Adamax runs at learning_rate / (1 + decay x batches so far).
    - `l1`, `l2`: penalties on the first layer; the second of "gmstool_dnn" gets two thirds of them.
    - `start_scale`: multiplies the random starting kernels. What training does not overwrite of them stays as
      noise in the predictions, most of all for new families.
    - `momentum`: of batch normalisation's running means.
    - `standardise`: centre and scale the inputs and the trait. Otherwise the trait is raw, and a dosage enters as
      (dosage + 1) / (ploidy + 1).
    - `strided`: the convolutions step by 4, 3 and 2 instead of 1.
    - `max_markers`: a cap, applied by `screen_markers` without the held-out samples.

    After `fit`, `history_` has each epoch's training_loss and validation_loss, penalties included.
    """

    stored: ClassVar[tuple[str, ...]] = (*_Network.stored, "target_centre_", "target_scale_")

    def _scaled_target(self, training: Training) -> np.ndarray:
        y = training.y
        self.target_centre_, self.target_scale_ = (float(y.mean()), float(y.std())) if self.standardise else (0.0, 1.0)
        return (y - self.target_centre_) / (self.target_scale_ or 1)

    def _predict(self, g: Genotypes) -> np.ndarray:
        return self.target_centre_ + self.target_scale_ * self._outputs(g)[:, 0]


class NetworkClassifier(GenomicClassifier, _Network):
    """A Keras network for classes, with a sigmoid output for two and a softmax for more. Arguments as `Network`."""

    def _scaled_target(self, training: Training) -> np.ndarray:
        return training.y

    def _predict(self, g: Genotypes) -> np.ndarray:
        logits = self._outputs(g)
        return softmax(np.column_stack([np.zeros(len(g)), logits]) if len(self.classes_) == 2 else logits, axis=1)
