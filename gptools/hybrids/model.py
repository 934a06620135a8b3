"""General and specific combining ability, by GBLUP on the parents' kinship (Technow et al. 2014)."""

from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array
from sklearn.base import BaseEstimator

from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map, serial_blas
from gptools.hybrids.design import MatingDesign
from gptools.hybrids.kernels import PoolKinship, specific_kernel
from gptools.mixed import engine
from gptools.mixed.among_records import Projection
from gptools.training import BySample, Training

FEWEST_HYBRIDS, MOST_HYBRIDS = 10, 15_000
SCA, HETEROSIS = "SCA", "SCA, heterosis"


class CombiningAbility(BaseEstimator):
    """A hybrid's value as the mean, the general combining ability (GCA) of each parent, and its specific one (SCA).

    Each pool's GCAs follow its kinship, with a variance of their own. SCA is dominance: heterosis that grows with the
    distance between the parents, and a deviation that hybrids share as far as both of their parents are related.

    Parameters
    ----------
    dominance
        If False, there is no SCA.

    Attributes
    ----------
    gca_ : pandas.DataFrame
        By line, tested or not: pool, gca, se, reliability, the number of its tested `hybrids`, and `genotyped`.
        A GCA is a deviation from the mean of the pool's tested parents.
    variances_ : pandas.DataFrame
        The `variance` of each pool's GCA, of SCA and of the residual, with its standard error `se` and its `share`.
        SCA has a second row, for the spread that the regression on the parents' distance gives the tested hybrids.
    genetic_sd_ : float
        The standard deviation of hybrids' true genetic values.
    """

    def __init__(self, dominance: bool = True) -> None:
        self.dominance = dominance

    def fit(
        self,
        design: MatingDesign,
        y: BySample,
        *,
        covariates: BySample | None = None,
        sample_weight: BySample | None = None,
        error_variance: BySample | None = None,
    ) -> Self:
        """Estimate the variances by REML, and the combining abilities.

        Parameters
        ----------
        design
            The hybrids and their parents.
        y, covariates, sample_weight, error_variance
            By hybrid, as in `Training.of`.
        """
        training = design.training(y, covariates=covariates, sample_weight=sample_weight, error_variance=error_variance)
        return self.fit_training(design, training)

    @serial_blas()
    def fit_training(self, design: MatingDesign, training: Training) -> Self:
        """Fit on hybrids that `design.training` has lined up."""
        n = len(training.y)
        check_tested(n)
        if not np.ptp(training.y):
            raise InputError("All hybrids have the same phenotype, so there is nothing to learn.")
        self.design_, self._training = design, training
        self._pairs = design.places(design.crosses.loc[training.genotypes.samples])
        self._tested, ends = np.unique(self._pairs, return_inverse=True)
        self._ends = ends
        self._kinship = PoolKinship.about(design, self._tested)
        self._incidence = self._by_parent(np.ones((2, n)))

        among, terms = self._kinship.within(self._tested[:, None], self._tested), {}
        names = [f"GCA, {name}" if len(design.pool_names) > 1 else "GCA" for name in design.pool_names]
        for number, name in enumerate(names):
            if self._kinship.scale[number]:
                members = np.flatnonzero(design.pool[self._tested] == number)
                terms[name] = engine.Term(self._incidence[:, members], among[np.ix_(members, members)])
        if not terms:
            raise InputError("The parents do not differ at any marker, so their hybrids cannot be told apart.")
        if self.dominance and self._kinship.scale.all():
            terms[SCA] = engine.Term(eye_array(n, format="csr"), specific_kernel(among, *ends))

        features = self._features(self._pairs)
        self._feature_means, self._used = features.mean(axis=0), _independent(training.fixed, features)
        fixed = np.column_stack([training.fixed, (features - self._feature_means)[:, self._used]])
        fit = engine.fit(training.y, fixed, terms, training.weight, training.residual_floor)

        self._covariate_effects, self._feature_effects = np.split(fit.fixed_effects, [training.fixed.shape[1]])
        heterosis = {HETEROSIS: np.var(features[:, -1] * self._feature_effects[-1])} if self._used[-1] else {}
        variances = pd.Series({**fit.variances, **heterosis, engine.RESIDUAL: fit.residual_variance})
        self.variances_ = variances.to_frame("variance").rename_axis("source")
        counted = variances * np.where(variances.index == "GCA", 2, 1)  # Both parents are from that pool.
        self.variances_["se"], self.variances_["share"] = pd.Series(fit.standard_errors), counted / counted.sum()
        self.genetic_sd_ = float(np.sqrt(counted.drop(engine.RESIDUAL).sum()))
        self._gca_variance = variances.reindex(names, fill_value=0).to_numpy()[design.pool]
        self._sca_variance = variances.get(SCA, 0.0)

        genetic = np.zeros((n, n))
        for name, term in terms.items():
            genetic += variances[name] * (term.design @ (term.design @ term.covariance).T)
        self._projection = Projection(genetic, fit.residual_variance / training.weight, fixed).matrix
        self._dual = self._projection @ training.y
        self._with_tested = self._kinship.within(np.arange(len(design.lines))[:, None], self._tested)
        self._gca = self._gca_variance * (self._with_tested @ (self._incidence.T @ self._dual))
        self._counts = np.bincount(self._pairs.ravel(), minlength=len(design.lines))
        return self

    @property
    def gca_(self) -> pd.DataFrame:
        design, every = self.design_, np.arange(len(self.design_.lines))
        information = self._incidence.T @ (self._incidence.T @ self._projection).T
        explained = self._gca_variance * np.einsum("lt,lt->l", self._with_tested @ information, self._with_tested)
        own = self._kinship.within(every, every)
        columns = {
            "pool": np.array(design.pool_names)[design.pool],
            "gca": self._gca,
            "se": np.sqrt(self._gca_variance * (own - explained).clip(0)),
            "reliability": _share(explained, own),
            "hybrids": self._counts,
            "genotyped": design.lines["genotyped"],
        }
        return pd.DataFrame(columns, design.lines.index)

    def predict(self, parents: pd.DataFrame | None = None, *, reliability: bool = True) -> pd.DataFrame:
        """Predict hybrids.

        Parameters
        ----------
        parents
            Two columns of names. By default every possible hybrid, tested or not.
        reliability
            If False, that column and `se` are left out, which saves most of the time.

        Returns
        -------
        pandas.DataFrame
            parent1, parent2, prediction, gca1, gca2, sca, the number of `tested_parents`, whether the hybrid itself
            is `tested`, and the `reliability` and standard error `se` of its genetic value.
        """
        design = self.design_
        pairs = design.candidates() if parents is None else design.places(parents)
        first, second = pairs
        features = self._features(pairs) - self._feature_means
        sca = features[:, self._used] @ self._feature_effects
        level = -self._feature_means[self._used] @ self._feature_effects  # That of a hybrid of average parents
        interaction, explained = self._by_fewer_parents(pairs, reliability)
        sca += interaction - level
        columns = {
            "parent1": design.lines.index[first],
            "parent2": design.lines.index[second],
            "prediction": self._covariate_effects[0] + level + self._gca[first] + self._gca[second] + sca,
            "gca1": self._gca[first],
            "gca2": self._gca[second],
            "sca": sca,
            "tested_parents": (self._counts[pairs] > 0).sum(axis=0),
            "tested": np.isin(
                *(np.array([len(design.lines), 1]) @ np.sort(some, axis=0) for some in (pairs, self._pairs))
            ),
        }
        if reliability:
            own, shared = self._kinship.within(pairs, pairs), self._kinship.within(first, second)
            variance = (self._gca_variance[pairs] * (own + shared)).sum(axis=0)
            variance += self._sca_variance * (own.prod(axis=0) + shared**2)
            columns |= {"reliability": _share(explained, variance), "se": np.sqrt((variance - explained).clip(0))}
        return pd.DataFrame(columns, None if parents is None else parents.index)

    def rank_untested(self, *, lower_is_better: bool = False) -> pd.DataFrame:
        """Every possible hybrid that has no phenotype, best first: the columns of `predict`, and `rank`."""
        return ranked_hybrids(self.predict().query("not tested"), lower_is_better=lower_is_better)

    def adjusted(self, hybrids: Training) -> np.ndarray:
        """Any hybrids' phenotypes, less the covariates' effects as this model estimates them."""
        return hybrids.y - self._training.in_basis(hybrids.covariates) @ self._covariate_effects[1:]

    def _features(self, pairs: np.ndarray) -> np.ndarray:
        """Fixed effects: a cross within each of two pools has its own mean, and related parents give less heterosis."""
        pools = self.design_.pool[pairs]
        related = self._kinship.between(*pairs) * self.dominance
        return np.column_stack([(pools == 0).all(axis=0) & self.design_.pool.any(), pools.all(axis=0), related])

    def _by_parent(self, values: np.ndarray) -> csr_array:
        """Training hybrids x tested parents, from a value for each of a hybrid's two parents."""
        n = self._ends.shape[1]
        return csr_array((values.ravel(), (np.tile(np.arange(n), 2), self._ends.ravel())), (n, len(self._tested)))

    def _by_fewer_parents(self, pairs: np.ndarray, reliability: bool) -> np.ndarray:
        """Each pair's random SCA, and the variance of its predicted genetic value.

        With one parent fixed, a hybrid's covariance with the training hybrids is linear in the other's kinship with
        the tested parents. So the training hybrids are summed over once a parent, and not once a pair.
        """
        one, other = min(pairs, pairs[::-1], key=lambda order: len(np.unique(order[0])))
        pool = self.design_.pool
        batches = pd.Series(one).groupby([one, pool[other]]).indices.values()

        def with_one_parent(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
            parent, mates = one[rows[0]], other[rows]
            members = np.flatnonzero(pool[self._tested] == pool[mates[0]])
            related, of_mates = self._with_tested[parent, self._ends], self._with_tested[np.ix_(mates, members)]
            specific = self._by_parent(self._sca_variance * related[::-1])[:, members].T
            sca = of_mates @ (specific @ self._dual)
            if not reliability:
                return sca, 0.0
            own = self._gca_variance[parent] * related.sum(axis=0)
            through_mate = specific + self._gca_variance[mates[0]] * self._incidence[:, members].T
            projected = through_mate @ self._projection
            slopes = of_mates @ (through_mate @ projected.T) + 2 * projected @ own
            return sca, own @ self._projection @ own + np.einsum("ht,ht->h", slopes, of_mates)

        results = np.zeros((2, len(one)))
        for rows, (sca, explained) in zip(batches, parallel_map(with_one_parent, batches), strict=True):
            results[0, rows], results[1, rows] = sca, explained
        return results


def check_tested(count: int) -> None:
    if not FEWEST_HYBRIDS <= count <= MOST_HYBRIDS:
        raise InputError(
            f"Combining abilities need {FEWEST_HYBRIDS} to {MOST_HYBRIDS:,} hybrids with a phenotype, not {count:,}."
        )


def ranked_hybrids(hybrids: pd.DataFrame, *, lower_is_better: bool = False) -> pd.DataFrame:
    """Some rows of `CombiningAbility.predict`, best first and with their `rank`."""
    table = hybrids.drop(columns="tested").sort_values("prediction", ascending=lower_is_better, kind="stable")
    rank = table["prediction"].rank(method="min", ascending=lower_is_better).astype(int)
    table.insert(list(table).index("prediction"), "rank", rank)
    return table.reset_index(drop=True)


def _independent(fixed: np.ndarray, features: np.ndarray) -> np.ndarray:
    """A mask of the features that add something to the fixed effects and to the features before them."""
    used = np.zeros(features.shape[1], bool)
    for number, feature in enumerate(features.T):
        known = np.column_stack([fixed, features[:, used]])
        used[number] = (feature - known @ np.linalg.lstsq(known, feature)[0]).std() > 1e-4
    return used


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 1e-12 * whole.max(initial=0)).clip(0, 1)
