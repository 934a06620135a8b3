"""Selection indices: one merit from the breeding values of several traits.

Multi-trait BLUPs are the expected true values, given all records. So the best index of weights is simply their
weighted sum (Henderson 1963), and their covariance among the candidates gives the response to selection on it.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from gptools._util.errors import InputError, examples

NEGLIGIBLE = 1e-8  # As a share of a variance


@dataclass(frozen=True, eq=False)
class SelectionIndex:
    """A weighted sum of breeding values. Higher is always better.

    Examples
    --------
    >>> values = pd.DataFrame({"Yield": [1.0, 2, -3], "Height": [4.0, -2, -2]})
    >>> SelectionIndex.of(values, {"Yield": 10, "Height": -1}).merit(values).tolist()
    [6.0, 22.0, -28.0]
    """

    coefficients: pd.Series
    """By trait: the merit of one unit of its breeding value."""
    covariance: pd.DataFrame
    """Of the estimated breeding values, among the candidates."""

    @classmethod
    def of(
        cls,
        values: pd.DataFrame,
        weights: Mapping[str, float] | None = None,
        *,
        genetic_sd: Mapping[str, float] | pd.Series | None = None,
        desired_gains: Mapping[str, float] | None = None,
        hold: Iterable[str] = (),
    ) -> SelectionIndex:
        """Find the coefficients for a breeding goal.

        Parameters
        ----------
        values
            Estimated breeding values, candidates x traits, best from `models.MultiTrait`. A trait that the goal does
            not name is free to follow the others.
        weights
            By trait, the worth of one unit. A negative weight favours low values.
        genetic_sd
            By trait. With it, the weights are per genetic standard deviation.
        desired_gains
            In place of weights: the changes wanted, in the traits' units. The response is the largest that has their
            proportions (Pesek and Baker 1969), and a merit of 1 stands for these gains.
        hold
            Traits that selection must leave unchanged (Kempthorne and Nordskog 1959).

        Returns
        -------
        SelectionIndex
        """
        held = [hold] if isinstance(hold, str) else list(dict.fromkeys(hold))
        if bool(weights) == bool(desired_gains):
            raise InputError("A selection index needs either weights or desired gains, and not both.")
        goal = pd.Series(weights or desired_gains, dtype=float)
        if unknown := [name for name in [*goal.index, *held] if name not in values]:
            raise InputError(f"There are no breeding values of {examples(unknown)}, only of {examples(values)}.")
        if not (np.isfinite(goal).all() and goal.any()):
            raise InputError("The weights or desired gains of an index must be numbers, and not all 0.")
        if moved := [name for name in held if desired_gains and goal.get(name, 0)]:
            raise InputError(f"{examples(moved)} cannot both be held constant and have a desired gain.")
        covariance = values.dropna().cov(ddof=0)
        coefficients = pd.Series(0.0, values.columns)
        if desired_gains:
            gains = goal.reindex(goal.index.union(held, sort=False), fill_value=0)
            solution = _solved(covariance, gains)
            coefficients[gains.index] = solution / (solution @ gains)
        else:
            coefficients[goal.index] = goal if genetic_sd is None else _per_unit(goal, pd.Series(genetic_sd))
            if held:
                variance = coefficients @ covariance @ coefficients
                coefficients[held] -= _solved(covariance, (covariance @ coefficients)[held])
                if not coefficients @ covariance @ coefficients > NEGLIGIBLE * variance:
                    raise InputError(f"Nothing can be gained while {examples(held)} stays constant. Hold fewer traits.")
        return cls(coefficients, covariance)

    def merit(self, values: pd.DataFrame) -> pd.Series:
        """Apply the index.

        Parameters
        ----------
        values
            A column for each trait: the breeding values of lines, or the effects of markers.

        Returns
        -------
        pandas.Series
            Each row's merit.
        """
        used = self.coefficients[self.coefficients != 0]
        return (values[used.index] @ used).rename("merit")

    def reliability(self, errors: np.ndarray, own_kinship: np.ndarray, genetic_covariance: pd.DataFrame) -> np.ndarray:
        """The expected squared correlation of each line's merit with the same index of its true breeding values.

        Parameters
        ----------
        errors
            Lines x traits x traits: the covariances of the breeding values' errors.
        own_kinship
            Each line's kinship with itself.
        genetic_covariance
            For a kinship of 1, with the traits in the order of `errors`.

        Returns
        -------
        numpy.ndarray
            From 0 to 1, for each line.
        """
        b = self.coefficients.reindex(genetic_covariance.index, fill_value=0).to_numpy()
        prior = own_kinship * (b @ genetic_covariance.to_numpy() @ b)
        return np.clip(1 - np.divide(errors @ b @ b, prior, out=np.ones(len(prior)), where=prior > 0), 0, 1)

    def response(self, share: float) -> pd.Series:
        """The expected change in each trait from selecting on the index, with merits that are normally distributed.

        Parameters
        ----------
        share
            The share of the candidates that is selected.

        Returns
        -------
        pandas.Series
            By trait, in its units: the mean true breeding value of the selected, less that of all candidates.
        """
        shared = self.covariance @ self.coefficients
        spread = np.sqrt(self.coefficients @ shared) or np.inf
        is_rounding = shared.abs() <= NEGLIGIBLE * spread * np.sqrt(np.diag(self.covariance))  # As for a held trait
        return (selection_intensity(share) * shared / spread).mask(is_rounding, 0).rename("response")


def selection_intensity(share: float) -> float:
    """The mean of the best `share` of a standard normal distribution.

    >>> round(selection_intensity(0.1), 3)
    1.755
    """
    if not 0 < share <= 1:
        raise InputError(f"The share selected must be above 0 and at most 1, not {share:g}.")
    return 0.0 if share == 1 else NormalDist().pdf(NormalDist().inv_cdf(share)) / share


def contradictions(goal: Mapping[str, float], lower_is_better: Collection[str]) -> list[str]:
    """The traits whose weight, or desired gain, points the other way from what is said to be better.

    >>> contradictions({"Yield": 2, "Lodging": 1, "Height": -1}, ["Lodging"])
    ['Lodging', 'Height']
    """
    return [trait for trait, value in goal.items() if value and (value > 0) == (trait in lower_is_better)]


def _per_unit(weights: pd.Series, genetic_sd: pd.Series) -> pd.Series:
    """A trait without genetic variance has no breeding values to weigh."""
    return weights / genetic_sd[weights.index].replace(0, np.inf)


def _solved(covariance: pd.DataFrame, changes: pd.Series) -> pd.Series:
    """The coefficients whose index has these covariances with these traits, whatever their units."""
    traits = changes.index
    spread = np.sqrt(np.diag(covariance.loc[traits, traits]))
    if flat := [name for name, sd in zip(traits, spread, strict=True) if not sd > 0 and changes[name]]:
        raise InputError(f"The candidates do not differ in {examples(flat)}, so selection cannot change it.")
    spread = np.where(spread > 0, spread, 1)
    correlation = covariance.loc[traits, traits].to_numpy() / np.outer(spread, spread)
    wanted = changes.to_numpy() / spread
    solution = np.linalg.lstsq(correlation, wanted, rcond=NEGLIGIBLE)[0]
    if np.linalg.norm(correlation @ solution - wanted) > np.sqrt(NEGLIGIBLE) * np.linalg.norm(wanted):
        raise InputError(
            f"The breeding values of {examples(traits, most=8)} are tied to each other, so no selection changes them "
            "in the proportions asked for. Leave one of these traits out."
        )
    return pd.Series(solution / spread, traits)
