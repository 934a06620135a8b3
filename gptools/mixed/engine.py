"""REML for y = Xb + the sum of Z u + e, where each u has one variance times a relationship of any kind.

The residual variance of a record is Ve over its weight. GBLUP is the case of one term, for which `reml` has a shortcut.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from gptools._util.parallel import serial_blas
from gptools.mixed.among_records import AmongRecords
from gptools.mixed.equations import Equations
from gptools.mixed.newton import Likelihood, ai_reml
from gptools.mixed.reml import check_degrees_of_freedom
from gptools.mixed.terms import Model, Solved, Term, indicators

__all__ = ["Fit", "Term", "fit", "indicators", "prior", "solve"]

RESIDUAL = "residual"
LEAST_SHARE = 1e-6  # Of the records' variance: the boundary of each estimate
LONGEST_STEP = 30  # The factor by which a variance may change in one step


@dataclass(frozen=True, eq=False)
class Fit:
    variances: dict[str, float]
    residual_variance: float
    fixed_effects: np.ndarray
    effects: dict[str, np.ndarray]
    residuals: np.ndarray
    standard_errors: dict[str, float]
    """Of the estimated variances, by term and "residual". One at its boundary has none."""
    at_boundary: tuple[str, ...]
    """Those whose estimate is next to 0, or at the residual's floor."""
    _solved: Solved

    @serial_blas()
    def error_variances(self, name: str) -> np.ndarray:
        """The prediction error variance of each of a term's levels. It allows for the estimated fixed effects."""
        return self._solved.error_variances(name).clip(0)

    @serial_blas()
    def error_covariances(self, name: str, right: np.ndarray) -> np.ndarray:
        """The covariance of a term's prediction errors, times a vector or matrix."""
        return self._solved.error_covariances(name, right)

    @serial_blas()
    def fixed_error_covariances(self, right: np.ndarray) -> np.ndarray:
        """`fixed_covariance` times a vector or matrix, without forming it."""
        return self._solved.fixed_error_covariances(right)

    @cached_property
    @serial_blas()
    def log_likelihood(self) -> float:
        """The restricted one, less a constant and half the log determinant of each term's `precision`."""
        return self._solved.likelihood()[0]

    @cached_property
    def fixed_covariance(self) -> np.ndarray:
        return self.fixed_error_covariances(np.eye(len(self.fixed_effects)))

    @cached_property
    @serial_blas()
    def fixed_error_variances(self) -> np.ndarray:
        """The diagonal of `fixed_covariance`, which is far cheaper when there are thousands of fixed effects."""
        return self._solved.fixed_error_variances()


