"""What a GWAS says: its calibration, its loci and its ranking of markers."""

import numpy as np
import pandas as pd
from scipy.special import chdtri

from gptools import ld
from gptools.genotypes import Genotypes, positions_in
from gptools.mixed.additive import fit_gblup
from gptools.training import BySample, Training


def heritability(
    g: Genotypes,
    y: BySample,
    *,
    covariates: BySample | None = None,
    sample_weight: BySample | None = None,
    error_variance: BySample | None = None,
) -> float:
    """Genomic heritability, by REML.

    Parameters
    ----------
    g, y, covariates, sample_weight, error_variance
        As for `Training.of`.

    Returns
    -------
    float
        The share of the phenotypic variance, after covariates, that the markers explain additively.
    """
    training = Training.of(g, y, covariates=covariates, sample_weight=sample_weight, error_variance=error_variance)
    training = training.numeric()
    return fit_gblup(training).heritability(training.kinship)


def inflation(gwas: pd.DataFrame) -> float:
    """Genomic inflation.

    Parameters
    ----------
    gwas
        A table with the column `p`.

    Returns
    -------
    float
        The median chi-squared of the tested markers, over its expectation with no association.
    """
    tested = gwas["p"][gwas["se"].notna()] if "se" in gwas and gwas["se"].notna().any() else gwas["p"]
    return float(chdtri(1, tested.median()) / chdtri(1, 0.5))


def rank_markers(gwas: pd.DataFrame, among: pd.Index | None = None) -> pd.Index:
    """Rank markers by their significance.

    Parameters
    ----------
    gwas
        A table with `marker` and `neg_log10_p`.
    among
        The only markers to rank; by default all.

    Returns
    -------
    pandas.Index
        Names, most significant first. Ties keep their order; those without a p come last.
    """
    names, score = pd.Index(gwas["marker"], name="marker"), gwas["neg_log10_p"].to_numpy(float, na_value=np.nan)
    order = np.argsort(-score, kind="stable")
    return names[order if among is None else order[positions_in(among, names)[order] >= 0]]


def find_loci(
    g: Genotypes, gwas: pd.DataFrame, *, threshold: float | None = None, r2: float = 0.2, window: int = 5_000_000
) -> pd.DataFrame:
    """Clump the significant markers into loci.

    Parameters
    ----------
    g
        The samples in which LD is measured.
    gwas
        A result of `mlm`, `farmcpu` or `io.match_gwas`.
    threshold
        The p under which a marker is significant; by default 0.05 over the number of markers.
    r2, window
        As for `ld.clump`.

    Returns
    -------
    pandas.DataFrame
        Each lead marker's row of `gwas`, strongest first, with the locus's start, end and n_markers.
    """
    cut = -np.log10(threshold or 0.05 / len(gwas))
    hits = gwas[gwas["neg_log10_p"] > cut]
    g = g.select(markers=rank_markers(hits))
    lead = ld.clump(g, g.markers.index, r2=r2, window=window)
    spans = g.markers["pos"].groupby(lead.to_numpy(), sort=False).agg(start="min", end="max", n_markers="size")
    return hits.set_index("marker").loc[spans.index].join(spans).rename_axis("marker").reset_index()
