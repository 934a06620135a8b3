"""Regression on a Gaussian kernel of the distances between genotypes."""

from typing import Any, ClassVar

import numpy as np
from scipy.optimize import minimize_scalar

from gptools import reml
from gptools.genotypes import Genotypes
from gptools.kinship import kinship_scale, kinship_with
from gptools.models.base import GenomicRegressor
from gptools.models.spectrum import Spectrum, once_per_training
from gptools.parallel import serial_blas
from gptools.training import Training

BANDWIDTH_BOUNDS = (0.05, 10.0)
PATH_POINTS = 24


def squared_distances(cross: np.ndarray, own: np.ndarray, reference_own: np.ndarray) -> np.ndarray:
    return np.maximum(own[:, None] + reference_own - 2 * cross, 0)


def mean_distance(own: np.ndarray) -> float:
    """The mean squared distance between training samples, from their kinships with themselves."""
    return 2 * float(own.mean()) or 1.0


@once_per_training
def gaussian_spectrum(training: Training) -> tuple[float, Spectrum]:
    """The bandwidth of the highest restricted likelihood, and the spectrum of its kernel."""
    own = np.diagonal(training.kinship)
    distances = squared_distances(training.kinship, own, own) / mean_distance(own)

    def deviance(log_bandwidth: float) -> float:
        kernel = np.exp(-np.exp(log_bandwidth) * distances)
        return -reml.fit_kernel(kernel, training.y, training.fixed, training.weight).log_likelihood

    bandwidth = float(np.exp(minimize_scalar(deviance, bounds=np.log(BANDWIDTH_BOUNDS), options={"xatol": 0.3}).x))
    return bandwidth, Spectrum.of(np.exp(-bandwidth * distances), training)


class RKHS(GenomicRegressor):
    """Gaussian-kernel regression (Gianola and van Kaam 2008), with the bandwidth and variances by REML."""

    stored: ClassVar[tuple[str, ...]] = (
        "reference_", "own_", "bandwidth_", "penalty_", "coefficients_", "intercept_", "expected_value_",
    )  # fmt: skip

    def _fit(self, training: Training) -> None:
        self.bandwidth_, spectrum = gaussian_spectrum(training)
        self.reference_, self.own_ = training.genotypes, np.diagonal(training.kinship).copy()
        self.penalty_ = spectrum.penalty(training.y)
        self.coefficients_ = spectrum.solve(training.y, self.penalty_)
        self.intercept_ = float(spectrum.fixed_effects(training.y, self.coefficients_)[0])
        self.expected_value_ = self.intercept_ + float(self._kernel(self.own_) @ self.coefficients_)
        self.held_out_errors_ = spectrum.held_out_errors(training.y, self.penalty_, training.groups)

    def _kernel(self, distances: np.ndarray) -> np.ndarray:
        return np.exp(-self.bandwidth_ / mean_distance(self.own_) * distances)

    def _predict(self, g: Genotypes) -> np.ndarray:
        cross, own = kinship_with(g, self.reference_)
        return self.intercept_ + self._kernel(squared_distances(cross, own, self.own_)) @ self.coefficients_

    @serial_blas()
    def explain(self, X: Any) -> np.ndarray:
        """Samples x markers: integrated gradients from the training mean. Rows sum to prediction - `expected_value_`."""
        g, reference = self.view(X), self.reference_
        cross, own = kinship_with(g, reference)
        towards, outwards = np.zeros_like(cross), np.zeros(len(g))
        points, widths = np.polynomial.legendre.leggauss(PATH_POINTS)
        for t, width in zip((points + 1) / 2, widths / 2, strict=True):
            slope = self._kernel(squared_distances(t * cross, t * t * own, self.own_)) * (width * self.coefficients_)
            towards += slope
            outwards += t * slope.sum(axis=1)
        rate = 2 * self.bandwidth_ / mean_distance(self.own_) / kinship_scale(reference)

        def part(block: slice) -> np.ndarray:
            centred = g.dosages(block, centre=reference.means).T
            pull = towards @ reference.dosages(block, centre=reference.means).T
            return rate * centred * (pull - outwards[:, None] * centred)

        return np.hstack(list(reference.map_blocks(part)))
