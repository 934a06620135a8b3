"""The genetic covariance of samples: their kinship, alone or plus a Gaussian kernel whose shape is found by REML."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from gptools.mixed.additive import once_per_training
from gptools.mixed.spectrum import Spectrum, check_size
from gptools.training import Training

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
    """Average-information REML (Gilmour et al. 1995). The columns of `y` share the variances and the bandwidth."""
    check_size(training)
    kinship = training.kinship
    own = np.diagonal(kinship)
    distances, unit = squared_distances(kinship, own, own), mean_squared_distance(own) / 2
    root = np.sqrt(training.weight)[:, None]
    y = y - y.mean(axis=0)
    y -= training.fixed @ np.linalg.lstsq(training.fixed * root, y * root)[0]
    start = np.log([1 / 3 / unit, 1 / 3, 1 / 3, BANDWIDTH_MEDIAN])
    spread = np.sqrt(np.mean(np.square(y * root)))
    additive, gaussian, _, bandwidth = np.exp(ai_reml(start, y / spread, distances, training) if spread else start)
    kernel = gaussian * np.exp(-bandwidth * distances) + additive * kinship
    return Covariance(Spectrum.of(kernel, training), float(additive), float(gaussian), float(bandwidth))


def ai_reml(start: np.ndarray, y: np.ndarray, distances: np.ndarray, training: Training) -> np.ndarray:
    """Newton's steps from the priors' mode. A step that loses is halved."""
    point, step, best = start, np.zeros_like(start), -np.inf
    for _ in range(MOST_STEPS):
        trial = point + step
        likelihood, prior = restricted_likelihood(trial, y, distances, training), _prior(trial - start)
        value, slope, information = likelihood[0] + prior[0], likelihood[1] + prior[1], likelihood[2] + prior[2]
        if value < best:
            step /= 2
            continue
        point, best, step = trial, value, np.linalg.solve(information, slope)
        step *= LONGEST_STEP / max(LONGEST_STEP, np.abs(step).max())
        if step @ slope < 2 * ENOUGH_GAIN:
            return point + step
        # Where the markers explain everything, the residual variance would fall until the matrix is singular.
        if point[2] < point[:3].max() - 12 or point[2] < -20:
            break
    return point


def restricted_likelihood(
    point: np.ndarray, y: np.ndarray, distances: np.ndarray, training: Training
) -> tuple[float, np.ndarray, np.ndarray]:
    """Its logarithm, slope and average information, at the logarithms of the three variances and the bandwidth."""
    additive, gaussian, residual, bandwidth = np.exp(point)
    kinship, noise, n_columns = training.kinship, residual / training.weight, y.shape[1]
    kernel = np.exp(-bandwidth * distances)
    precision, log_det = _precision(additive * kinship + gaussian * kernel, noise, training.fixed)
    solved, narrowing = precision @ y, kernel * distances
    changes = [(additive, kinship), (gaussian, kernel), (-gaussian * bandwidth, narrowing)]
    moved = np.insert([size * (matrix @ solved) for size, matrix in changes], 2, noise[:, None] * solved, axis=0)
    traces = np.insert([size * np.vdot(precision, matrix) for size, matrix in changes], 2, precision.diagonal() @ noise)
    slope = np.einsum("psc,sc->p", moved, solved) - n_columns * traces
    information = np.einsum("psc,qsc->pq", moved, precision @ moved)
    return -(n_columns * log_det + np.vdot(y, solved)) / 2, slope / 2, information / 2


def _precision(genetic: np.ndarray, noise: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, float]:
    """REML's projection P, and the log determinants that go with it. `genetic` is overwritten."""
    genetic[np.diag_indices_from(genetic)] += noise
    factor, failed = dpotrf(genetic.T, lower=True, overwrite_a=True)
    if failed:
        return np.zeros_like(genetic), np.inf
    log_det = 2 * np.log(factor.diagonal()).sum()
    lower = dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = np.add(lower, lower.T, order="C")
    inverse[np.diag_indices_from(inverse)] /= 2
    solved = inverse @ fixed
    gram = fixed.T @ solved
    inverse -= solved @ np.linalg.solve(gram, solved.T)
    return inverse, log_det + np.linalg.slogdet(gram)[1]


def _prior(offset: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The priors' log density, slope and curvature, at an offset from their mode."""
    shares = np.exp(offset[:3]) / np.exp(offset[:3]).sum()
    # Where the prior holds a variance off zero, the likelihood bends by this much more than its average information.
    curvature = np.diag([SHARE_PRIOR, SHARE_PRIOR, SHARE_PRIOR, BANDWIDTH_LOG_SD**-2])
    curvature[:3, :3] += 3 * SHARE_PRIOR * (np.diag(shares) - np.outer(shares, shares))
    slope = np.append(SHARE_PRIOR * (1 - 3 * shares), -offset[3] / BANDWIDTH_LOG_SD**2)
    return SHARE_PRIOR * np.log(shares).sum() - (offset[3] / BANDWIDTH_LOG_SD) ** 2 / 2, slope, curvature
