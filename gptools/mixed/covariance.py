"""The genetic covariance of samples: their kinship, alone or plus a Gaussian kernel whose shape is found by REML."""

from dataclasses import dataclass

import numpy as np

from gptools.mixed.among_records import Projection
from gptools.mixed.newton import Likelihood, ai_reml
from gptools.mixed.spectrum import Spectrum, check_size
from gptools.training import Training, once_per_training

# A few hundred samples hardly tell a narrow kernel from noise or a wide one from the kinship, so weak priors keep
# REML off those edges: a log-normal on the bandwidth, and a Dirichlet on the shares of the three variances.
BANDWIDTH_MEDIAN, BANDWIDTH_LOG_SD = 2.5, 0.7
SHARE_PRIOR = 1.0
MOST_STEPS, LONGEST_STEP, ENOUGH_GAIN = 30, 1.5, 0.02


@dataclass(frozen=True)
class Covariance:
    """`additive` times the kinship, plus `gaussian` times exp(-`bandwidth` relative squared distance)."""

    spectrum: Spectrum
    additive: float = 1.0
    gaussian: float = 0.0
    bandwidth: float = 0.0


def squared_distances(cross: np.ndarray, own: np.ndarray, reference_own: np.ndarray) -> np.ndarray:
    """From kinships with the training samples and with self, relative to the mean among the training samples."""
    return np.maximum(own[:, None] + reference_own - 2 * cross, 0) / mean_squared_distance(reference_own)


def mean_squared_distance(own: np.ndarray) -> float:
    return max(2 * float(own.mean()), 1e-6)


@once_per_training
def additive_covariance(training: Training) -> Covariance:
    check_size(training)
    return Covariance(Spectrum.of(training.kinship, training))


@once_per_training
def gaussian_covariance(training: Training) -> Covariance:
    return fit_covariance(training, training.y[:, None])


def fit_covariance(training: Training, y: np.ndarray) -> Covariance:
    """By REML. The columns of `y` share the variances and the bandwidth."""
    check_size(training)
    kinship = training.kinship
    own = np.diagonal(kinship)
    distances, unit = squared_distances(kinship, own, own), mean_squared_distance(own) / 2
    root = np.sqrt(training.weight)[:, None]
    y = y - y.mean(axis=0)
    y -= training.fixed @ np.linalg.lstsq(training.fixed * root, y * root)[0]
    start = np.log([1 / 3 / unit, 1 / 3, 1 / 3, BANDWIDTH_MEDIAN])
    spread = np.sqrt(np.mean(np.square(y * root)))
    additive, gaussian, _, bandwidth = np.exp(_maximise(start, y / spread, distances, training) if spread else start)
    kernel = gaussian * np.exp(-bandwidth * distances) + additive * kinship
    return Covariance(Spectrum.of(kernel, training), float(additive), float(gaussian), float(bandwidth))


def _maximise(start: np.ndarray, y: np.ndarray, distances: np.ndarray, training: Training) -> np.ndarray:
    """The posterior's mode, from the priors'."""

    def posterior(point: np.ndarray) -> Likelihood:
        likelihood, prior = restricted_likelihood(point, y, distances, training), _prior(point - start)
        return likelihood[0] + prior[0], likelihood[1] + prior[1], likelihood[2] + prior[2]

    def reach(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lowest = point - LONGEST_STEP
        # Where the markers explain everything, the residual variance would fall until the matrix is singular.
        lowest[2] = min(point[2], max(lowest[2], point[:3].max() - 12, -20))
        return lowest, point + LONGEST_STEP

    found = ai_reml(posterior, start, reach=reach, enough_gain=ENOUGH_GAIN, most_steps=MOST_STEPS)
    return found.point + found.step if found.converged else found.point


def restricted_likelihood(point: np.ndarray, y: np.ndarray, distances: np.ndarray, training: Training) -> Likelihood:
    """At the logarithms of the three variances and the bandwidth."""
    additive, gaussian, residual, bandwidth = np.exp(point)
    kinship, noise, kernel = training.kinship, residual / training.weight, np.exp(-bandwidth * distances)
    projection = Projection(additive * kinship + gaussian * kernel, noise, training.fixed)
    changes = [(additive, kinship), (gaussian, kernel), (1.0, noise), (-gaussian * bandwidth, kernel * distances)]
    return projection.likelihood(y, changes)


def _prior(offset: np.ndarray) -> Likelihood:
    """The priors' log density, slope and curvature, at an offset from their mode."""
    shares = np.exp(offset[:3]) / np.exp(offset[:3]).sum()
    # Where the prior holds a variance off zero, the likelihood bends by this much more than its average information.
    curvature = np.diag([SHARE_PRIOR, SHARE_PRIOR, SHARE_PRIOR, BANDWIDTH_LOG_SD**-2])
    curvature[:3, :3] += 3 * SHARE_PRIOR * (np.diag(shares) - np.outer(shares, shares))
    slope = np.append(SHARE_PRIOR * (1 - 3 * shares), -offset[3] / BANDWIDTH_LOG_SD**2)
    return SHARE_PRIOR * np.log(shares).sum() - (offset[3] / BANDWIDTH_LOG_SD) ** 2 / 2, slope, curvature
