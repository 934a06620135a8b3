"""Class traits: a mixed model on each class's indicator, and probabilities calibrated on held-out scores."""

from typing import Any, ClassVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from gptools.genotypes import Genotypes
from gptools.models.base import GenomicClassifier
from gptools.models.bayes import marker_effects
from gptools.models.spectrum import additive_spectrum
from gptools.training import Training


def calibrate(scores: np.ndarray, codes: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """The slope and offsets for which softmax(slope scores + offsets) best predicts the classes."""
    n, k = scores.shape
    targets = np.eye(k)[codes]
    targets = (n * targets + np.average(targets, axis=0, weights=weight)) / (n + 1)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(point[0] * scores + point[1:], axis=1)
        slope = (np.exp(logs) - targets) * weight[:, None]
        return -weight @ (targets * logs).sum(axis=1), np.append((slope * scores).sum(), slope.sum(axis=0))

    best = minimize(loss, np.zeros(k + 1), jac=True, bounds=[(0, None)] + [(None, None)] * k).x
    return float(best[0]), best[1:]


class GBLUPClassifier(GenomicClassifier):
    """GBLUP on class indicators, with calibrated probabilities."""

    stored: ClassVar[tuple[str, ...]] = ("effects_", "centre_", "means_")

    def _fit(self, training: Training) -> None:
        indicators, spectrum = np.eye(len(self.classes_))[training.y], additive_spectrum(training)
        penalty = spectrum.penalty(indicators)
        coefficients = spectrum.solve(indicators, penalty)
        fixed = training.fixed @ spectrum.fixed_effects(indicators, coefficients)
        scores = indicators - fixed - spectrum.held_out_errors(indicators, penalty, training.groups)
        slope, self.centre_ = calibrate(scores, training.y, training.weight)
        self.effects_, self.means_ = slope * marker_effects(training.genotypes, coefficients), training.genotypes.means

    def _predict(self, g: Genotypes) -> np.ndarray:
        parts = g.map_blocks(lambda block: g.dosages(block, centre=self.means_).T @ self.effects_[block])
        return softmax(sum(parts, self.centre_), axis=1)

    def explain(self, X: Any) -> np.ndarray:
        """Samples x markers x classes: SHAP values of the logits."""
        return self.view(X).dosages(centre=self.means_).T[:, :, None] * self.effects_
