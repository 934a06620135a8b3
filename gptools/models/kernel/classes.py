"""Class traits: a mixed model on the classes' indicators, with probabilities calibrated on held-out scores."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from scipy.linalg import helmert
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from gptools._util.parallel import serial_blas
from gptools.genotypes import Genotypes
from gptools.mixed.covariance import Covariance, additive_covariance, fit_covariance
from gptools.models.base import GenomicClassifier, Samples
from gptools.models.solution import KernelScore, LinearScore, solve
from gptools.training import Training

PATH_POINTS = 64
STEEPEST = 50.0  # Scores are on the scale of probabilities: this much separates any classes.


def calibrate(scores: np.ndarray, indicators: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """The slope and offsets for which softmax(slope scores + offsets) best predicts the classes (Platt 1999).

    One slope serves all classes, so a rare class costs one parameter. The targets are pulled towards the classes'
    shares by the worth of one sample, which keeps separable classes short of certainty.
    """
    n, shares = len(scores), np.average(indicators, axis=0, weights=weight)
    targets = (n * indicators + shares) / (n + 1)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(point[0] * scores + point[1:], axis=1)
        excess = (np.exp(logs) - targets) * weight[:, None]
        return -weight @ (targets * logs).sum(axis=1), np.append((excess * scores).sum(), excess.sum(axis=0))

    # Without any signal, held-out scores run against the class. A negative slope would learn that artefact.
    bounds = [(0, STEEPEST), *[(None, None)] * len(shares)]
    best = minimize(loss, np.append(0, np.log(shares)), jac=True, bounds=bounds, options={"ftol": 1e-12}).x
    return float(best[0]), best[1:]


class _IndicatorModel(GenomicClassifier, LinearScore):
    """The score of a class is its logit."""

    @property
    def expected_value_(self) -> np.ndarray:
        """The probabilities for the training samples' mean genotype, from which `explain` counts."""
        return softmax(self._score_at_mean())

    @serial_blas()
    def explain(self, X: Samples) -> np.ndarray:
        """Each marker's part in each probability.

        The logits' integrated gradients are carried through the softmax by its mean slope along their way.

        Parameters
        ----------
        X
            The samples to explain.

        Returns
        -------
        numpy.ndarray
            Samples x markers x classes. With `expected_value_` they add up to `predict_proba`.
        """
        logits = self._attributions(self.view(X))
        start, change = self._score_at_mean(), logits.sum(axis=1)
        points, widths = np.polynomial.legendre.leggauss(PATH_POINTS)
        path = softmax(start + (points[:, None] + 1) / 2 * change[:, None], axis=2)
        weighted = path * widths[:, None] / 2
        return logits @ (weighted.sum(axis=1)[:, None] * np.eye(len(start)) - weighted.mT @ path)

    def _fit(self, training: Training) -> None:
        indicators = np.eye(len(self.classes_))[training.y]
        covariance = self._covariance(training, indicators)
        fit = solve(training, indicators, covariance)
        # The genetic part of each held-out prediction: new samples come without covariates.
        scores = indicators - fit.errors - training.fixed[:, 1:] @ fit.covariate_effects
        slope, offsets = calibrate(scores, indicators, training.weight)
        logits = replace(fit, effects=slope * fit.effects, dual_coef=slope * fit.dual_coef)
        self._keep(training, replace(logits, intercept=slope * fit.intercept + offsets), covariance)

    def _predict(self, g: Genotypes) -> np.ndarray:
        return softmax(self._score(g), axis=1)

    @abstractmethod
    def _covariance(self, training: Training, indicators: np.ndarray) -> Covariance: ...


class GBLUPClassifier(_IndicatorModel):
    """GBLUP on each class's indicator, with one kinship and one variance ratio for all classes.

    The probabilities are calibrated on predictions of each training sample without its group. After `fit`:
    `effects_` as markers x classes, and `intercept_`, both on the scale of logits.
    """

    def _covariance(self, training: Training, indicators: np.ndarray) -> Covariance:
        return additive_covariance(training)


class RKHSClassifier(_IndicatorModel, KernelScore):
    """`GBLUPClassifier` with the covariance of `RKHS`: the kinship plus a Gaussian kernel."""

    def _covariance(self, training: Training, indicators: np.ndarray) -> Covariance:
        # The indicators add up to 1, so they hold one column less than they have.
        contrasts = indicators @ helmert(len(self.classes_)).T
        return fit_covariance(training, contrasts if contrasts.size else indicators)
