"""From genotypes and marker effects to a table of crosses."""

import numpy as np
import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.crosses.contributions import optimal_contributions, shortlist, truncation
from gptools.crosses.diversity import best_lines, coancestry
from gptools.crosses.linkage import GeneticMap, genetic_map
from gptools.crosses.progeny import PROGENY, Effects, by_marker, ld_coupling, progeny_sd, usual_progeny
from gptools.crosses.rules import Names, Pairs, Rules
from gptools.crosses.search import Mating, best_crosses
from gptools.crosses.zygosity import zygosity
from gptools.genotypes import Genotypes
from gptools.index import selection_intensity


def plan_crosses(
    g: Genotypes,
    effects: Effects,
    n_crosses: int | None = 10,
    inbreeding_rate: float | None = 0.1,
    cm_per_mb: float = 1,
    *,
    progeny: str | None = None,
    phases: str = "equal",
    selected_share: float = 0.1,
    lower_is_better: bool = False,
    merit: pd.Series | None = None,
    max_uses: int | None = None,
    available: Names | None = None,
    females: Names | None = None,
    males: Names | None = None,
    forced: Pairs = (),
    forbidden: Pairs = (),
) -> pd.DataFrame:
    """Choose the crosses of the highest usefulness (Schnell and Utz 1975) under a limit on the loss of diversity.

    Parameters
    ----------
    g
        The candidates. Missing calls get mean imputation, unless they are imputed already.
    effects
        Of one copy of the alt allele, by marker. Markers that it does not name have none.
    n_crosses
        The number of crosses. With None, 10 or as many as suit a few candidates.
    inbreeding_rate
        The share of the candidates' diversity (expected heterozygosity) that the parents may lack. With None, 0.1 or
        else the least that is possible.
    cm_per_mb
        Serves where the map has no centimorgans. Markers without a map are taken to be unlinked.
    progeny
        "dh", "ril" or "outbred". By default doubled haploids if most candidates are inbred, and else outbred families.
        For those, crosses of close relatives are avoided: see `gptools.crosses.best_crosses`.
    phases
        The SD that heterozygous parents give is an expectation over their phases: all "equal", or following "ld".
    selected_share
        The share of a cross's progeny that will be kept. Usefulness is their expected mean.
    lower_is_better
        Then usefulness lies below the mean.
    merit
        By sample, the breeding values whose mean is a cross's; by default the sums of dosage x effect.
    max_uses, available, females, males, forced, forbidden
        See `gptools.crosses.Rules`.

    Returns
    -------
    pandas.DataFrame
        A row for each cross, best first: parent1, parent2, mean, sd, usefulness, and the F1's inbreeding. Its `attrs`
        have the `progeny`, the `loss` of diversity, its `limit`, and `notes` on what was assumed.

    Raises
    ------
    gptools.crosses.ImpossiblePlan
        An `InputError` that names the limit in the way, and the nearest value that works.

    Examples
    --------
    >>> g = Genotypes.from_numpy([[2, 2, 0], [0, 0, 2], [2, 0, 0]], samples=["a", "b", "c"])
    >>> plan_crosses(g, np.array([1, 1, 1.5]), n_crosses=1).round(2)
      parent1 parent2  mean    sd  usefulness  inbreeding
    0       a       b   3.5  2.06        7.12       -1.25
    """
    if phases not in ("equal", "ld"):
        raise InputError(f'`phases` must be "equal" or "ld", not "{phases}".')
    rules = Rules(n_crosses, inbreeding_rate, max_uses, available, females, males, forced, forbidden)
    everyone, sign, intensity = g.filled(), -1 if lower_is_better else 1, selection_intensity(selected_share)
    effects, linkage = by_marker(effects, g), genetic_map(g.markers, cm_per_mb)
    g = everyone.select(samples=rules.candidates(g.samples))
    merit = pd.Series(g.sample_sums(effects), g.samples) if merit is None else merit.reindex(g.samples)
    if merit.isna().any():
        raise InputError(f'"{merit.isna().idxmax()}" has no merit. Give it one, or leave it out of the candidates.')
    kind, coupling = progeny or usual_progeny(everyone), ld_coupling(everyone, effects, linkage)

    mating = Mating.of(coancestry(g), rules)
    parents = shortlist(optimal_contributions(sign * merit, mating), mating)
    sd = progeny_sd(g.select(samples=parents), effects, kind, linkage, coupling=coupling if phases == "ld" else 1)
    mean = midparent(merit[parents])
    usefulness = mean + sign * intensity * sd
    pairs = best_crosses(sign * usefulness, mating, avoid_inbreeding=kind == "outbred")
    plan = cross_table(pairs, mating, mean=mean, sd=sd, usefulness=usefulness)

    notes = assumptions(g, plan, kind, linkage, inferred=not progeny, coupling=coupling, by_ld=phases == "ld")
    notes.append(best_lines(sign * merit, mating.coancestry).note)
    notes += close_crosses(plan, mating, kind)
    plan.attrs = {"progeny": kind, "loss": mating.loss(parent_uses(plan)), "limit": mating.limit, "notes": notes}
    return plan


