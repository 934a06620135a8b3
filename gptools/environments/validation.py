"""Three questions, each with its own cells held out: new lines, sparse testing, and a new environment."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone

from gptools import metrics
from gptools._util.parallel import parallel_map
from gptools.environments.cells import line_means
from gptools.environments.predictions import with_targets
from gptools.genotypes import Genotypes
from gptools.models.base import GenomicModel

NEW_LINES, SPARSE_TESTING, NEW_ENVIRONMENT = "New lines", "Sparse testing", "New environment"
MEAN = "Mean over environments"
FEWEST_KNOWN = 5  # An environment with fewer records to learn from is predicted as a new one.
FEWEST_SCORED = 8
FEWEST_IN_FOLD = 10
HELD_OUT_COLUMNS = ["question", "method", "environment", "fold", "sample", "observed", "predicted"]
SCORE_COLUMNS = [*HELD_OUT_COLUMNS[:3], "n", "r", "low", "high", "gain", "gain_low", "gain_high", "r_within_groups"]

type Method = Callable[[Genotypes, pd.DataFrame], pd.DataFrame]
"""From genotypes and their lines x environments, NaN where unknown, to a prediction for every cell."""


@dataclass(frozen=True, eq=False)
class Round:
    """One fit, and the cells that it is scored on. Both masks are lines x environments."""

    question: str
    fold: int
    known: np.ndarray
    held: np.ndarray


def new_lines(cells: pd.DataFrame, samples: pd.DataFrame) -> list[Round]:
    """Hold out each fold of lines, and then the test set, in all environments at once.

    Parameters
    ----------
    cells
        Lines x environments.
    samples
        By line, its `set` ("training" or "test") and its `fold`. No round learns from a test line.
    """
    training, folds = _training(cells, samples), samples["fold"][cells.index].to_numpy()[:, None]
    rounds = [
        Round(NEW_LINES, fold, training & (folds != fold), training & (folds == fold))
        for fold in np.unique(folds[training.any(axis=1)]).tolist()
    ]
    return [*rounds, Round(NEW_LINES, 0, training, cells.notna().to_numpy() & ~training)]


def sparse_testing(cells: pd.DataFrame, samples: pd.DataFrame, *, folds: int = 5, seed: int = 1) -> list[Round]:
    """Hold out a share of the training lines' cells, while their records in other environments stay known.

    Parameters
    ----------
    cells, samples
        As for `new_lines`.
    folds, seed
        Each line's cells are dealt to the folds in turn. A line with one cell is never held out: it would be new.
    """
    training, rng = _training(cells, samples), np.random.default_rng(seed)
    turn = np.where(training, rng.random(training.shape), np.inf).argsort(axis=1).argsort(axis=1)
    fold = (turn + rng.integers(folds, size=(len(turn), 1))) % folds
    held = [training & (fold == number) & (training.sum(axis=1, keepdims=True) > 1) for number in range(folds)]
    return [Round(SPARSE_TESTING, number + 1, training & ~mask, mask) for number, mask in enumerate(held) if mask.any()]


def new_environments(cells: pd.DataFrame, samples: pd.DataFrame, *, folds: int = 5, seed: int = 1) -> list[Round]:
    """Hold out whole environments, and score the training lines that have records in the others.

    Parameters
    ----------
    cells, samples
        As for `new_lines`.
    folds, seed
        The environments are dealt to so many folds.
    """
    training, rounds = _training(cells, samples), []
    fold = np.random.default_rng(seed).permutation(cells.shape[1]) % folds
    for number in range(folds):
        known = training & (fold != number)
        if (held := training & ~known & known.any(axis=1, keepdims=True)).any():
            rounds.append(Round(NEW_ENVIRONMENT, number + 1, known, held))
    return rounds


def on_line_means(model: GenomicModel, groups: pd.Series | None = None) -> Method:
    """One fit of `model` to the lines' means, which then ranks the lines alike in every environment."""

    def predict(g: Genotypes, known: pd.DataFrame) -> pd.DataFrame:
        trial = line_means(known, g)
        fitted = clone(model).fit(g, trial.means, trial.weights, groups=groups, error_variance=trial.error_variances)
        return pd.DataFrame(dict.fromkeys(known.columns, fitted.predict(g)), g.samples)

    return predict


def in_each_environment(model: GenomicModel, groups: pd.Series | None = None) -> Method:
    """A fit of `model` to each environment's records alone."""

    def predict(g: Genotypes, known: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {name: clone(model).fit(g, known[name], groups=groups).predict(g) for name in known}, g.samples
        )

    return predict


