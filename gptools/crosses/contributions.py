"""Optimal contributions (Meuwissen 1997): the most merit that any use of the parents gives for a loss of diversity."""

from typing import Any

import clarabel
import numpy as np
import pandas as pd
from scipy import linalg, sparse

from gptools._util.parallel import serial_blas
from gptools.crosses.rules import positions
from gptools.crosses.search import Mating

MOST_PARENTS = 1000  # Crosses are scored among this many candidates.
ENTERING, TOLERANCE, NEGLIGIBLE = 40, 1e-5, 1e-6


def optimal_contributions(merit: pd.Series, mating: Mating) -> pd.DataFrame:
    """Maximise the parents' mean merit under the limit on the loss of diversity.

    Contributions keep to the sexes, the cap on uses and the forced crosses, but need not make whole crosses.

    Parameters
    ----------
    merit
        By candidate; higher is better.
    mating
        The candidates and the rules.

    Returns
    -------
    pandas.DataFrame
        By candidate, most wanted first: `merit`, `contribution`, and `net_merit`, which is its merit less the price of
        its coancestry with the parents, in standard deviations of merit. That is below 0 for those left out.
    """
    contribution, net_merit = _Programme(merit, mating).solve(mating.limit)
    table = pd.DataFrame({"merit": merit, "contribution": contribution, "net_merit": net_merit}, mating.candidates)
    return table.sort_values(["contribution", "net_merit"], ascending=False, kind="stable")


def shortlist(optimum: pd.DataFrame, mating: Mating, count: int = MOST_PARENTS) -> pd.Index:
    """The parents among which crosses are scored and chosen: all, unless there are more than `count`.

    Parameters
    ----------
    optimum
        From `optimal_contributions`.
    mating
        The parents of its most diverse plan are added, so that the limit can always be met, and those of truncation.
    count
        How many to take from the top of `optimum`.

    Returns
    -------
    pandas.Index
        Most wanted first.
    """
    wanted = np.arange(len(optimum)) < max(count, 2 * mating.most_diverse.size)
    added = [*mating.candidates[mating.most_diverse.ravel()], *truncation(optimum["merit"], mating).index]
    return optimum.index[wanted | optimum.index.isin(added)]


def truncation(merit: pd.Series, mating: Mating) -> pd.Series:
    """The contributions of plain truncation: as many of the best lines as there are crosses, half from each sex.

    Parameters
    ----------
    merit
        By candidate; higher is better.
    mating
        The candidates and the rules. Only the number of crosses and the sexes count.

    Returns
    -------
    pandas.Series
        By parent; they add up to 1.
    """
    ranked, count = merit[mating.candidates].sort_values(ascending=False, kind="stable"), len(mating.most_diverse)
    female, male = mating.rules.sexes(ranked.index)
    count = max(2, count) if (female == male).all() else (count + 1) // 2
    halves = [ranked.index[sex][:count] for sex in (female, male)]
    return pd.concat(pd.Series(0.5 / len(half), half) for half in halves).groupby(level=0, sort=False).sum()


def frontier(merit: pd.Series, mating: Mating, *, points: int = 10) -> pd.DataFrame:
    """Optimal contributions over a range of limits, around the rules' own and that of truncation.

    Parameters
    ----------
    merit
        By candidate; higher is better.
    mating
        The candidates and the rules.
    points
        The number of limits.

    Returns
    -------
    pandas.DataFrame
        The `loss` of diversity, and the `gain` in merit over the candidates' mean. No plan lies above it.
    """
    programme, merit = _Programme(merit, mating), merit[mating.candidates]
    losses = mating.limit, mating.loss(truncation(merit, mating))
    lowest = max(programme.least, min(losses) / 4)
    limits = lowest + (max(1.5 * max(losses), lowest + 0.02) - lowest) * np.linspace(0, 1, points) ** 2
    rows = []
    for limit in np.union1d(limits, [mating.limit]):  # Each solution meets the next limit, and starts its search.
        rows.append((limit, programme.solve(limit)[0] @ merit.to_numpy() - merit.mean()))
    return pd.DataFrame(rows, columns=["loss", "gain"])