@serial_blas()
def fit(
    y: np.ndarray,
    fixed: np.ndarray | sparse.csr_array,
    terms: Mapping[str, Term],
    weight: np.ndarray | None = None,
    residual_floor: float = 0,
    *,
    start: Mapping[str, float] | None = None,
    enough_gain: float = 1e-3,
) -> Fit:
    """Estimate the variances by REML, and the effects at those variances.

    Parameters
    ----------
    y
        The records.
    fixed
        Records x fixed effects, dense or sparse, of full rank.
    terms
        The random effects, by name.
    weight
        The precision of each record.
    residual_floor
        The least residual variance, where errors are known from replicated plots.
    start
        Variances to start from, by term and "residual", such as those of a similar fit.
    enough_gain
        The search ends when a step promises less than this in log likelihood.

    Returns
    -------
    Fit
    """
    model, names = _model(y, fixed, terms, weight), [*terms, RESIDUAL]
    check_degrees_of_freedom(model.fixed)
    solver = _solver(model)
    units = _spread(model) * np.array([*(1 / _mean_own(term) for term in terms.values()), model.weight.mean()])
    least = np.maximum(LEAST_SHARE, np.append(np.zeros(len(terms)), residual_floor) / units)
    first = [(start or {}).get(name, unit / len(names)) / unit for name, unit in zip(names, units, strict=True)]
    latest: list[Solved] = []

    def evaluate(point: np.ndarray) -> Likelihood:
        latest.clear()  # It holds a dense matrix.
        latest.append(solver.at(point * units))
        value, slope, information = latest[0].likelihood()
        return value, slope * units, information * np.outer(units, units)

    def reach(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.maximum(point / LONGEST_STEP, least), np.maximum(point * LONGEST_STEP, 1)

    found = ai_reml(evaluate, np.maximum(first, least), reach=reach, enough_gain=enough_gain)
    if not np.array_equal(latest[0].variances, found.point * units):
        latest.clear()
        latest.append(solver.at(found.point * units))
    bounded = found.point + found.step <= 1.001 * reach(found.point)[0]
    errors = np.full(len(names), np.nan)
    errors[~bounded] = _standard_errors(found.information[~bounded][:, ~bounded]) * units[~bounded]
    at_boundary = tuple(name for name, is_bounded in zip(names, bounded, strict=True) if is_bounded)
    return _result(latest[0], terms, dict(zip(names, errors.tolist(), strict=True)), at_boundary)


@serial_blas()
def solve(
    y: np.ndarray,
    fixed: np.ndarray | sparse.csr_array,
    terms: Mapping[str, Term],
    variances: Mapping[str, float],
    residual_variance: float,
    weight: np.ndarray | None = None,
) -> Fit:
    """The effects at known, positive variances. The arguments are as for `fit`."""
    point = np.array([*(variances[name] for name in terms), residual_variance])
    return _result(_solver(_model(y, fixed, terms, weight)).at(point), terms, {}, ())


@serial_blas()
def prior(term: Term) -> Fit:
    """The term, named "prior", without records: its errors covary by the relationship whose inverse was given."""
    no_records = Term(sparse.csr_array((0, term.size)), term.covariance, term.precision, term.dense_block)
    model = Model(np.zeros(0), sparse.csr_array((0, 0)), {"prior": no_records}, np.zeros(0))
    return _result(Equations(model).at(np.ones(2)), model.terms, {}, ())


def _model(
    y: np.ndarray, fixed: np.ndarray | sparse.csr_array, terms: Mapping[str, Term], weight: np.ndarray | None
) -> Model:
    weight = np.ones(len(y)) if weight is None else np.asarray(weight, float)
    return Model(np.asarray(y, float), sparse.csr_array(fixed, dtype=float), terms, weight)


def _solver(model: Model) -> AmongRecords | Equations:
    terms = model.terms.values()
    related = sum(term.size for term in terms if term.covariance is not None)
    few_records = len(model.y) <= 1.2 * related and all(term.precision is None for term in terms)
    return AmongRecords(model) if few_records else Equations(model)


def _spread(model: Model) -> float:
    """The variance that the fixed effects leave, and a tiny one where they leave none."""
    residuals = Equations(Model(model.y, model.fixed, {}, model.weight)).at(np.ones(1)).residuals
    spread = np.average(np.square(residuals), weights=model.weight) * len(model.y)
    return max(spread / (len(model.y) - model.fixed.shape[1]), 1e-14 * float(np.mean(np.square(model.y)))) or 1e-14


def _mean_own(term: Term) -> float:
    """About the variance that a term gives a record, if its own variance is 1."""
    own = np.ones(term.size) if term.covariance is None else term.covariance.diagonal()
    return float((term.design.power(2) @ own).mean()) or 1.0


def _standard_errors(information: np.ndarray) -> np.ndarray:
    """They are very large for variances that the data cannot tell apart."""
    values, vectors = np.linalg.eigh(information)
    return np.sqrt(np.square(vectors) @ (1 / np.maximum(values, 1e-8)))


def _result(solved: Solved, terms: Mapping[str, Term], errors: dict[str, float], at_boundary: tuple[str, ...]) -> Fit:
    *variances, residual = solved.variances.tolist()
    by_term = dict(zip(terms, variances, strict=True))
    return Fit(by_term, residual, solved.fixed_effects, solved.effects, solved.residuals, errors, at_boundary, solved)
