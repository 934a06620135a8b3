"""Plan from a study's own lines: the formulas' inputs, the measured learning curve, and a forecast.

Every r here is a correlation with the phenotype, less the covariates' effects.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import orth, solve_triangular
from scipy.optimize import brentq
from scipy.special import expit, logit

from gptools import formulas
from gptools._numerics.folds import draw_folds, group_numbers
from gptools._util.errors import InputError, examples
from gptools._util.parallel import parallel_map
from gptools._util.progress import progress
from gptools.kinship import top_eigenvectors
from gptools.metrics import predictive_ability
from gptools.mixed.additive import fit_gblup
from gptools.models.linear.gblup import KinshipBLUP
from gptools.training import Training
from gptools.validation import Dataset, Holdout

FEWEST_LINES, MOST_LINES = 30, 20_000
SMALLEST_SUBSAMPLE, SMALLEST_FOLD = 10, 5
HIGHEST_NE = 1e6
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
    """The predictive ability expected of `n` training lines like the present `n_now`, with a range (nominally 95%)."""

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
        span = "too few groups for a range" if np.isnan(self.low) else f"range {self.low:.2f} to {self.high:.2f}"
        if self.low <= 0 or not self.r > 0:
            return (
                f"The {self.n_now:,} training lines do not yet predict clearly better than chance, so the r of "
                f"{self.n:,} lines is hardly known ({span})."
            )
        return (
            f"Going from {self.n_now:,} to {self.n:,} training lines should take r from about {self.r_now:.2f} "
            f"to {self.r:.2f} ({span})."
        )


@dataclass(frozen=True)
class _Split:
    """A held-out fold, and the other lines in the order in which they join the training set."""

    held: np.ndarray
    order: np.ndarray
    sizes: np.ndarray


def estimate(training: Training, *, n_pcs: int = 3, seed: int = 1) -> Estimates:
    """Estimate h2 by REML, Me by `effective_segments`, and Rabier's expected norm over five held-out folds.

    Parameters
    ----------
    training
        From 30 to 20,000 lines.
    n_pcs, seed
        The principal components that Me leaves out, and the seed of the folds.
    """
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
    training: Training | Dataset,
    *,
    shares: Sequence[float] = SHARES,
    folds: int = 5,
    repeats: int | None = None,
    seed: int = 1,
) -> pd.DataFrame:
    """Score GBLUP on held-out lines as it learns from more of the others, with REML again on every subsample.

    Parameters
    ----------
    training
        A `Dataset` keeps its own folds and test set, so the last point is GBLUP's score over all held-out lines.
    shares
        Of the training lines outside each fold. Groups join a subsample one after another.
    folds
        How many to draw in a `Training`. They keep groups whole.
    repeats, seed
        The draws to average: by default from 10 for 300 lines or fewer, down to 1 for over 1,500.

    Returns
    -------
    pandas.DataFrame
        For each size: `n`, `r` with its 95% interval `low` and `high`, the `reliability` that the mixed model
        expects of the held-out lines, and Rabier's `expected_norm`.
    """
    data = training if isinstance(training, Dataset) else None
    training = _checked(training.test.training if isinstance(training, Dataset) else training)
    n, ratio = len(training.y), fit_gblup(training).variance_ratio
    repeats = int(np.clip(3000 // n, 1, 10)) if repeats is None else repeats
    if not (2 <= folds <= n // SMALLEST_FOLD and repeats >= 1 and all(0 < share <= 1 for share in shares)):
        raise InputError(
            f"A learning curve on {n:,} lines takes 2 to {n // SMALLEST_FOLD:,} folds, 1 repeat or more, and shares "
            "above 0 and up to 1."
        )
    usable = _usable_shares(training, shares, folds)
    lines = data.everyone.numeric() if data else training
    draws = [_splits(data or training, usable, folds, [seed, repeat]) for repeat in range(repeats)]
    jobs = [(repeat, fold, split) for repeat, draw in enumerate(draws) for fold, split in enumerate(draw)]
    kinship = lines.kinship

    def measure(job: tuple[int, int, _Split]) -> tuple[pd.DataFrame, list[np.ndarray]]:
        repeat, fold, split = job
        rows = _held_out(lines, split, fold).assign(repeat=repeat)
        return rows, [split.sizes, *_expectations(lines, kinship, split, ratio)]

    tables, expected = zip(*progress(parallel_map(measure, jobs), label="Learning curve", total=len(jobs)), strict=True)
    scores = [
        [predictive_ability(rows.assign(predicted=rows[step]), seed=seed) for step in range(len(usable))]
        for _, rows in pd.concat(tables, ignore_index=True).sort_values("sample").groupby("repeat")
    ]
    sizes, reliability, norm = np.average(expected, axis=0, weights=[len(table) for table in tables])
    curve = pd.DataFrame(np.mean(scores, axis=0), columns=["r", "low", "high"])
    curve.insert(0, "n", sizes.round().astype(int))
    return curve.assign(reliability=reliability, expected_norm=norm)


def expected_curves(
    reliabilities: Mapping[str, Callable[..., ArrayLike]], inputs: Mapping[str, ArrayLike]
) -> pd.DataFrame:
    """What any formulas expect of r with the phenotype.

    Parameters
    ----------
    reliabilities
        By label, functions that give the squared correlation with the true genetic value.
    inputs
        The sizes `n`, `h2`, and whatever else the functions take. Each gets those that it names.

    Returns
    -------
    pandas.DataFrame
        label, n and r.
    """
    arrays, tables = {name: np.asarray(value, float) for name, value in inputs.items()}, []
    for label, function in reliabilities.items():
        taken = inspect.signature(function).parameters
        if lacking := [name for name, one in taken.items() if name not in inputs and one.default is one.empty]:
            raise InputError(
                f'The formula "{label}" takes {examples(lacking)}, but the inputs are {", ".join(inputs)}. '
                "Add to the inputs, or give the argument a default."
            )
        with np.errstate(divide="ignore", invalid="ignore"):
            r = np.sqrt(arrays["h2"] * function(**{name: arrays[name] for name in taken if name in arrays}))
        tables.append(pd.DataFrame({"label": label, "n": np.asarray(inputs["n"]), "r": r}))
    return pd.concat(tables, ignore_index=True)


def formula_curves(curve: pd.DataFrame, estimates: Estimates, *, ne: float = 100, slope: float = 1) -> pd.DataFrame:
    """The seven one-population formulas at the sizes of a `learning_curve` and on its scale: formula, label, n, r.

    Two inputs are assumed. `ne` enters only through its logarithm. A `slope` of 1 suits a heritability that is
    genomic already, and makes de los Campos's line the ceiling, h. Rabier's norm is the curve's own at each size.
    """
    known = estimates.as_dict() | {"n": curve["n"], "expected_norm": curve["expected_norm"], "ne": ne, "slope": slope}
    checked = {name: formulas.PARAMETERS[name].check(name, value) for name, value in known.items()}
    usable = {formula.label: formula for formula in formulas.FORMULAS.values() if formula is not formulas.wientjes}
    table = expected_curves({label: one.reliability for label, one in usable.items()}, checked | {"n": curve["n"]})
    table.insert(0, "formula", [usable[label].name for label in table["label"]])
    return table


def matching_segments(curve: pd.DataFrame, estimates: Estimates) -> float:
    """The Me with which Daetwyler's formula meets the curve's last point, at the heritability of `estimates`.

    It is NaN where there is none, because the measured r is not between 0 and h.
    """
    n, r = curve.loc[curve["n"].idxmax(), ["n", "r"]]
    return float(n * estimates.h2 * (estimates.h2 / r**2 - 1)) if 0 < r < np.sqrt(estimates.h2) else np.nan


def matching_inputs(curve: pd.DataFrame, estimates: Estimates) -> dict[str, float]:
    """The inputs with which Daetwyler's and Goddard's formulas meet the last point of a `learning_curve`.

    Returns
    -------
    dict
        Starting values for `explorer.show`: that point's n, the h2 that `forecast` uses, the Me that fits Daetwyler's
        formula, and the Ne that then fits Goddard's of 2009. Where r is not above 0, nothing fits: Me is the
        kinship's, and Ne is left out.
    """
    last = curve.loc[curve["n"].idxmax()]
    inputs = estimates.as_dict() | {"n": last["n"], "expected_norm": last["expected_norm"], "slope": 1}
    h2 = float(_ceiling(last["r"], last["reliability"], estimates))
    me = matching_segments(curve, replace(estimates, h2=h2))
    if np.isnan(me):
        return inputs

    def excess(log_ne: float) -> float:
        return formulas.goddard_2009(last["n"], h2, me, np.exp(log_ne), scale="phenotype") - last["r"]

    highest = np.log(HIGHEST_NE)
    ne = np.exp(brentq(excess, 0, highest)) if excess(0) < 0 < excess(highest) else HIGHEST_NE
    return inputs | {"h2": h2, "me": me, "ne": float(ne)}


def forecast(curve: pd.DataFrame, estimates: Estimates, *, factor: float = 2) -> Forecast:
    """What more training lines of the same kind should give.

    In Daetwyler's formula the odds of the reliability r² / h² grow in proportion to n. Among relatives they grow
    more slowly, as the differences between families are learned first. So the forecast starts from the last measured
    r and lets the odds grow as the power of n that the mixed model's own reliabilities follow.

    Parameters
    ----------
    curve, estimates
        From `learning_curve` and `estimate`.
    factor
        The multiple of the present training set.

    Returns
    -------
    Forecast
        Its range carries the last point's interval forward, and is NaN where that has none.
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
    ceiling = _ceiling(measured, reliability[-1], estimates)

    def at(n: float) -> np.ndarray:
        return np.sqrt(ceiling * expit(logit(measured**2 / ceiling) + power * np.log(n / last["n"])))

    n = round(factor * estimates.n)
    return Forecast(estimates.n, float(at(estimates.n)[0]), n, *map(float, at(n)))


