"""Plan from a study's own training samples: the formulas' inputs, the measured learning curve, and a forecast.

Every function takes the same `Training`, so they share one kinship and one REML fit. Every r here is a correlation
with the phenotype, less the covariates' effects.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from scipy.linalg import orth, solve_triangular
from scipy.optimize import brentq
from scipy.special import expit, logit

from gptools import formulas
from gptools._numerics.folds import draw_folds, group_numbers
from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map
from gptools._util.progress import progress
from gptools.kinship import top_eigenvectors
from gptools.metrics import predictive_ability
from gptools.mixed.additive import fit_gblup
from gptools.models.linear.gblup import KinshipBLUP
from gptools.training import Training
from gptools.validation import Holdout

FEWEST_LINES, MOST_LINES = 30, 20_000
SMALLEST_SUBSAMPLE, SMALLEST_FOLD = 10, 5
SHARES = tuple(2 ** (-step / 2) for step in range(6, -1, -1))  # From an eighth to all, evenly on a log scale


@dataclass(frozen=True)
class Estimates:
    """What the formulas need, under their names."""

    n: int
    h2: float
    """The genomic heritability of a phenotype of average weight."""
    me: float
    n_markers: int
    expected_norm: float

    def as_dict(self) -> dict[str, float]:
        """Starting values for `explorer.show`."""
        return asdict(self)


@dataclass(frozen=True)
class Forecast:
    """The accuracy expected of `n` training lines like the present `n_now`, with a range (nominally 95%)."""

    n_now: int
    r_now: float
    n: int
    r: float
    low: float
    high: float

    @property
    def gain(self) -> float:
        return self.r - self.r_now

    def __str__(self) -> str:
        span = "unknown, with so few groups" if np.isnan(self.low) else f"{self.low:.2f} to {self.high:.2f}"
        if self.low <= 0:
            return (
                f"The {self.n_now:,} training lines do not yet predict clearly better than chance, so the forecast "
                f"for {self.n:,} is wide: r of {span}."
            )
        return (
            f"Going from {self.n_now:,} to {self.n:,} training lines should take r from about {self.r_now:.2f} "
            f"to {self.r:.2f} (range {span})."
        )


@dataclass(frozen=True)
class _Split:
    """A held-out fold, and the other lines in the order in which they join the training set."""

    held: np.ndarray
    order: np.ndarray
    sizes: np.ndarray


def estimate(training: Training, *, n_pcs: int = 3, seed: int = 1) -> Estimates:
    """Estimate h2 by REML, Me by `effective_segments`, and Rabier's expected norm over five held-out folds."""
    training = _checked(training)
    fit, kinship = fit_gblup(training), training.kinship
    splits = _splits(training, [1.0], folds=5, seed=[seed, 0])
    expected = parallel_map(lambda split: _expectations(training, kinship, split, fit.variance_ratio), splits)
    return Estimates(
        n=len(training.y),
        h2=fit.heritability(kinship),
        me=effective_segments(kinship, n_pcs=n_pcs),
        n_markers=len(training.genotypes.markers),
        expected_norm=float(np.mean([norm[0] for _, norm in expected])),
    )


def effective_segments(kinship: np.ndarray, *, n_pcs: int = 3) -> float:
    """Me: 1 over the variance of the relationships between lines (Goddard et al. 2011).

    The top `n_pcs` components are removed first, or a few subpopulations would set the variance on their own. What
    is left is scaled to a mean diagonal of 1, which makes inbred and outbred lines comparable.
    """
    values, vectors = top_eigenvectors(kinship, n_pcs)
    rest = kinship - (vectors * values) @ vectors.T
    diagonal, pairs = np.diagonal(rest), len(rest) * (len(rest) - 1)
    if diagonal.sum() <= 1e-5 * np.trace(kinship):
        raise InputError(f"The markers vary in no more than {n_pcs} directions, so Me cannot be estimated beyond them.")
    mean = (rest.sum() - diagonal.sum()) / pairs
    variance = (np.vdot(rest, rest) - diagonal @ diagonal) / pairs - mean**2
    return float(diagonal.mean() ** 2 / variance)


