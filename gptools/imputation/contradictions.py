"""Find markers whose calls contradict those of their neighbours."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map, serial_blas
from gptools.genotypes import Genotypes
from gptools.genotypes.alleles import mirror
from gptools.genotypes.cohorts import calls_by_sample
from gptools.genotypes.imputed import observed
from gptools.imputation.calls import marker_moments, shares, some
from gptools.imputation.donors import Donors, gather_donors
from gptools.imputation.method import in_terms_of
from gptools.imputation.on_map import faults_on_map
from gptools.imputation.predictors import Copying, Density, Recipients, open_window

FEWEST_SAMPLES, MOST_SAMPLES, MOST_REFERENCE = 10, 200, 1500
FEWEST_MARKERS = 10
FORGIVING = Copying(switches=0.1, sharpness=4.0)  # One wrong marker must not spoil its neighbours' predictions.
NOISE = 0.03  # The squared error of a sure prediction. A call counts for less as its donors' variance exceeds it.
MOST_MISFITS, MOST_ROUNDS = 0.05, 4
COLUMNS = {"problem": "str", "cohort": "str", "agreement": "float64", "fits_near": "str"}


@serial_blas()
def contradicted_markers(
    g: Genotypes, reference: Genotypes | None = None, cohorts: ArrayLike | None = None
) -> pd.DataFrame:
    """Name the markers that count the other allele than they should, or that do not belong where they are.

    The evidence is linkage, so it holds where all allele frequencies are one half. Nothing is changed or dropped.

    Parameters
    ----------
    g
        The genotypes. Alone, they are checked against their own map. That shows a mirrored marker only in a cross
        that counts one parent's alleles.
    reference
        Genotypes to check `g` against instead, at the markers that both have. It takes at least 10 samples on each
        side. If the reference predicts the samples badly throughout, as for another population, no marker is blamed.
    cohorts
        A label for each sample, such as its file. Without a reference, each cohort is also checked against those with
        more calls.

    Returns
    -------
    pandas.DataFrame
        One row for each fault, indexed by marker. `problem` is "mirrored" or "misplaced". `cohort` is missing if the
        fault is not of one cohort. `agreement` is the correlation of the calls with their neighbours' prediction.
        For a fault in the map, it is that with the best neighbour, and `fits_near` is a marker at the likely place.
    """
    g = observed(g) if reference is None else in_terms_of(observed(g), reference)
    labels = pd.Series(None if cohorts is None else np.asarray(cohorts), dtype="str")
    if cohorts is not None and len(labels) != len(g):
        raise InputError(f"There are {len(labels):,} cohort labels for {len(g):,} samples.")
    if reference is not None and cohorts is None:
        tables = [_against(g, observed(reference))]
    else:
        tables = [faults_on_map(g)] if reference is None else []
        sizes = pd.Series(calls_by_sample(g)).groupby(labels).sum().sort_values(ascending=False, kind="stable")
        for rank, cohort in enumerate(sizes.index):
            others = g.take(samples=labels.isin(sizes.index[:rank])) if reference is None else observed(reference)
            tables.append(_against(g.take(samples=labels == cohort), others).assign(cohort=cohort))
    return pd.concat([_NONE, *tables]).astype(COLUMNS).rename_axis("marker")


_NONE = pd.DataFrame(columns=list(COLUMNS), index=pd.Index([], dtype="str")).astype(COLUMNS)


def _against(g: Genotypes, reference: Genotypes) -> pd.DataFrame:
    """The markers whose calls in `g` are predicted far worse than the reference's own."""
    if min(len(g), len(reference)) < FEWEST_SAMPLES:
        return _NONE
    g = g.take(samples=some(len(g), MOST_SAMPLES))
    shared = np.flatnonzero(marker_moments(g)[0] >= FEWEST_SAMPLES)
    shared = shared[marker_moments(reference.take(markers=shared))[0] >= FEWEST_SAMPLES] if len(shared) else shared
    if len(shared) < FEWEST_MARKERS:
        return _NONE
    reference = reference.take(markers=shared)
    donors = gather_donors(reference, calls_by_sample(reference), most=MOST_REFERENCE)
    own = some(len(donors), MOST_SAMPLES)
    usual = _fit(donors.called.take(samples=own), own, donors)

    # Many mirrored markers blur each other's predictions. So turn back those found, and look again.
    g, mirrored = g.take(markers=shared[donors.order.rows]), np.zeros(len(shared), bool)
    for _ in range(MOST_ROUNDS):
        fit, turned = _fit(mirror(g, mirrored), np.full(len(g), -1), donors), mirrored
        error = np.where(turned, fit["mirrored_error"], fit["error"])
        if_mirrored = np.where(turned, fit["error"], fit["mirrored_error"])
        enough = fit["weight"].to_numpy() * (error - if_mirrored) > 2
        mirrored = enough & (error > 4 * if_mirrored) & (error > 6 * usual["error"].to_numpy())
        if (mirrored == turned).all():
            break
    agreement = fit["agreement"] * np.where(turned, -1, 1)
    misfit = ~mirrored & (error > 4 * usual["error"].to_numpy())
    drop = np.arctanh(usual["agreement"].clip(0, 0.95)) - np.arctanh(agreement.clip(-0.2, 0.95))  # Fisher's z
    varies = (fit[["call_variance", "predicted_variance"]] > NOISE).all(axis=1)
    misplaced = misfit & varies & (usual["agreement"] > 0.8) & (agreement < 0.35) & (drop * fit["weight"] ** 0.5 > 5)

    # A haplotype that the reference lacks misfits too, and a family of two such looks mirrored where both misfit.
    share = np.mean(misfit & (error > 0.15))
    if share > MOST_MISFITS:
        misplaced &= False
        mirrored &= mirrored.mean() > 10 * share**2
    table = pd.DataFrame({"problem": np.where(mirrored, "mirrored", "misplaced"), "agreement": agreement})
    return table[mirrored | misplaced]


def _fit(g: Genotypes, own: np.ndarray, donors: Donors) -> pd.DataFrame:
    """For each marker, how its calls compare with what the donors predict from each sample's other markers."""
    recipients = Recipients.compare(g, own, Density(0), donors)

    def sums(window: tuple[slice, slice]) -> np.ndarray:
        core, span = window
        calls = shares(g, core)
        totals = np.zeros((6, len(calls)))
        for opened in open_window(donors, recipients, span, np.arange(core.start, core.stop), calls >= 0):
            at, (p, spread, _) = opened.markers - core.start, opened.copied(FORGIVING)
            y, weight = calls[at, opened.samples], NOISE / (NOISE + spread)
            totals += [np.bincount(at, weight * term, len(calls)) for term in (1, y, p, y * y, p * p, y * p)]
        return totals

    weight, *totals = np.hstack(list(parallel_map(sums, recipients.density.windows(donors))))
    y, p, yy, pp, yp = totals / np.maximum(weight, 1e-9)
    columns = {
        "weight": weight,
        "error": yy - 2 * yp + pp,
        "mirrored_error": 1 - 2 * (y + p) + yy + 2 * yp + pp,
        "call_variance": yy - y * y,
        "predicted_variance": pp - p * p,
        "agreement": (yp - y * p) / np.sqrt(np.maximum((yy - y * y) * (pp - p * p), 1e-8)),
    }
    return pd.DataFrame(columns, g.markers.index)
