"""The spread of breeding values among the progeny of every cross."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.linalg.blas import dsyrk
from scipy.optimize import nnls

from gptools._numerics.meiosis import factor_chains, whiten
from gptools._util.errors import InputError, examples
from gptools._util.parallel import serial_blas
from gptools.crosses.linkage import GeneticMap, genetic_map
from gptools.crosses.zygosity import zygosity
from gptools.genotypes import Genotypes, positions_in
from gptools.kinship.products import tiles

PROGENY = {"dh": "doubled haploids", "ril": "recombinant inbred lines", "outbred": "outbred families"}
_CHAIN_RATES = np.array([1, 2, 3.5, 6, 11, 20, 40, 80])
_ONE_MEIOSIS = np.ones(1), np.ones(1)

type Effects = pd.Series | Mapping[str, float] | np.ndarray
type Chains = tuple[np.ndarray, np.ndarray]


def usual_progeny(g: Genotypes) -> str:
    """The kind of progeny that these parents suggest.

    Parameters
    ----------
    g
        The candidates.

    Returns
    -------
    str
        "dh" if most of them are inbred, and else "outbred".
    """
    return "dh" if zygosity(g).inbred.mean() >= 0.5 else "outbred"


def by_marker(effects: Effects, g: Genotypes) -> np.ndarray:
    """An effect for each marker of `g`, in its order. Those that a Series does not name have none."""
    effects = pd.Series(effects) if isinstance(effects, Mapping) else effects
    if np.ndim(effects) != 1:
        raise InputError('The effects must be one column, indexed by marker: `table.set_index("marker")["effect"]`.')
    values = np.asarray(effects, float)
    if not np.isfinite(values).all():
        raise InputError("Some marker effects are missing or infinite. Leave those markers out, or give them 0.")
    if not isinstance(effects, pd.Series):
        if values.shape != (len(g.markers),):
            raise InputError(f"There are {values.size:,} effects for {len(g.markers):,} markers.")
        return values
    rows = positions_in(g.markers.index, effects.index.astype("str"))
    if (rows < 0).any():
        raise InputError(
            f"The genotypes lack markers that have effects: {examples(effects.index[rows < 0])}. "
            "Index the effects by the genotypes' marker names."
        )
    if np.bincount(rows, minlength=1).max() > 1:
        raise InputError(f"Some markers have two effects: {examples(effects.index[effects.index.duplicated()])}.")
    return np.bincount(rows, values, len(g.markers))


def check_ploidy(ploidy: int) -> None:
    """Ploidy 1 is how inbred lines coded 0 and 1 are read."""
    if ploidy > 1 and ploidy % 2:
        raise InputError(f"Parents of ploidy {ploidy} have no regular meiosis, so their crosses cannot be predicted.")


@serial_blas()
def progeny_sd(
    g: Genotypes,
    effects: Effects,
    progeny: str = "dh",
    linkage: GeneticMap | None = None,
    *,
    coupling: float = 1,
) -> pd.DataFrame:
    """The standard deviation of the progeny's breeding values, for every pair of parents.

    For doubled haploids of inbred diploids a and b, the variance is (u_a - u_b)' C (u_a - u_b), with
    u = dosage x effect / 2 and C = exp(-2 x Morgans). One pass along the markers whitens u, and all variances are then
    squared distances. The phases of a heterozygous parent are not known, so its part is the expectation over them; so
    is the part of a missing call. Polyploids pair in random bivalents, without double reduction.

    Parameters
    ----------
    g
        The parents.
    effects
        Of one copy of the alt allele, by marker.
    progeny
        "dh" (doubled gametes of the F1 plants), "ril" (their descendants, selfed until homozygous) or "outbred" (the
        F1 plants or animals themselves).
    linkage
        By default `genetic_map(g.markers)`.
    coupling
        Multiplies the variance that heterozygous markers give. At 1, all phases are equally likely; see `ld_coupling`.

    Returns
    -------
    pandas.DataFrame
        Parents x parents.

    Examples
    --------
    >>> g = Genotypes.from_numpy([[0, 0], [2, 2]], samples=["a", "b"])
    >>> float(progeny_sd(g, np.array([3.0, 4.0])).loc["a", "b"].round(6))
    5.0
    """
    if progeny not in PROGENY:
        raise InputError(f'`progeny` must be one of {examples(PROGENY)}, not "{progeny}".')
    check_ploidy(g.ploidy)
    g, ploidy = g.filled(), max(g.ploidy, 2)
    values = by_marker(effects, g) * g.ploidy / ploidy
    apart, within = _coefficients(progeny, ploidy)
    own, products = zygosity(g, values**2), np.zeros((len(g), len(g)), order="F")
    if apart:
        chains = _selfing_chains(ploidy) if progeny == "ril" else _ONE_MEIOSIS
        for rows in _whitened(g, values / g.ploidy, linkage or genetic_map(g.markers), chains):
            products = dsyrk(apart, rows.T, 1.0, products, overwrite_c=True)
    halves = products.diagonal() + apart * own.uncertain + within * coupling * own.heterozygous
    for tile in tiles(len(g)):
        products[tile, : tile.start] = products[: tile.start, tile].T
        products[tile, tile] += np.triu(products[tile, tile], 1).T
    for tile in tiles(len(g)):
        products[:, tile] = np.sqrt(np.maximum(halves[:, None] + halves[tile] - 2 * products[:, tile], 0))
    return pd.DataFrame(products, g.samples, g.samples, copy=False)


@serial_blas()
def ld_coupling(g: Genotypes, effects: Effects, linkage: GeneticMap | None = None) -> float:
    """How much more variance heterozygous markers give if their phases follow the lines' linkage disequilibrium.

    A model spreads a locus's effect over the markers that travel with it, so in a real parent their favourable
    alleles mostly lie on one chromosome. This is a'(C * S)a / a'diag(S)a, with S the covariance of the dosages.

    Parameters
    ----------
    g
        Many lines of the parents' population.
    effects, linkage
        As for `progeny_sd`.

    Returns
    -------
    float
        One factor for all parents: the `coupling` of `progeny_sd`.
    """
    g = g.filled()
    values = by_marker(effects, g)
    linked = sum(np.vdot(rows, rows) for rows in _whitened(g, values, linkage or genetic_map(g.markers), _ONE_MEIOSIS))
    unlinked = sum(g.map_blocks(lambda at: np.square(g.dosages(at, centre=g.means)).sum(axis=1) @ values[at] ** 2))
    return float(linked / unlinked) if unlinked else 1.0


def _coefficients(progeny: str, ploidy: int) -> tuple[float, float]:
    """The variance's multiples of the parents' squared distance, and of each parent's sum of effect² p (1 - p)."""
    gamete = ploidy**2 / (4 * (ploidy - 1))
    if progeny == "outbred":
        return 0, gamete
    if progeny == "ril":
        return ploidy**2 / 4, ploidy**2 / 2
    across = ploidy / (2 * (ploidy - 1))  # The share of the F1's bivalents that have a chromosome of each parent
    return gamete, gamete + ploidy / 2 * (across + (1 - across) * ploidy / (ploidy - 1))


