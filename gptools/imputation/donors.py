"""The donors: the well-called samples from which the others are imputed, with their own gaps filled."""

from dataclasses import dataclass, replace

import numpy as np

from gptools._numerics.copying import IMPUTED, STEPS
from gptools._util.parallel import parallel_map
from gptools.genotypes import Calls, Genotypes
from gptools.genotypes.calls import spool
from gptools.imputation import regression
from gptools.imputation.calls import evenly, marker_moments, shares, some, well_called
from gptools.imputation.order import Order, linkage_order
from gptools.imputation.proxies import from_proxies

MOST_DONORS = 4096  # Beyond this, time grows only in proportion to the samples.
MOST_PROBES = 128
BLOCK = 1024
ENOUGH_CALLS = 50


@dataclass(frozen=True)
class Donors:
    """Every array by marker follows `order`, and dosages are shares of alt alleles."""

    order: Order
    samples: np.ndarray
    """The donors' positions in the reference."""
    called: Genotypes
    completed: Calls
    """Markers x donors, in `STEPS`, and flagged as `IMPUTED`."""
    probes: np.ndarray
    """The donors whose calls are hidden to tune the method. They had no say in the order or in the others' gaps."""
    counts: np.ndarray
    """Each marker's calls in the whole reference, which also gives the means and variances."""
    own_counts: np.ndarray
    """Its calls among the donors."""
    means: np.ndarray
    variances: np.ndarray
    unexplained: np.ndarray
    """The share of each marker's variance that regression on its neighbours leaves."""
    gap_errors: np.ndarray
    """The squared error of each marker's regression on what the donors that lack it do have."""

    def __len__(self) -> int:
        return len(self.samples)

    def deviations(self, steps: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Turn rows of `completed` into deviations from the markers' means."""
        values = (steps & IMPUTED - 1) * np.float32(1 / STEPS)
        values -= self.means[rows, None]
        return values


def gather_donors(reference: Genotypes, n_calls: np.ndarray, most: int = MOST_DONORS) -> Donors:
    """Choose the donors, order the markers, and fill the donors' gaps by rounds of regression."""
    samples = well_called(n_calls)
    samples = samples[some(len(samples), most)]
    probes = evenly(len(samples), min(MOST_PROBES, len(samples) // 3))
    reference = replace(reference, fill=None, pool=None)
    teachers = np.delete(np.arange(len(samples)), probes)
    order = linkage_order(reference.take(samples=samples[teachers]))
    counts, means, variances = marker_moments(reference)[:, order.rows]
    called = reference.take(samples=samples, markers=order.rows)
    own_counts, unexplained, gap_errors = np.ones((3, len(means)), np.float32)

    def complete(window: tuple[slice, slice]) -> np.ndarray:
        core, span = window
        values, inner = shares(called, span), slice(core.start - span.start, core.stop - span.start)
        completed, left, errors = _complete(values - means[span, None], teachers)
        unexplained[core], gap_errors[core] = left[inner], np.minimum(errors[inner], variances[core])
        own_counts[core] = (values[inner] >= 0).sum(axis=1)
        steps = np.rint((completed[inner] + means[core, None]).clip(0, 1) * STEPS).astype(np.uint8)
        return steps | np.isnan(values[inner]) * np.uint8(IMPUTED)

    completed = spool(parallel_map(complete, order.windows(BLOCK, 64)), len(samples))
    return Donors(
        order, samples, called, completed, probes, counts, own_counts, means, variances, unexplained, gap_errors
    )


def orphaned_markers(donors: Donors) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the markers that few donors have and many other samples do; and the positions of the latter's markers.

    They arise when a panel has markers of its own, or when only a few samples are dense. Both follow the reference.
    """
    back = np.argsort(donors.order.rows)
    inside, outside = donors.own_counts[back], (donors.counts - donors.own_counts)[back]
    orphans = (inside < ENOUGH_CALLS) & (outside > 2 * inside) & (outside >= ENOUGH_CALLS / 5)
    usual = np.median(outside[orphans]) if orphans.any() else np.inf
    return orphans, np.flatnonzero(orphans | (outside >= usual / 2))


def _complete(values: np.ndarray, teachers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All donors' values with their gaps filled, then `unexplained` and `gap_errors`, from the `teachers` alone."""
    called, own, whole = ~np.isnan(values), np.full(values.shape[1], -1), slice(0, len(values))
    own[teachers] = np.arange(len(teachers))
    completed, gap_errors = from_proxies(values, teachers)
    if len(teachers) < 3:
        return completed, np.ones(len(values), np.float32), gap_errors
    taught, counted = completed.take(teachers, axis=1), called.take(teachers, axis=1)
    residuals = regression.left_out_residuals(taught, np.full(len(values), 0.1, np.float32), whole)
    left, total = (np.einsum("ij,ij->i", part * counted, part) + 1e-3 for part in (residuals, taught))
    unexplained = np.minimum(left / total, 1)
    if not called.all():
        completed = regression.from_neighbours(taught, values, own, unexplained, whole)
    return completed, unexplained, gap_errors