def _ceiling(r: np.ndarray, reliability: float, estimates: Estimates) -> np.ndarray:
    """The limit of r². A measured r above what the model expects says that h2 was underestimated."""
    return np.clip(r**2 / max(reliability, 1e-300), estimates.h2, 1)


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


def _splits(data: Training | Dataset, shares: Sequence[float], folds: int, seed: Sequence[int]) -> list[_Split]:
    """Positions in a training set's new folds, or in `data.everyone`, where test lines never train."""
    lines = data.everyone if isinstance(data, Dataset) else data
    rng, group = np.random.default_rng(seed), group_numbers(len(lines.y), lines.groups)
    count, smallest = group.max() + 1, _smallest(lines)
    if isinstance(data, Dataset):
        names = lines.genotypes.samples
        parts = [(names.isin(one.held), names.isin(one.training.genotypes.samples)) for one in [*data.folds, data.test]]
    else:
        fold = draw_folds(len(group), max(2, min(folds, count)), groups=lines.groups, seed=rng)
        parts = [(fold == number, fold != number) for number in np.unique(fold)]
    splits = []
    for held, others in parts:
        rest = rng.permutation(np.flatnonzero(others))
        if len(rest) < smallest:
            raise InputError(f"Holding out whole groups leaves only {len(rest)} lines to train on. Use smaller groups.")
        order = rest[np.argsort(rng.permutation(count)[group[rest]], kind="stable")]
        sizes = np.maximum(np.round(np.multiply(shares, len(rest))).astype(int), smallest)
        splits.append(_Split(np.flatnonzero(held), order[: sizes[-1]], sizes))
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