def _selfing_chains(ploidy: int) -> Chains:
    """Weights and rates of Markov chains whose sum is the correlation of two loci after selfing, to within 0.001.

    With c that after one meiosis, it is c / (ploidy - (ploidy - 1) c): for diploids, Haldane and Waddington's.
    """
    once = np.linspace(0, 1, 200) ** 0.5
    weights = nnls(once[:, None] ** _CHAIN_RATES, once / (ploidy - (ploidy - 1) * once))[0]
    return weights[weights > 0] / weights.sum(), _CHAIN_RATES[weights > 0]


def _whitened(g: Genotypes, effects: np.ndarray, linkage: GeneticMap, chains: Chains) -> Iterator[np.ndarray]:
    """Places x samples, for each block of markers along the genome."""
    if len(linkage.order) != len(g.markers):
        raise InputError(f"The genetic map has {len(linkage.order):,} markers, and the genotypes {len(g.markers):,}.")
    weights, rates = chains[0], 2 * chains[1]
    loadings, states = factor_chains(linkage.gaps, weights, rates), np.zeros((len(rates), len(g)))
    for block in g.blocks():
        markers, kept = linkage.order[block], np.exp(-np.outer(linkage.gaps[block], rates))
        if len(rows := whiten(g.dosages(markers), g.means[markers], effects[markers], kept, loadings[block], states)):
            yield rows