def evaluate(
    methods: Mapping[str, Method],
    g: Genotypes,
    cells: pd.DataFrame,
    rounds: Iterable[Round],
    targets: Mapping[str, Sequence[str]] | None = None,
) -> pd.DataFrame:
    """Predict each round's held-out cells from its known ones.

    An environment without known records is predicted by the mean over the others.

    Parameters
    ----------
    methods
        By name.
    g, cells
        The genotypes, and lines x environments.
    rounds
        From `new_lines`, `sparse_testing` and `new_environments`.
    targets
        Sets of environments. New lines are also scored on their means over each.

    Returns
    -------
    pandas.DataFrame
        question, method, environment, fold, sample, observed, and predicted as a deviation from the known lines.
    """
    g, rounds, targets = g.select(samples=cells.index), list(rounds), targets or {}
    never_known = cells.index[~np.any([one.known.any(axis=1) for one in rounds], axis=0)]
    means = {
        name: line_means(cells[list(members)], g, never_known).means
        for name, members in targets.items()
        if cells.drop(never_known)[list(members)].count().any()
    }
    observed = pd.concat([pd.DataFrame(means, cells.index, list(targets), float), cells], axis=1).to_numpy()
    names = np.array([*targets, *cells.columns], object)

    def predict(job: tuple[Round, str]) -> pd.DataFrame:
        one, method = job
        known = cells.where(one.known).loc[:, one.known.sum(axis=0) >= FEWEST_KNOWN]
        if known.empty:
            return pd.DataFrame()
        predicted = methods[method](g, known).loc[cells.index]
        predicted -= predicted[one.known.any(axis=1)].mean()
        predicted = pd.DataFrame({name: predicted.get(name, predicted.mean(axis=1)) for name in cells})
        whole_lines = np.tile(one.held.any(axis=1, keepdims=True) & (one.question == NEW_LINES), len(targets))
        at = np.nonzero(np.hstack([whole_lines, one.held]) & ~np.isnan(observed))
        columns = {
            "environment": names[at[1]],
            "fold": one.fold,
            "sample": cells.index[at[0]],
            "observed": observed[at],
        }
        values = with_targets(predicted, targets).to_numpy()[at]
        return pd.DataFrame({"question": one.question, "method": method, **columns, "predicted": values})

    parts = parallel_map(predict, [(one, name) for one in rounds for name in methods])
    return pd.concat(parts, ignore_index=True).reindex(columns=HELD_OUT_COLUMNS)


def score(
    held_out: pd.DataFrame, samples: pd.DataFrame, baseline: str, targets: Iterable[str] = (), *, seed: int = 1
) -> pd.DataFrame:
    """Predictive ability within each environment and target, and its mean over the environments.

    Parameters
    ----------
    held_out
        From `evaluate`.
    samples
        By line, its split group (`unit`) and its `group`.
    baseline
        The method with which the others are compared, on the same cells.
    targets
        Their rows do not count in the mean.
    seed
        As for `metrics.score`.

    Returns
    -------
    pandas.DataFrame
        question, method, environment, n, r, low, high, gain (over the baseline), gain_low, gain_high, r_within_groups.
        An environment with under 8 held-out cells has no row.
    """
    held_out = held_out.join(samples[["unit", "group"]], on="sample").assign(training_mean=0.0)
    within = held_out.groupby(["question", "method", "environment"])
    size, n_folds = within["fold"].transform("size"), within["fold"].transform("nunique")
    # An r from a handful of lines is mostly noise, so small folds are scored as two halves.
    held_out["fold"] = held_out["fold"].where(size >= FEWEST_IN_FOLD * n_folds, held_out["fold"] % 2)
    held_out = held_out[(size >= FEWEST_SCORED) & (within["observed"].transform("nunique") > 1)]
    tables = {}
    for (question, method), rows in held_out.groupby(["question", "method"], sort=False):
        theirs = held_out.loc[(held_out["question"] == question) & (held_out["method"] == baseline), "predicted"]
        rows = rows.assign(baseline=theirs.to_numpy())
        tables[question, method] = metrics.ability_by(rows, "environment", MEAN, apart=set(targets), seed=seed)
    if not tables:
        return pd.DataFrame(columns=SCORE_COLUMNS)
    return pd.concat(tables, names=["question", "method"]).reset_index()


def _training(cells: pd.DataFrame, samples: pd.DataFrame) -> np.ndarray:
    return cells.notna().to_numpy() & (samples["set"][cells.index] == "training").to_numpy()[:, None]