class _Programme:
    """A cone programme on a few candidates at a time, while the others keep their contributions.

    It starts from the most diverse plan. Candidates enter while their net merit asks for more or for less of them.
    """

    def __init__(self, merit: pd.Series, mating: Mating) -> None:
        names, rules, slots = mating.candidates, mating.rules, mating.most_diverse.size
        values = merit[names].to_numpy(float)
        self.merit, self.matrix = (values - values.mean()) / (values.std() or 1), mating.coancestry.to_numpy()
        partners = np.count_nonzero(rules.allowed(names), axis=1)
        self.upper = np.minimum(partners, min(rules.max_uses or slots, slots // 2)) / slots
        self.lower = np.bincount(positions(rules.forced, names).ravel(), minlength=len(names)) / slots
        female, male = rules.sexes(names)
        self.sums = np.array([np.ones(len(names)), female & ~male, male & ~female])
        self.shares = np.bincount(mating.most_diverse.ravel(), minlength=len(names)) / slots
        self.least = mating.loss(pd.Series(1, names[mating.most_diverse.ravel()]))
        self.members = np.union1d(mating.most_diverse[-ENTERING:], np.argsort(-values, kind="stable")[:ENTERING])

    @serial_blas()
    def solve(self, limit: float) -> tuple[np.ndarray, np.ndarray]:
        """Every candidate's contribution and net merit. The limit is no lower than at the last call."""
        while True:
            before = self.shares @ self.merit
            net_merit = self._solve_members(max(limit, self.least + TOLERANCE))
            can_rise, can_fall = self.shares < self.upper - NEGLIGIBLE, self.shares > self.lower + NEGLIGIBLE
            urge = np.array([net_merit * can_rise, -net_merit * can_fall])
            urge[:, self.members] = 0
            keenest = np.argsort(-urge, kind="stable")[:, :ENTERING]
            entering = keenest[np.take_along_axis(urge, keenest, axis=1) > 10 * TOLERANCE]
            if not len(entering):
                shares = np.where(self.shares > NEGLIGIBLE, self.shares, 0)
                return shares / shares.sum(), net_merit
            if self.shares @ self.merit > before + TOLERANCE:  # Otherwise the same ones could leave and enter for ever.
                self.members = self.members[(can_rise & can_fall)[self.members]]
            self.members = np.union1d(self.members, entering)

    def _solve_members(self, limit: float) -> np.ndarray:
        members, size, rest = self.members, len(self.members), self.shares.copy()
        rest[members] = 0
        pull, left = self._pull(rest), [1, 0.5 + NEGLIGIBLE, 0.5 + NEGLIGIBLE] - self.sums @ rest
        # Identity by state is positive semi-definite, but its rescaling took a constant away. This puts enough back.
        among, shift = self.matrix[np.ix_(members, members)], 1.0
        while (root := _cholesky(among + shift)) is None:
            shift *= 4
        centre = linalg.solve_triangular(root, pull[members] + shift * rest.sum(), lower=True)
        radius = np.sqrt(limit + shift * (1 - rest.sum() ** 2) - rest @ pull + centre @ centre)
        identity = sparse.eye_array(size)
        rows = [self.sums[:, members], identity, -identity, np.zeros((1, size)), -root.T]
        sides = [left, self.upper[members], -self.lower[members], [radius], centre]
        cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(2 + 2 * size), clarabel.SecondOrderConeT(1 + size)]
        constraints = sparse.vstack(list(map(sparse.csc_array, rows)), format="csc")
        solution = _minimize(-self.merit[members], constraints, np.concatenate(sides), cones)
        self.shares[members], prices = np.clip(solution.x, self.lower[members], self.upper[members]), solution.z
        return self.merit - prices[:3] @ self.sums - (self._pull(self.shares) + shift) * prices[3 + 2 * size] / radius

    def _pull(self, shares: np.ndarray) -> np.ndarray:
        """Each candidate's coancestry with these contributions."""
        return (sparse.csr_array(shares[None]) @ self.matrix)[0]


def _minimize(costs: np.ndarray, constraints: sparse.csc_array, sides: np.ndarray, cones: list) -> Any:
    """Clarabel's solution. Where many lines are identical its steps can stall, and it then takes shorter ones."""
    settings, no_squares = clarabel.DefaultSettings(), sparse.csc_array((len(costs), len(costs)))
    settings.verbose, settings.max_threads = False, 1
    for step in (0.99, 0.8, 0.5):
        settings.max_step_fraction = step
        solution = clarabel.DefaultSolver(no_squares, costs, constraints, sides, cones, settings).solve()
        if "Solved" in str(solution.status):
            return solution
    raise ArithmeticError(f"The optimal contributions were not found: {solution.status}.")


def _cholesky(matrix: np.ndarray) -> np.ndarray | None:
    try:
        return np.linalg.cholesky(matrix + TOLERANCE / 10 * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return None
