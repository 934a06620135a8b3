"""FarmCPU (Liu et al. 2016), as rMVP runs it: a fixed-effect scan with the likely causal markers as covariates."""

from typing import Literal

import numpy as np
import pandas as pd

from gptools._numerics.factors import Weighting
from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.gwas.association import associate
from gptools.gwas.scan import ALIASED, Scan, scan, structure_design
from gptools.ld import standardised
from gptools.mixed import reml
from gptools.training import BySample, Training

BIN_SIZES = (500_000, 5_000_000, 50_000_000)
ENTRY_P = 0.01
MAX_CORRELATION = 0.7


def farmcpu(
    g: Genotypes,
    y: BySample,
    *,
    n_pcs: int = 3,
    bins: Literal["emma", "static"] = "emma",
    max_scans: int = 10,
    covariates: BySample | None = None,
    sample_weight: BySample | None = None,
) -> pd.DataFrame:
    """Test each marker, allowing for `n_pcs` PCs, the covariates and the pseudo-QTNs found so far.

    Parameters
    ----------
    g, y, n_pcs, covariates, sample_weight
        As for `mlm`.
    bins
        With "emma" the REML likelihood chooses the bin size and the number of pseudo-QTNs; "static" takes bins of
        50, 5 and then 0.5 Mb. A marker without a position is a bin of its own.
    max_scans
        It stops after so many scans, or when the pseudo-QTNs repeat.

    Returns
    -------
    pandas.DataFrame
        The table of `mlm`.
    """
    if bins not in ("emma", "static"):
        raise InputError(f'FarmCPU\'s bins are "emma" or "static", not "{bins}".')

    def method(training: Training) -> Scan:
        fixed = structure_design(training, n_pcs)
        qtns = np.empty(0, int)
        result = _scan_beside(training, fixed, qtns)
        if result.neg_log10_p([result.strength.argmax()]) < -np.log10(ENTRY_P / len(g.markers)):
            return result
        for number in range(max_scans - 1):
            sizes = BIN_SIZES if bins == "emma" else (BIN_SIZES[max(2 - number, 0)],)
            design, strength = _design(training, fixed, qtns), result.strength
            proposed = _propose(training, design, strength, sizes, try_fewer=bins == "emma")
            pool = np.union1d(proposed[result.neg_log10_p(proposed) > -np.log10(ENTRY_P)], qtns)
            chosen = _independent(training, fixed, pool[np.argsort(-strength[pool], kind="stable")])
            if set(chosen) == set(qtns):
                break
            qtns, result = chosen, _scan_beside(training, fixed, chosen)
        return result

    return associate(method, Training.of(g, y, covariates=covariates, sample_weight=sample_weight))


def _design(training: Training, fixed: np.ndarray, qtns: np.ndarray) -> np.ndarray:
    return np.column_stack([fixed, training.genotypes.dosages(qtns, centre=training.genotypes.means).T])


def _scan_beside(training: Training, fixed: np.ndarray, qtns: np.ndarray) -> Scan:
    """Scan with the pseudo-QTNs as covariates; each of them gets its own smallest p over the scan."""
    design = _design(training, fixed, qtns)
    result, own = scan(training.genotypes, training.y, design, Weighting(training.weight), n_followed=len(qtns))
    result.effect[qtns], result.se[qtns] = own.effect, own.se
    return result


def _propose(
    training: Training, fixed: np.ndarray, score: np.ndarray, sizes: tuple[int, ...], *, try_fewer: bool
) -> np.ndarray:
    """Among the top markers of the top bins, the set whose kinship gives the highest likelihood."""
    g, n = training.genotypes, len(training.y)
    most = round(np.sqrt(n / np.log10(n)))
    counts = [*range(10, most, 10), most] if try_fewer else [most]
    order = np.argsort(-score, kind="stable")
    chrom = pd.factorize(g.markers["chrom"])[0][order]
    pos = g.markers["pos"].to_numpy(np.int64, na_value=-1)[order]
    sets = []
    for size in sizes:
        bin_of = np.where((chrom < 0) | (pos < 0), -1 - order, (chrom.astype(np.int64) << 32) + pos // size)
        leaders = order[~pd.Index(bin_of).duplicated()]
        sets += [leaders[:count] for count in counts]

    def likelihood(markers: np.ndarray) -> float:
        return reml.fit_markers(g.dosages(markers, centre=g.means), training.y, fixed, training.weight).log_likelihood

    return max(sets, key=likelihood) if len(sets) > 1 else sets[0]


def _independent(training: Training, fixed: np.ndarray, best_first: np.ndarray) -> np.ndarray:
    """Drop the weaker of two correlated markers, and any that the design before it already explains."""
    unit = standardised(training.genotypes, best_first).astype(np.float64)
    kept: list[int] = []
    basis = fixed
    for index, row in enumerate(unit):
        rest = row - basis @ (basis.T @ row)
        room = basis.shape[1] < len(row) - 2
        if room and rest @ rest > ALIASED and (np.abs(unit[kept] @ row) <= MAX_CORRELATION).all():
            kept.append(index)
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return best_first[kept]
