"""Keras networks as genomic models. Keras and JAX are loaded on first use."""

from __future__ import annotations  # scikit-learn reads the signature, which names Keras.

import json
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gptools._numerics.folds import draw_held_out
from gptools._util.errors import InputError, examples
from gptools.genotypes import Genotypes, genome_order
from gptools.models.base import GenomicClassifier, GenomicModel, GenomicRegressor, Samples
from gptools.models.inputs import by_marker, encode, inputs_per_marker
from gptools.models.networks.configs import PROBE_SIZES, SavedLayers, check_config, from_config, to_config
from gptools.models.screen import screen_markers
from gptools.training import Training

if TYPE_CHECKING:
    import keras

    from gptools.models.networks.building import Design
    from gptools.models.networks.training import CompiledNetwork

VALIDATION_SHARE = 0.2
_LAYER_SETTINGS = ("l1", "l2", "momentum", "strided")  # For the named architectures only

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


@dataclass(eq=False, repr=False)
class _Network(GenomicModel):
    stored: ClassVar[tuple[str, ...]] = ("seen_", "input_centre_", "input_scale_", "weights_")

    architecture: Callable[[int], keras.Model] | str = "gmstool_dnn"
    _: KW_ONLY
    epochs: int | None = 30
    patience: int | None = 6
    batches: int | None = None
    batch_size: int = 32
    optimizer: keras.Optimizer | str = "adamax"
    learning_rate: float = 0.003
    decay: float = 0.0003
    l1: float = 0.0
    l2: float = 0.0001
    start_scale: float | None = None
    momentum: float = 0.8
    standardise: bool = True
    strided: bool = True
    one_hot: bool = False
    max_markers: int | None = None
    random_state: int | None = 1

    def to_keras(self) -> keras.Model:
        """A Keras model with the fitted weights. It takes `inputs(X)`, and gives logits or the scaled trait."""
        from gptools.models.networks.building import with_weights

        check_is_fitted(self)
        return with_weights(self._design(), self.weights_)

    def inputs(self, X: Samples) -> np.ndarray:
        """Prepare samples for the model of `to_keras`.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        numpy.ndarray
            Samples x inputs as the first layer gets them. They come from the markers at the positions `seen_`.
        """
        return self._scaled(encode(self.view(X), self.one_hot, self.seen_))

    def explain(self, X: Samples) -> np.ndarray:
        """Each marker's part in each prediction, as integrated gradients from the average training line.

        Parameters
        ----------
        X
            Genotypes, or samples x markers.

        Returns
        -------
        Samples x markers, and x classes for a classifier. With `expected_value_` they add up to the prediction; for
        classes, to logits whose softmax is `predict_proba`.
        """
        x = self.inputs(X)
        terms = self._network().integrated_gradients(self.weights_, x, self._average_inputs())
        return by_marker(self._unscaled(terms), self.seen_, len(self.markers_))

    @property
    def expected_value_(self) -> float | np.ndarray:
        """The prediction for the average training line; for a classifier, each class's logit."""
        check_is_fitted(self)
        return self._score(self._average_inputs())[0]

    def saved_settings(self) -> dict[str, Any]:
        """The arguments as JSON values. A Keras function or optimizer is replaced by its config."""
        settings = super().saved_settings()
        if not isinstance(self.architecture, str):
            settings["architecture"] = self._saved_layers().saved()
        if not isinstance(self.optimizer, str):
            settings["optimizer"] = to_config(self.optimizer)
        return settings

    @classmethod
    def from_saved_settings(cls, settings: dict[str, Any]) -> Self:
        check_config(settings)
        model = cls(**settings)
        if isinstance(model.architecture, dict):
            model.architecture = SavedLayers.from_saved(model.architecture)
        if isinstance(model.optimizer, dict):
            model.optimizer = from_config(model.optimizer)
        return model

    def _fit(self, training: Training) -> None:
        from gptools.models.networks.training import Batch, Schedule, train

        self._check_settings()
        training = self.without_covariates(training)
        rng = np.random.default_rng(self.random_state)
        held = np.zeros(len(training.y), bool)
        if self.patience is not None:
            held = draw_held_out(len(held), VALIDATION_SHARE, groups=training.groups, seed=rng)
        g, learning = training.genotypes, training.take(~held)
        seen = screen_markers(learning, self.max_markers, classes=is_classifier(self))
        self.seen_ = seen[genome_order(g.markers.iloc[seen])]
        inputs = encode(g, self.one_hot, self.seen_)
        self.input_centre_, self.input_scale_ = self._input_scaling(inputs)
        x, y = self._scaled(inputs), self._scaled_target(training)

        def part(rows: np.ndarray) -> Batch:
            return Batch(x[rows], y[rows], training.weight[rows] / training.weight[rows].mean())

        design, named = self._new_design(), isinstance(self.architecture, str)
        self._fitted_design = design if named else design.frozen()
        self.weights_, self.history_ = train(
            self._fitted_design,
            Schedule(self._optimizer_config(), is_classifier(self), self._batch_size(len(learning.y))),
            design.start(int(rng.integers(2**31)), self.start_scale or (0.3 if named else 1.0)),
            part(~held),
            epochs=self.epochs or (100 if is_classifier(self) else 50),
            rng=rng,
            validation=part(held) if held.any() else None,
            patience=self.patience,
        )

    def _design(self) -> Design:
        """A model that was loaded works its design out from its settings."""
        return getattr(self, "_fitted_design", None) or self._new_design()

    def _new_design(self) -> Design:
        from gptools.models.networks.building import Design
        from gptools.models.networks.papers import Published

        self._check_settings()
        function = self.architecture
        if isinstance(function, str):
            function = Published(function, self.l1, self.l2, self.momentum, self.strided)
        n_classes = len(self.classes_) if is_classifier(self) else 0
        per_marker = inputs_per_marker(self.ploidy_, self.one_hot)
        return Design.of(function, len(self.seen_), per_marker, n_classes if n_classes > 2 else 1)

    def _network(self) -> CompiledNetwork:
        from gptools.models.networks.training import compiled_network, keras_lock

        with keras_lock:
            return compiled_network(self._design(), is_classifier(self))

    def _saved_layers(self) -> SavedLayers:
        from gptools.models.networks.building import saved_layers

        self._check_settings()
        design = getattr(self, "_fitted_design", None)
        function: Any = design.function if design else self.architecture
        return function if isinstance(function, SavedLayers) else saved_layers(function, PROBE_SIZES[0])

    def _optimizer_config(self) -> str:
        from gptools.models.networks.backend import keras

        optimizer = self.optimizer
        if isinstance(optimizer, str):
            rate = keras.optimizers.schedules.InverseTimeDecay(self.learning_rate, 1, self.decay)
            try:
                optimizer = keras.optimizers.get({"class_name": optimizer, "config": {"learning_rate": rate}})
            except ValueError, TypeError:
                raise InputError(f'Keras has no optimizer "{optimizer}". Use "adamax", "adam" or "sgd".') from None
        if optimizer.use_ema:
            raise InputError("A network's optimizer cannot average the weights. Leave out use_ema.")
        config = to_config(optimizer)
        config["config"]["name"] = "optimizer"  # Keras numbers its names, and each would be compiled anew.
        return json.dumps(config)

    def _average_inputs(self) -> np.ndarray:
        average = Genotypes.from_numpy(np.asarray(self.fill_)[None], ploidy=self.ploidy_)
        return self.inputs(replace(average, markers=self.markers_))

    def _score(self, x: np.ndarray) -> np.ndarray:
        """The trait, or each class's logit, for scaled inputs."""
        return getattr(self, "target_centre_", 0.0) + self._unscaled(self._network().outputs(self.weights_, x))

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
        if isinstance(self.architecture, str):
            if self.architecture not in PAPER_SETTINGS:
                names = examples(PAPER_SETTINGS, most=9)
                raise InputError(f'There is no architecture "{self.architecture}". Use a Keras function, or {names}.')
        elif not callable(self.architecture) or hasattr(self.architecture, "layers"):
            raise InputError(
                "A network's architecture is a function that takes the number of markers and returns a Keras model. "
                "Write Network(cnn), not Network(cnn(n_markers))."
            )
        elif unused := [name for name in _LAYER_SETTINGS if getattr(self, name) != getattr(_Network, name)]:
            raise InputError(f"Only the named architectures take {examples(unused)}. Set it in your function's layers.")
        least = {"epochs": 1, "patience": 1, "batches": 1, "batch_size": 2}
        for name, limit in (least | dict.fromkeys(("learning_rate", "decay", "l1", "l2", "momentum"), 0)).items():
            if (value := getattr(self, name)) is not None and not value >= limit:
                raise InputError(f"A network's {name} must be at least {limit}, not {value}.")
        if self.start_scale is not None and not self.start_scale > 0:
            raise InputError(f"A network's start_scale must be above 0, not {self.start_scale}.")

    @abstractmethod
    def _scaled_target(self, training: Training) -> np.ndarray: ...

    @abstractmethod
    def _unscaled(self, outputs: np.ndarray) -> np.ndarray:
        """Turn the last axis from the network's outputs into the trait's unit, or into a logit for each class."""


