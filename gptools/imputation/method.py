"""Impute whole data sets, window by window."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map, serial_blas
from gptools.genotypes import Calls, Genotypes
from gptools.genotypes.alleles import harmonise
from gptools.genotypes.calls import spool
from gptools.genotypes.cohorts import calls_by_sample
from gptools.genotypes.imputed import with_imputed
from gptools.imputation.donors import Donors, gather_donors, orphaned_markers
from gptools.imputation.predictors import Density, Recipients, open_window
from gptools.imputation.stacking import Evidence, Stack, fit_stack
from gptools.imputation.strangers import trust

type Blocks = Iterator[tuple[np.ndarray, np.ndarray]]
"""Markers' positions, and their dosages."""

STEPS = 240  # Of a share of alt alleles, in a byte.
BATCH = 8192  # Samples whose distances to the donors are held at once.


@dataclass(frozen=True)
class Imputation:
    genotypes: Genotypes
    samples: pd.DataFrame
    """By sample. `called`: its share of the markers. `expected_r2`: the R2 expected of its imputed calls, against the
    markers' means. `recovered`: the share of its dosage variance over all markers that is known, called or imputed."""


def impute(g: Genotypes, reference: Genotypes | None = None) -> Genotypes:
    """Replace each missing call by its expected dosage, given linked markers and related samples.

    Regression on nearby markers and copying from similar samples are weighed against the marker's mean by hiding known
    calls. It needs no phase, map or setting, works at any ploidy, and gives the same result each time.

    Parameters
    ----------
    g
        The genotypes.
    reference
        Genotypes to learn from; by default `g` itself. With a reference, a sample's result does not depend on the
        other samples in `g`.

    Returns
    -------
    Genotypes
        With fractional dosages, and the calls unchanged. With a reference they have its markers and count its alleles.

    Examples
    --------
    >>> from gptools.simulate import population
    >>> g = population(n_samples=60, n_markers=200, missing=0.1).genotypes
    >>> bool(np.isnan(impute(g).to_numpy()).any())
    False
    """
    return impute_with_accuracy(g, reference).genotypes


@serial_blas()
def impute_with_accuracy(g: Genotypes, reference: Genotypes | None = None) -> Imputation:
    """Impute as `impute` does, and estimate how much of each sample is still unknown.

    Parameters
    ----------
    g, reference
        As for `impute`.

    Returns
    -------
    Imputation
    """
    if not isinstance(g, Genotypes) or not isinstance(reference, Genotypes | None):
        raise InputError("Imputation takes `Genotypes`. Make them from an array with `Genotypes.from_numpy`.")
    if reference is not None:
        g = in_terms_of(g, reference)
    n_calls, n_markers = calls_by_sample(g), len(g.markers)
    table = pd.DataFrame({"called": n_calls / max(n_markers, 1), "expected_r2": np.nan, "recovered": 1.0}, g.samples)
    if (n_calls == n_markers).all():
        return Imputation(g, table)

    g, own_reference = replace(g, fill=None, pool=None), reference is None
    reference = g if reference is None else reference
    donors = gather_donors(reference, n_calls if own_reference else calls_by_sample(reference))
    orphans, platform = orphaned_markers(donors)
    blocks, errors = _impute(g, n_calls, donors, own_reference, ~orphans)
    if orphans.any():
        g_there, reference = g.take(markers=platform), reference.take(markers=platform)
        others = gather_donors(reference, calls_by_sample(reference))
        more, more_errors = _impute(g_there, calls_by_sample(g_there), others, own_reference, orphans[platform])
        blocks, errors = chain(blocks, ((platform[rows], dosages) for rows, dosages in more)), errors + more_errors

    left, at_mean = np.minimum(*errors), errors[1]
    table["expected_r2"] = 1 - left / np.where(at_mean > 0, at_mean, np.nan)
    table["recovered"] = 1 - left / max(donors.variances.sum(dtype=float), 1e-12)
    table = table.clip(lower=0).round(6)
    return Imputation(with_imputed(g, blocks, table["recovered"].to_numpy()), table)


def in_terms_of(g: Genotypes, reference: Genotypes) -> Genotypes:
    """`g` at the reference's markers, counting its alleles."""
    if not len(reference):
        raise InputError("The reference has no samples, so nothing can be imputed from it.")
    return harmonise(g, reference.markers, reference.ploidy, min_coverage=0).genotypes


def _impute(
    g: Genotypes, n_calls: np.ndarray, donors: Donors, among_donors: bool, wanted: np.ndarray
) -> tuple[Blocks, np.ndarray]:
    """The dosages at the `wanted` markers, a mask; and the errors, as `_impute_batch` gives them."""
    own, n_markers = np.full(len(g), -1), len(g.markers)
    if among_donors:
        own[donors.samples] = np.arange(len(donors))
    g, wanted, parts, errors = g.take(markers=donors.order.rows), wanted[donors.order.rows], [], np.zeros((2, len(g)))
    rungs = np.where((n_calls == 0) | (n_calls == n_markers), -1, Density.rungs(n_calls, n_markers))
    for rung in np.unique(rungs).tolist():
        density, members = Density(max(rung, 0)), np.flatnonzero(rungs == rung)
        stack = fit_stack(donors, density) if rung >= 0 else None
        for batch in np.array_split(members, -(-len(members) // BATCH)):
            steps, errors[:, batch] = _impute_batch(g.take(samples=batch), own[batch], density, donors, stack, wanted)
            parts.append((batch, steps))
    columns = np.argsort(np.concatenate([samples for samples, _ in parts]))

    def dosages(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps = np.hstack([steps[rows] for _, steps in parts])
        in_order = steps.take(columns, axis=1) if len(parts) > 1 else steps
        return donors.order.rows[rows], in_order * np.float32(g.ploidy / STEPS)

    return parallel_map(dosages, g.pieces(np.flatnonzero(wanted))), errors


def _impute_batch(
    g: Genotypes, own: np.ndarray, density: Density, donors: Donors, stack: Stack | None, wanted: np.ndarray
) -> tuple[Calls, np.ndarray]:
    """The imputed shares in `STEPS`; and each sample's expected squared error, then that of mean imputation."""
    recipients = Recipients.compare(g, own, density, donors) if stack else None
    trusted = trust(donors, recipients, stack) if stack and recipients and density.is_panel else np.ones(len(g), "f4")

    def fill(window: tuple[slice, slice]) -> tuple[np.ndarray, np.ndarray]:
        core, span = window
        missing = ~(g.calls(core) >= 0) & wanted[core, None]
        steps = np.repeat(np.rint(donors.means[core, None] * STEPS).astype(np.uint8), len(g), axis=1)
        at_mean = donors.variances[core].astype(float) @ missing
        if stack is None or recipients is None:
            return steps, np.array([at_mean, at_mean])
        left = np.zeros(len(g))
        for opened in open_window(donors, recipients, span, np.arange(core.start, core.stop), missing):
            evidence = Evidence.of([opened], stack.settings, donors)
            predicted, errors = stack.predict(evidence)
            predicted += (1 - trusted[opened.samples]) * (evidence.mean - predicted)
            steps[opened.markers - core.start, opened.samples] = np.rint(predicted * STEPS)
            left += np.bincount(opened.samples, errors, len(g))
        return steps, np.array([at_mean - trusted**2 * (at_mean - left), at_mean])

    totals = np.zeros((2, len(g)))

    def blocks() -> Iterator[np.ndarray]:
        for steps, errors in parallel_map(fill, density.windows(donors)):
            totals[:] += errors
            yield steps

    return spool(blocks(), len(g)), totals