def midparent(merit: pd.Series) -> pd.DataFrame:
    """Parents x parents: the mean of each cross."""
    halves = merit.to_numpy(float) / 2
    return pd.DataFrame(np.add.outer(halves, halves), merit.index, merit.index, copy=False)


def parent_uses(plan: pd.DataFrame) -> pd.Series:
    """The number of crosses of each parent, most first."""
    return pd.concat([plan["parent1"], plan["parent2"]]).value_counts()


def top_crosses(usefulness: pd.DataFrame, mating: Mating, count: int = 1000) -> pd.DataFrame:
    """The `count` allowed crosses of the highest usefulness, whatever their diversity: parent1 and parent2."""
    female, male = mating.rules.sexes(parents := usefulness.index)
    ways = np.outer(female, male) & mating.rules.allowed(parents)
    one, other = np.nonzero(ways & ~np.tril(ways.T))
    best = np.argsort(-usefulness.to_numpy()[one, other], kind="stable")[:count]
    return pd.DataFrame({"parent1": parents[one[best]], "parent2": parents[other[best]]})


def cross_table(pairs: pd.DataFrame, mating: Mating, **matrices: pd.DataFrame) -> pd.DataFrame:
    """Add a column to `pairs` from each matrix of parents x parents, and the F1's inbreeding."""

    def cells(matrix: pd.DataFrame) -> np.ndarray:
        return matrix.to_numpy()[matrix.index.get_indexer(pairs["parent1"]), matrix.index.get_indexer(pairs["parent2"])]

    return pairs.assign(
        **{name: cells(matrix) for name, matrix in matrices.items()}, inbreeding=cells(mating.coancestry)
    )


def against_truncation(plan: pd.DataFrame, merit: pd.Series, usefulness: pd.DataFrame, mating: Mating) -> pd.DataFrame:
    """Compare a plan with crossing the best lines at random. In `merit` and `usefulness`, higher is better.

    Returns
    -------
    pandas.DataFrame
        For each: the `loss` of diversity, and the `gain` of the parents and `progeny_gain` of the selected progeny
        over the candidates' mean.
    """
    best, average = truncation(merit, mating), merit[mating.candidates].mean()
    among_best = top_crosses(usefulness.loc[best.index, best.index], mating, len(best) ** 2)
    rows = {}
    for name, uses, pairs in ("The plan", parent_uses(plan), plan), ("Truncation", best, among_best):
        useful = cross_table(pairs, mating, usefulness=usefulness)["usefulness"].mean()
        rows[name] = mating.loss(uses), np.average(merit[uses.index], weights=uses) - average, useful - average
    return pd.DataFrame(rows, ["loss", "gain", "progeny_gain"]).T


def close_crosses(plan: pd.DataFrame, mating: Mating, progeny: str) -> list[str]:
    """A warning, if some outbred families of a plan have parents as related as full sibs."""
    if progeny != "outbred":
        return []
    parents = parent_uses(plan).index
    close = plan[mating.are_close(parents)[parents.get_indexer(plan["parent1"]), parents.get_indexer(plan["parent2"])]]
    if close.empty:
        return []
    names = examples(close["parent1"] + " x " + close["parent2"])
    return [f"Some crosses are of lines as related as full sibs: {names}. To rule them out, list them in `forbidden`."]


def assumptions(
    g: Genotypes, plan: pd.DataFrame, progeny: str, linkage: GeneticMap, *, inferred: bool, coupling: float, by_ld: bool
) -> list[str]:
    """What a plan's SDs rest on, in sentences. `coupling` is that of `ld_coupling`, whether or not it was used."""
    reason = f", since most lines are {'heterozygous' if progeny == 'outbred' else 'inbred'}" if inferred else ""
    notes = [f"The progeny are taken to be {PROGENY[progeny]}{reason}.", linkage.note]
    if g.ploidy > 2:
        notes.append("Chromosomes are taken to pair at random, in bivalents, without double reduction.")
    parents = zygosity(g.select(samples=parent_uses(plan).index))
    if progeny == "outbred" or not parents.inbred.all():
        known = "The phases of heterozygous parents are not known, so their SD is the expectation over phases"
        notes.append(
            f"{known}, weighted by the lines' linkage disequilibrium." if by_ld else f"{known}, all equally likely."
        )
        if not by_ld and coupling > 1.5:
            notes.append(
                "If phases follow the lines' linkage disequilibrium, as is usual, that SD is about "
                f'{coupling**0.5:.1f} times as large; `phases` of "ld" allows for it.'
            )
    return notes
