"""Which markers and samples are usable, and what stands in for a missing call."""

from typing import Literal

import numba
import numpy as np
import pandas as pd

from gptools import ld
from gptools._util.errors import InputError
from gptools.genotypes import Genotypes, genome_order

KEPT = "kept"


def marker_summary(g: Genotypes) -> pd.DataFrame:
    """Each marker's maf, share of missing calls, heterozygosity, mean dosage and most_frequent call."""
    tallies = np.concatenate(list(g.map_blocks(lambda block: _tally(g.dosages(block), g.ploidy))))
    counts, total = tallies[:, :-1], tallies[:, -1]
    called = counts.sum(axis=1)
    mean = total / np.maximum(called, 1)
    summary = {
        "maf": np.minimum(mean, g.ploidy - mean) / g.ploidy,
        "missing": 1 - called / len(g),
        "heterozygosity": counts[:, 1:-1].sum(axis=1) / np.maximum(called, 1),
        "mean": mean,
        "most_frequent": counts.argmax(axis=1),
    }
    return pd.DataFrame(summary, g.markers.index)


def sample_summary(g: Genotypes) -> pd.DataFrame:
    """Each sample's share of missing calls, and its heterozygosity."""

    def count(block: slice) -> np.ndarray:
        dosages = g.dosages(block)
        kinds = np.isnan(dosages), (dosages >= 0.5) & (dosages < g.ploidy - 0.5)
        return np.array([kind.view(np.uint8).sum(axis=0, dtype=np.uint32) for kind in kinds])

    missing, mixed = sum(g.map_blocks(count), np.zeros((2, len(g))))
    n = len(g.markers)
    return pd.DataFrame({"missing": missing / n, "heterozygosity": mixed / np.maximum(n - missing, 1)}, g.samples)


def screen(
    summary: pd.DataFrame, *, max_missing: float = 1.0, max_heterozygosity: float = 1.0, min_maf: float = 0.0
) -> pd.Series:
    """For each marker or sample of a summary, the first filter that it fails, or "kept"."""
    slack = 1e-9  # A value that is exactly at a limit passes, whatever the rounding.
    failures = {
        f"over {max_missing * 100:g}% of calls missing": summary["missing"] > max_missing + slack,
        f"heterozygosity over {max_heterozygosity:g}": summary["heterozygosity"] > max_heterozygosity + slack,
    }
    if "maf" in summary:
        failures["only one allele seen"] = summary["maf"] == 0
        failures[f"minor allele frequency under {min_maf:g}"] = summary["maf"] < min_maf - slack
    # Given a Series, NumPy looks for attributes, and pandas then builds a hash table of millions of names.
    first = np.select([failed.to_numpy() for failed in failures.values()], list(range(len(failures))), len(failures))
    return _checked(pd.Series(pd.array([*failures, KEPT], "str").take(first), summary.index, name="verdict"))


def thin(g: Genotypes, verdict: pd.Series, *, keep_one_in: int = 1, max_r2: float | None = None) -> pd.Series:
    """Add to `verdict` the markers lost to even thinning along the genome, and then to LD pruning."""
    verdict = verdict.copy()
    if keep_one_in > 1:
        left = np.flatnonzero(verdict.array == KEPT)
        left = left[genome_order(g.markers.iloc[left])]
        verdict.iloc[np.setdiff1d(left, left[::keep_one_in])] = f"thinned to 1 in {keep_one_in}"
    if max_r2 is not None:
        left = np.flatnonzero(verdict.array == KEPT)
        verdict.iloc[left[~ld.prune(g.take(markers=left), r2=max_r2)]] = f"r² over {max_r2:g} with a kept neighbour"
    return verdict


def kept(verdict: pd.Series) -> pd.Index:
    return verdict.index[verdict == KEPT]


def fill_values(g: Genotypes, method: Literal["mean", "most_frequent"] = "mean") -> pd.Series:
    """For each marker, what these samples say should stand in for a missing call."""
    values = g.means if method == "mean" else marker_summary(g)[method]
    return pd.Series(values, g.markers.index, np.float32, "fill")


def _checked(verdict: pd.Series) -> pd.Series:
    if not (verdict == KEPT).any():
        causes = "; ".join(f"{count:,} with {cause}" for cause, count in verdict.value_counts().items())
        raise InputError(f"The filters leave no {verdict.index.name}s: {causes}. Relax the limits under `qc`.")
    return verdict


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _tally(dosages: np.ndarray, ploidy: int) -> np.ndarray:
    """For each marker, the number of calls nearest to each whole dosage, and then the sum of the calls."""
    tallies = np.zeros((len(dosages), ploidy + 2))
    for marker in range(len(dosages)):
        row, total = dosages[marker], 0.0
        for level in range(ploidy + 1):
            low, high, count = np.float32(level - 0.5), np.float32(level + 0.5), np.int32(0)
            for sample in range(len(row)):
                count += np.int32((row[sample] >= low) & (row[sample] < high))
            tallies[marker, level] = count
        for sample in range(len(row)):
            total += 0.0 if np.isnan(row[sample]) else row[sample]
        tallies[marker, -1] = total
    return tallies