class Network(GenomicRegressor, _Network):
    """A Keras network for a quantitative trait. `PAPER_SETTINGS` and `STANDARD_SETTINGS` hold sets of arguments.

    Parameters
    ----------
    architecture
        A function from the number of markers to a Keras model, or "gmstool_dnn", "gmstool_cnn", "gill_dnn" or
        "gill_cnn". Markers enter in genome order. A last `Dense(1)` or softmax is replaced by the output layer that
        the trait needs; after any other ending, that layer is added.
    epochs
        At most so many. None is Gill's 50, or 100 for classes.
    patience
        A fifth of the samples is held out, in whole groups, and training returns to its best epoch after so many
        without a better one. None trains on all samples for all epochs.
    batches, batch_size
        The number of batches in an epoch or, if that is None, of samples in a batch.
    optimizer, learning_rate, decay
        The name of a Keras optimizer, which runs at learning_rate / (1 + decay x batches so far). A Keras optimizer
        itself keeps its own rate.
    l1, l2, momentum, strided
        For the named architectures: penalties on the first layer (the second of "gmstool_dnn" gets two thirds of
        them), the momentum of batch normalisation, and whether the convolutions step by 4, 3 and 2 instead of 1.
    start_scale
        Multiplies the starting kernels. What training does not overwrite of them stays as noise in the predictions,
        most of all for new families. None is 1 for a function, and 0.3 for a named architecture.
    standardise
        Centre and scale the inputs and the trait. Otherwise the trait is raw, and a dosage enters as
        (dosage + 1) / (ploidy + 1).
    one_hot
        Give each marker an input for every whole dosage.
    max_markers
        A cap, applied by `screen_markers` without the held-out samples.
    random_state
        Seeds the held-out samples, the initialisers, dropout and the batches.

    Attributes
    ----------
    history_
        Each epoch's training_loss and validation_loss, penalties included.
    """

    stored: ClassVar[tuple[str, ...]] = (*_Network.stored, "target_centre_", "target_scale_")

    def _scaled_target(self, training: Training) -> np.ndarray:
        y = training.y
        self.target_centre_, self.target_scale_ = (float(y.mean()), float(y.std())) if self.standardise else (0.0, 1.0)
        return (y - self.target_centre_) / (self.target_scale_ or 1)

    def _predict(self, g: Genotypes) -> np.ndarray:
        return self._score(self._scaled(encode(g, self.one_hot, self.seen_)))

    def _unscaled(self, outputs: np.ndarray) -> np.ndarray:
        return self.target_scale_ * outputs[..., 0]


class NetworkClassifier(GenomicClassifier, _Network):
    """A Keras network for classes, with a sigmoid output for two and a softmax for more. Arguments as `Network`."""

    def _scaled_target(self, training: Training) -> np.ndarray:
        return training.y

    def _predict(self, g: Genotypes) -> np.ndarray:
        return softmax(self._score(self._scaled(encode(g, self.one_hot, self.seen_))), axis=1)

    def _unscaled(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * np.array([-0.5, 0.5]) if len(self.classes_) == 2 else outputs
