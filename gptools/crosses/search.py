"""Choose the set of crosses."""

from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd

from gptools._numerics.annealing import anneal
from gptools._util.errors import InputError
from gptools.crosses.diversity import FIRST_DEGREE, relationships
from gptools.crosses.rules import ImpossiblePlan, Rules, first_plan

USUAL_RATE = 0.1
COOLINGS, STEPS_PER_CROSS, FEWEST_STEPS, MOST_STEPS = 6, 10_000, 60_000, 2_000_000
ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Mating:
    """Candidates, and rules that some plan among them is known to meet."""

    coancestry: pd.DataFrame
    rules: Rules
    limit: float
    """The share of the diversity that may be lost."""
    most_diverse: np.ndarray
    """The plan that loses the least, as positions among the candidates. The forced crosses come first."""

    @classmethod
    def of(cls, coancestry: pd.DataFrame, rules: Rules) -> Mating:
        """Settle the rules' defaults, or raise `ImpossiblePlan`.

        Parameters
        ----------
        coancestry
            Of the rules' candidates.
        rules
            The limits.

        Returns
        -------
        Mating
        """
        rules, start = first_plan(rules, coancestry.index)
        matrix, allowed = _plain(coancestry), rules.allowed(coancestry.index)
        pairs = _annealed(start, np.empty((0, 0)), matrix, allowed, rules, 0)
        least, asked = _loss(matrix, pairs), rules.inbreeding_rate
        nearest = ceil((least - ROUNDING) * 1000) / 1000
        if asked is not None and least > asked + ROUNDING:
            ways = [f"Raise `inbreeding_rate` to {nearest:g}"]
            ways += ["or raise `n_crosses`"] * (pairs.size < len(matrix)) + ["or force fewer"] * bool(rules.forced)
            raise ImpossiblePlan(
                f"With `n_crosses` of {len(pairs):,}, no plan was found that loses as little as {100 * asked:g}% of "
                f"the diversity; the least is {least:.2%}. {', '.join(ways)}.",
                "inbreeding_rate",
                nearest,
            )
        return cls(coancestry, rules, max(USUAL_RATE, nearest) if asked is None else asked, pairs)

    @property
    def candidates(self) -> pd.Index:
        return self.coancestry.index

    def are_close(self, parents: pd.Index) -> np.ndarray:
        """Parents x parents: whether they are about as related as full sibs, or as a parent and its offspring."""
        rows = self.candidates.get_indexer(parents)
        return relationships(self.coancestry.to_numpy(), rows, rows) >= FIRST_DEGREE

    def loss(self, contributions: pd.Series) -> float:
        """The share of the diversity that is lost if the named parents contribute in these proportions."""
        rows, shares = self.candidates.get_indexer(contributions.index), contributions.to_numpy() / contributions.sum()
        return float(shares @ self.coancestry.to_numpy()[np.ix_(rows, rows)] @ shares)


def best_crosses(usefulness: pd.DataFrame, mating: Mating, *, avoid_inbreeding: bool = False) -> pd.DataFrame:
    """Choose the crosses of the highest mean usefulness that keep to the rules.

    Simulated annealing exchanges parents and partners. It is seeded, so the same input gives the same plan.

    Parameters
    ----------
    usefulness
        Any symmetric score of crosses, higher being better, among the parents of `shortlist`.
    mating
        The candidates and the rules.
    avoid_inbreeding
        Then a cross of relatives as close as full sibs counts one standard deviation of all crosses less, and the
        chosen parents are paired anew for the least mean inbreeding. This suits outbred families: their usefulness
        hardly depends on who meets whom, so sibs would otherwise be crossed by chance.

    Returns
    -------
    pandas.DataFrame
        parent1 (the female, where there are sexes) and parent2, best first.
    """
    parents, rules = usefulness.index, mating.rules
    rows, values = mating.candidates.get_indexer(parents), usefulness.to_numpy(float)
    start = parents.get_indexer(mating.candidates[mating.most_diverse.ravel()]).reshape(-1, 2)
    if (rows < 0).any() or (start < 0).any() or not parents.equals(usefulness.columns):
        raise InputError("The usefulness needs a row and a column for each parent of `shortlist`.")
    if not np.isfinite(values).all():
        raise InputError("The usefulness of some crosses is missing or infinite.")
    matrix, allowed = _plain(mating.coancestry.iloc[rows, rows]), rules.allowed(parents)
    values, limit = _standardised(values, allowed), (mating.limit + ROUNDING) * start.size**2
    close = avoid_inbreeding and mating.are_close(parents)
    pairs = _annealed(start, values - close, matrix, allowed, rules, limit)
    if avoid_inbreeding:
        unlike = _standardised(-matrix, allowed) - close
        pairs = _annealed(pairs, unlike, matrix, allowed, rules, np.inf, only_swaps=True)

    female, male = rules.sexes(parents)
    turned = (pairs[:, 0] > pairs[:, 1]) & (np.arange(len(pairs)) >= len(rules.forced))
    pairs = np.where(turned[:, None], pairs[:, ::-1], pairs)
    pairs = np.where((female[pairs[:, 0]] & male[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])
    pairs = pairs[np.argsort(-values[*pairs.T], kind="stable")]
    return pd.DataFrame({"parent1": parents[pairs[:, 0]], "parent2": parents[pairs[:, 1]]})


def _annealed(
    pairs: np.ndarray,
    values: np.ndarray,
    matrix: np.ndarray,
    allowed: np.ndarray,
    rules: Rules,
    limit: float,
    *,
    only_swaps: bool = False,
) -> np.ndarray:
    """The best of several coolings. Without `values`, that is the most diverse plan, which is easier to find."""
    rng, cap, found = np.random.default_rng(0), int(rules.max_uses or len(pairs)), []
    steps = int(np.clip(STEPS_PER_CROSS * len(pairs), FEWEST_STEPS, MOST_STEPS))
    for _ in range(COOLINGS if len(values) and not only_swaps else 2):
        draws = rng.random((steps, 5))
        draws[:, 0] *= not only_swaps
        found.append(anneal(pairs, len(rules.forced), values, matrix, allowed, cap, float(limit), draws))
    return max(found, key=lambda some: values[*some.T].sum() if len(values) else -_loss(matrix, some))


def _standardised(values: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    values = np.ascontiguousarray(values + values.T)
    return (values - values[allowed].mean()) / (values[allowed].std() or 1)


def _loss(matrix: np.ndarray, pairs: np.ndarray) -> float:
    return float(matrix[np.ix_(pairs.ravel(), pairs.ravel())].mean())


def _plain(symmetric: pd.DataFrame) -> np.ndarray:
    """Without a copy, in the one form for which the kernel is compiled."""
    matrix = symmetric.to_numpy(float)
    view = np.ascontiguousarray(matrix.T if matrix.flags.f_contiguous else matrix).view()
    view.flags.writeable = False
    return view
