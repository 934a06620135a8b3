"""How well hybrids are predicted when both, one or neither of their parents has been tested in other hybrids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.base import clone

from gptools._numerics.correlation import resampled_correlations
from gptools._numerics.folds import draw_folds
from gptools._util.parallel import parallel_map
from gptools.hybrids.design import MatingDesign
from gptools.hybrids.model import FEWEST_HYBRIDS, CombiningAbility
from gptools.metrics import FEWEST_GROUPS
from gptools.training import Training

HYBRIDS, PARENTS = "hybrids", "parents"
RANDOM_FOLDS = "Random folds"
KINDS = {2: "Two tested parents", 1: "One tested parent", 0: "No tested parent"}
FEWEST_SCORED = 10
MOST_BLOCKS = 300


@dataclass(frozen=True)
class Fold:
    """Hybrids to predict from all others."""

    held_out: str
    """What was drawn: "hybrids" or "parents"."""
    hybrids: pd.Index


def hold_out_hybrids(
    design: MatingDesign, hybrids: pd.Index, *, folds: int = 5, groups: pd.Series | None = None, seed: int = 1
) -> list[Fold]:
    """Random folds of hybrids. A held-out hybrid's parents are mostly tested in other hybrids.

    Parameters
    ----------
    design, hybrids
        The design, and those of its hybrids that have a phenotype.
    folds, seed
        How many folds, and the seed of the draw.
    groups
        By hybrid, labels that stay whole. By default, only hybrids of the same two parents do.
    """
    hybrids = hybrids.sort_values()
    pairs = np.sort(design.places(design.crosses.loc[hybrids]), axis=0)
    labels = pairs[0] * len(design.lines) + pairs[1] if groups is None else groups[hybrids].to_numpy()
    fold = draw_folds(len(hybrids), min(folds, len(set(labels))), groups=labels, seed=[seed, 2])
    return [Fold(HYBRIDS, hybrids[fold == number]) for number in np.unique(fold)]


def hold_out_parents(
    design: MatingDesign,
    hybrids: pd.Index,
    *,
    folds: int = 5,
    repeats: int = 3,
    groups: pd.Series | None = None,
    seed: int = 1,
) -> list[Fold]:
    """Folds of parents: every hybrid of a held-out parent is held out. Testers stay, as they do in a programme.

    Parameters
    ----------
    design, hybrids, folds, seed
        As in `hold_out_hybrids`.
    repeats
        Draws of the folds. In each, only one hybrid in `folds` has both of its parents held out.
    groups
        By parent, labels that stay whole, such as sets of near-duplicate lines.
    """
    crosses, drawn = design.crosses.loc[hybrids], []
    lines = design.lines[design.lines.index.isin(crosses.to_numpy().ravel()) & ~design.is_tester]
    lines = lines.sort_index().query("genotyped")  # Nothing could be known of the others.
    labels = lines.index.to_series() if groups is None else groups.reindex(lines.index).fillna(lines.index.to_series())
    count = min(folds, labels.nunique())
    for repeat in range(repeats if count > 1 else 0):
        fold = draw_folds(len(lines), count, groups=labels.to_numpy(), seed=[seed, 3, repeat])
        for number in np.unique(fold):
            drawn.append(Fold(PARENTS, hybrids[crosses.isin(set(lines.index[fold == number])).any(axis=1)]))
    return drawn


def predict_held_out(
    model: CombiningAbility, design: MatingDesign, training: Training, folds: Iterable[Fold]
) -> pd.DataFrame:
    """Fit the model anew for each fold, variances included, and predict the fold's hybrids.

    Parameters
    ----------
    model, design
        The model's settings, and the design.
    training
        All hybrids with a phenotype, from `design.training`.
    folds
        One that leaves under 10 hybrids to learn from is passed over.

    Returns
    -------
    pandas.DataFrame
        A row for each fold and hybrid: held_out, fold, sample, parent1, parent2, the number of its `tested_parents` in
        that fold's training set, observed, predicted, and predicted `from_gca` alone.
    """
    names = training.genotypes.samples

    def predicted(numbered: tuple[int, Fold]) -> pd.DataFrame:
        number, fold = numbered
        held = names.isin(fold.hybrids)
        fitted = clone(model).fit_training(design, training.take(~held))
        rows = fitted.predict(design.crosses.loc[names[held]], reliability=False)
        table = rows[["parent1", "parent2", "tested_parents"]].reset_index()
        table.insert(0, "held_out", fold.held_out)
        table.insert(1, "fold", number)
        return table.assign(
            observed=fitted.adjusted(training.take(held)),
            predicted=rows["prediction"].to_numpy(),
            from_gca=(rows["prediction"] - rows["sca"]).to_numpy(),
        )

    def leaves_enough(fold: Fold) -> bool:
        rest = training.y[~names.isin(fold.hybrids)]
        return len(rest) >= FEWEST_HYBRIDS and np.ptp(rest) > 0

    return pd.concat(parallel_map(predicted, enumerate(filter(leaves_enough, folds), 1)), ignore_index=True)


def by_tested_parents(held_out: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Part held-out rows: two tested parents from the folds of hybrids, fewer from those of parents."""
    return {
        kind: held_out[(held_out["tested_parents"] == count) & (held_out["held_out"] == (PARENTS, HYBRIDS)[count == 2])]
        for count, kind in KINDS.items()
    }


