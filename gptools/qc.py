"""Which markers and samples are usable, and the values with which missing calls are imputed."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gptools import ld
from gptools._numerics.dosages import tally_calls
from gptools._util.errors import InputError
from gptools.genotypes import Genotypes, genome_order, positions_in
from gptools.genotypes.cohorts import cohort_labels, low_density_cohorts

KEPT = "kept"
FEWEST_DENSE = 20


def marker_summary(g: Genotypes) -> pd.DataFrame:
    """Summarise the calls of each marker.

    Parameters
    ----------
    g
        The samples to count in.

    Returns
    -------
    pandas.DataFrame
        By marker: `maf`, the share `missing`, `heterozygosity`, the `mean` dosage and the `most_frequent` call.
    """
    tallies = np.concatenate(list(g.map_blocks(lambda block: tally_calls(g.dosages(block), g.ploidy))))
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
    """Summarise the calls of each sample.

    Parameters
    ----------
    g
        The markers to count in.

    Returns
    -------
    pandas.DataFrame
        By sample: the share `missing`, and `heterozygosity`.
    """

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
    """Apply the filters to markers or to samples.

    Parameters
    ----------
    summary
        From `marker_summary` or `sample_summary`.
    max_missing, max_heterozygosity
        The largest shares of the calls that pass.
    min_maf
        The smallest minor allele frequency that passes. A marker with one allele never does.

    Returns
    -------
    pandas.Series
        For each row, the first filter that it fails, or "kept".
    """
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


def screen_markers(g: Genotypes, samples: pd.Index, *, faulty: Iterable[str] = (), **limits: float) -> pd.DataFrame:
    """Summarise and filter the markers.

    Parameters
    ----------
    g, samples
        The genotypes, and the samples to count in. A marker is not missing from a low-density cohort whose panel lacks
        it. If hardly any of these samples have all markers, the other samples that do are counted too.
    faulty
        Markers to drop because they contradict their neighbours.
    **limits
        As for `screen`.

    Returns
    -------
    pandas.DataFrame
        The `marker_summary`, with a `verdict`.
    """
    counted, cohorts = g.samples.isin(g.select(samples=samples).samples), low_density_cohorts(g)
    dense = (cohort_labels(g, cohorts) == "dense").to_numpy()
    if cohorts and (counted & dense).sum() < FEWEST_DENSE:
        counted |= dense
    summary = marker_summary(g[counted])
    if cohorts:
        assayed = np.full(len(g.markers), (counted & dense).sum())
        for cohort in cohorts:
            assayed[cohort.markers] += counted[cohort.samples].sum()
        called = (1 - summary["missing"]) * counted.sum()
        summary["missing"] = (1 - called / np.maximum(assayed, 1)).clip(lower=0)
    verdict = screen(summary, **limits)
    verdict.iloc[positions_in(g.markers.index, pd.Index(faulty, dtype="str"))] = "contradicts its neighbours"
    return summary.assign(verdict=verdict)


def screen_samples(g: Genotypes, samples: pd.Index, **limits: float) -> pd.DataFrame:
    """Summarise and filter some samples.

    Parameters
    ----------
    g, samples
        The genotypes, and the samples to judge. Those of a low-density cohort are judged at its panel's markers.
    **limits
        As for `screen`.

    Returns
    -------
    pandas.DataFrame
        The `sample_summary`, with a `verdict`.
    """
    summary = sample_summary(g.select(samples=samples))
    for cohort in low_density_cohorts(g):
        summary.update(sample_summary(g[cohort.samples, cohort.markers]))
    return summary.assign(verdict=screen(summary, **limits))


def kept_markers(g: Genotypes, verdict: pd.Series) -> Genotypes:
    """Leave out the markers that failed a filter.

    Parameters
    ----------
    g, verdict
        The genotypes, and the verdict on each of their markers, in the same order.

    Returns
    -------
    Genotypes
        A view.
    """
    return g.take(markers=(verdict == KEPT).to_numpy())


def thin(g: Genotypes, verdict: pd.Series, *, keep_one_in: int = 1, max_r2: float | None = None) -> pd.Series:
    """Thin the kept markers evenly along the genome, and then prune them by LD.

    Parameters
    ----------
    g
        The samples in which LD is measured.
    verdict
        From `screen`, for every marker of `g`.
    keep_one_in, max_r2
        The step of the thinning, and the largest r² with a kept neighbour.

    Returns
    -------
    pandas.Series
        `verdict`, with the reason for each further marker that is dropped.
    """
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
    """Name the markers or samples that passed.

    Parameters
    ----------
    verdict
        From `screen` or `thin`.

    Returns
    -------
    pandas.Index
        In the order of `verdict`.
    """
    return verdict.index[verdict == KEPT]


def fill_values(g: Genotypes, method: str = "mean") -> pd.Series:
    """Choose the values that impute missing calls.

    Parameters
    ----------
    g
        The training samples.
    method
        "most_frequent" takes the most frequent call. Any other value of `qc.fill` takes the mean.

    Returns
    -------
    pandas.Series
        By marker, for `Genotypes.filled`.
    """
    values = marker_summary(g)[method] if method == "most_frequent" else g.means
    return pd.Series(values, g.markers.index, np.float32, "fill")


def _checked(verdict: pd.Series) -> pd.Series:
    if not (verdict == KEPT).any():
        causes = "; ".join(f"{count:,} with {cause}" for cause, count in verdict.value_counts().items())
        raise InputError(f"The filters leave no {verdict.index.name}s: {causes}. Relax the limits under `qc`.")
    return verdict