def learning_curve(
    training: Training, *, shares: Sequence[float] = SHARES, folds: int = 5, repeats: int | None = None, seed: int = 1
) -> pd.DataFrame:
    """Cross-validate GBLUP on growing `shares` of the lines outside each fold, with REML again on every subsample.

    Folds keep groups whole, and groups join a subsample one after another. `repeats` of the folds go from 10 for
    300 lines or fewer down to 1 for 3,000. A row for each size holds:

    - `n`, `r`, and its 95% interval `low` and `high`, as `metrics.score` gives them;
    - `reliability`, which the mixed model itself expects of the held-out lines, and Rabier's `expected_norm`.
    """
    training = _checked(training)
    n, ratio, kinship = len(training.y), fit_gblup(training).variance_ratio, training.kinship
    repeats = int(np.clip(3000 // n, 1, 10)) if repeats is None else repeats
    if not (2 <= folds <= n // SMALLEST_FOLD and repeats >= 1 and all(0 < share <= 1 for share in shares)):
        raise InputError(
            f"A learning curve on {n:,} lines takes 2 to {n // SMALLEST_FOLD:,} folds, 1 repeat or more, and shares "
            "above 0 and up to 1."
        )
    usable = _usable_shares(training, shares, folds)
    splits = [split for repeat in range(repeats) for split in _splits(training, usable, folds, [seed, repeat])]

    def measure(numbered: tuple[int, _Split]) -> tuple[pd.DataFrame, tuple[np.ndarray, np.ndarray]]:
        number, split = numbered
        return _held_out(training, split, number), _expectations(training, kinship, split, ratio)

    results = progress(parallel_map(measure, enumerate(splits)), label="Learning curve", total=len(splits))
    tables, expected = zip(*results, strict=True)
    rows = pd.concat(tables, ignore_index=True)
    scores = [predictive_ability(rows.assign(predicted=rows[step]), seed=seed) for step in range(len(usable))]
    curve = pd.DataFrame(scores, columns=["r", "low", "high"])
    curve.insert(0, "n", np.mean([split.sizes for split in splits], axis=0).round().astype(int))
    curve["reliability"], curve["expected_norm"] = np.mean(expected, axis=0)
    return curve


def formula_curves(curve: pd.DataFrame, estimates: Estimates, *, ne: float = 100, slope: float = 1) -> pd.DataFrame:
    """The seven one-population formulas at the sizes of a `learning_curve` and on its scale: formula, label, n, r.

    Two inputs are assumed. `ne` enters only through its logarithm. A `slope` of 1 suits a heritability that is
    genomic already, and makes de los Campos's line the ceiling, h. Rabier's norm is the curve's own at each size.
    """
    known = estimates.as_dict() | {"n": curve["n"], "expected_norm": curve["expected_norm"], "ne": ne, "slope": slope}
    tables = []
    for formula in formulas.FORMULAS.values():
        if known.keys() >= set(formula.parameters):
            r = formula(scale="phenotype", **{name: known[name] for name in formula.parameters})
            tables.append(pd.DataFrame({"formula": formula.name, "label": formula.label, "n": curve["n"], "r": r}))
    return pd.concat(tables, ignore_index=True)


def matching_segments(curve: pd.DataFrame, estimates: Estimates) -> float:
    """The Me with which Daetwyler's formula meets the curve's last point: a check on the Me from the kinship.

    It is NaN where there is none, because the measured r is not between 0 and h.
    """
    n, r = curve.loc[curve["n"].idxmax(), ["n", "r"]]

    def excess(log_me: float) -> float:
        return formulas.daetwyler(n, estimates.h2, np.exp(log_me), scale="phenotype") - r

    return float(np.exp(brentq(excess, -30, 30))) if excess(-30) > 0 > excess(30) else np.nan


def forecast(curve: pd.DataFrame, estimates: Estimates, *, factor: float = 2) -> Forecast:
    """What `factor` times as many training lines, of the same kind, should give.

    In Daetwyler's formula the odds of the reliability r² / h² grow in proportion to n. Among relatives they grow
    more slowly, as the differences between families are learned first. So the forecast starts from the last measured
    r and lets the odds grow as the power of n that the mixed model's own reliabilities follow. The range carries
    that point's interval forward.
    """
    if not 1 <= factor < np.inf:
        raise InputError(f"The factor must be 1 or more, not {factor}. The learning curve shows smaller sets.")
    top = curve.drop_duplicates("n").sort_values("n").tail(3)
    if len(top) < 2:
        raise InputError("A forecast needs a learning curve with at least two sizes.")
    reliability = top["reliability"].clip(1e-300, 1 - 1e-9).to_numpy()
    power = np.clip(np.polyfit(np.log(top["n"]), logit(reliability), 1)[0], 0, 1)
    last = top.iloc[-1]
    measured = last[["r", "low", "high"]].to_numpy(float).clip(0, 1)
    # A measured r above what the model expects says that h2, the ceiling of r², was underestimated.
    ceiling = np.clip(measured**2 / reliability[-1], estimates.h2, 1)

    def at(n: float) -> np.ndarray:
        return np.sqrt(ceiling * expit(logit(measured**2 / ceiling) + power * np.log(n / last["n"])))

    n = round(factor * estimates.n)
    return Forecast(estimates.n, float(at(estimates.n)[0]), n, *map(float, at(n)))


def _checked(training: Training) -> Training:
    training = training.numeric()
    if not FEWEST_LINES <= len(training.y) <= MOST_LINES:
        raise InputError(
            f"Planning takes {FEWEST_LINES} to {MOST_LINES:,} training lines, and there are {len(training.y):,}. "
            "The formulas and their explorer work without data."
        )
    if not np.ptp(training.y):
        raise InputError("All training lines have the same phenotype, so there is no accuracy to plan for.")
    if np.trace(training.kinship) < 1e-9:
        raise InputError("No marker varies among the training lines, so there is no accuracy to plan for.")
    return training


def _smallest(training: Training) -> int:
    return SMALLEST_SUBSAMPLE + training.fixed.shape[1] - 1


def _usable_shares(training: Training, shares: Sequence[float], folds: int) -> list[float]:
    available = len(training.y) * (1 - 1 / folds)
    usable = [share for share in sorted(set(shares)) if share * available >= _smallest(training)]
    if not usable:
        raise InputError(f"No subsample would hold {_smallest(training)} lines. Use larger shares or fewer covariates.")
    return usable


def _splits(training: Training, shares: Sequence[float], folds: int, seed: Sequence[int]) -> list[_Split]:
    rng, unit = np.random.default_rng(seed), group_numbers(len(training.y), training.groups)
    count = unit.max() + 1
    fold = draw_folds(len(unit), max(2, min(folds, count)), groups=training.groups, seed=rng)
    splits = []
    for number in np.unique(fold):
        rest = rng.permutation(np.flatnonzero(fold != number))
        if len(rest) < _smallest(training):
            raise InputError(f"Holding out whole groups leaves only {len(rest)} lines to train on. Use smaller groups.")
        order = rest[np.argsort(rng.permutation(count)[unit[rest]], kind="stable")]
        sizes = np.maximum(np.round(np.multiply(shares, len(rest))).astype(int), _smallest(training))
        splits.append(_Split(np.flatnonzero(fold == number), order[: sizes[-1]], sizes))
    return splits


def _held_out(training: Training, split: _Split, fold: int) -> pd.DataFrame:
    """The held-out lines' rows, with a column of predictions for each size, numbered from 0.

    The largest subsample's covariate effects serve all sizes, so that all are scored against the same values.
    """
    held, by_size = training.take(split.held), {}
    for step, size in enumerate(split.sizes):
        holdout = Holdout(training.take(split.order[:size]), held, "cv", fold)
        model = holdout.fit(KinshipBLUP())
        mean = np.average(holdout.training.y, weights=holdout.training.weight)
        by_size[step] = model.predict(held.genotypes) - mean
    rows = holdout.predictions(model, "GBLUP").assign(training_mean=0.0)
    return rows.join(pd.DataFrame(by_size))


def _expectations(
    training: Training, kinship: np.ndarray, split: _Split, ratio: float
) -> tuple[np.ndarray, np.ndarray]:
    """The held-out lines' reliability and the mean squared norm of their weights on the phenotypes, at each size.

    The subsamples are nested, so the leading block of one Cholesky factor serves each of them.
    """
    rows, noise = split.order, 1 / training.weight[split.order]
    ratio = max(ratio, 1e-6 * np.trace(kinship))  # Clear of the kinship's single-precision rounding
    factor = np.linalg.cholesky(kinship[np.ix_(rows, rows)] + np.diag(ratio * noise))
    cross = solve_triangular(factor, kinship[np.ix_(rows, split.held)], lower=True)
    fixed = solve_triangular(factor, training.fixed[rows], lower=True)
    reliability, norm = [], []
    for size in split.sizes:
        basis = orth(fixed[:size])
        free = cross[:size] - basis @ (basis.T @ cross[:size])
        weights = solve_triangular(factor[:size, :size], free, lower=True, trans="T")
        reliability.append(np.square(free).sum() / np.diagonal(kinship)[split.held].sum())
        norm.append((noise[:size] @ np.square(weights)).mean())
    return np.array(reliability), np.array(norm)