def score_by_tested_parents(held_out: pd.DataFrame) -> pd.DataFrame:
    """The predictive ability in random folds, and with two, one and no tested parents.

    Parameters
    ----------
    held_out
        From `predict_held_out`.

    Returns
    -------
    pandas.DataFrame
        By validation: the number of `hybrids`, r within folds, the `low` and `high` ends of its 95% interval, and
        `r_from_gca` alone. With under 10 hybrids there is no r, and with under 8 parents no interval.
    """
    parts = {RANDOM_FOLDS: held_out[held_out["held_out"] == HYBRIDS], **by_tested_parents(held_out)}
    columns = ["hybrids", "r", "low", "high", "r_from_gca"]
    scores = {kind: [rows["sample"].nunique(), *_scores(rows)] for kind, rows in parts.items()}
    return pd.DataFrame.from_dict(scores, "index", columns=columns).rename_axis("validation")


def _scores(rows: pd.DataFrame) -> Sequence[float]:
    """Hybrids that share a parent are not independent, so the jackknife leaves out all of one parent's at a time."""
    if rows["sample"].nunique() < FEWEST_SCORED:
        return [np.nan] * 4
    names, parents = np.unique(rows[["parent1", "parent2"]].to_numpy(str).T, return_inverse=True)
    # A tester is in so many of the hybrids that the score is for that tester, and not for one drawn like it.
    uses = np.bincount(parents.ravel())
    is_tester = uses > max(len(rows) / FEWEST_GROUPS, 4 * uses.mean())
    block = np.where(is_tester[parents], MOST_BLOCKS, parents % MOST_BLOCKS)
    kept = (block != np.arange(-1, min(len(names), MOST_BLOCKS))[:, None, None]).all(axis=1)
    observed, fold = np.array(rows["observed"], float), pd.factorize(rows["fold"])[0]
    r, *left_out = resampled_correlations(kept, observed, np.array(rows["predicted"], float), fold).clip(-1, 1)
    from_gca = resampled_correlations(kept[:1], observed, np.array(rows["from_gca"], float), fold)[0]
    count = min(int((~is_tester).sum()), MOST_BLOCKS)
    if count < FEWEST_GROUPS:
        return r, np.nan, np.nan, from_gca
    deviations = np.arctanh(np.clip(left_out, -0.9999, 0.9999)) - (centre := np.arctanh(np.clip(r, -0.9999, 0.9999)))
    margin = stdtrit(count - 1, 0.975) * np.sqrt(np.nansum(deviations**2))
    return r, np.tanh(centre - margin), np.tanh(centre + margin), from_gca
