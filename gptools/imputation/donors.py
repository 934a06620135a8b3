"""The donors: the well-called samples from which the others are imputed, with their own gaps filled."""

from dataclasses import dataclass, replace

import numpy as np

from gptools._numerics.copying import STEPS
from gptools._util.parallel import parallel_map
from gptools.genotypes import Calls, Genotypes
from gptools.genotypes.calls import spool
from gptools.imputation import regression
from gptools.imputation.calls import evenly, marker_moments, shares, some, well_called
from gptools.imputation.order import Order, linkage_order

MOST_DONORS = 4096  # Beyond this, time grows only in proportion to the samples.
MOST_PROBES = 128
BLOCK = 1024
FEW_GAPS = 0.05  # More than this share take a second round, since means in their place weaken the covariances.


@dataclass(frozen=True)
class Donors:
    """Every array by marker follows `order`, and dosages are shares of alt alleles."""

    order: Order
    samples: np.ndarray
    """The donors' positions in the reference."""
    called: Genotypes
    completed: Calls
    """Markers x donors, in `STEPS`."""
    probes: np.ndarray
    """The donors whose calls are hidden to tune the method. They had no say in the order or in the others' gaps."""
    counts: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    unexplained: np.ndarray
    """The share of each marker's variance that regression on its neighbours leaves."""

    def __len__(self) -> int:
        return len(self.samples)

    def deviations(self, steps: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Turn rows of `completed` into deviations from the markers' means."""
        values = steps * np.float32(1 / STEPS)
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
    unexplained = np.ones(len(means), np.float32)

    def complete(window: tuple[slice, slice]) -> np.ndarray:
        core, span = window
        completed, left = _complete(shares(called, span) - means[span, None], teachers)
        inner = slice(core.start - span.start, core.stop - span.start)
        unexplained[core] = left[inner]
        return np.rint((completed[inner] + means[core, None]).clip(0, 1) * STEPS).astype(np.uint8)

    completed = spool(parallel_map(complete, order.windows(BLOCK, regression.FLANK)), len(samples))
    return Donors(order, samples, called, completed, probes, counts, means, variances, unexplained)


def _complete(values: np.ndarray, teachers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All donors' values with their gaps filled, and the markers' unexplained shares, from the `teachers` alone."""
    called, own, whole = ~np.isnan(values), np.full(values.shape[1], -1), slice(0, len(values))
    own[teachers] = np.arange(len(teachers))
    completed, counted = np.where(called, values, 0), called.take(teachers, axis=1)
    if len(teachers) < 3:
        return completed, np.ones(len(values), np.float32)
    taught = completed.take(teachers, axis=1)
    total = np.einsum("ij,ij->i", taught, taught) + 1e-3

    def unexplained_after(guess: np.ndarray) -> np.ndarray:
        residuals = regression.left_out_residuals(taught, guess, whole) * counted
        return np.minimum((np.einsum("ij,ij->i", residuals, residuals) + 1e-3) / total, 1)

    unexplained = unexplained_after(np.full(len(values), 0.2, np.float32))
    for _ in range(0 if called.all() else 1 if called.mean() > 1 - FEW_GAPS else 2):
        completed = regression.from_neighbours(taught, values, own, unexplained, whole)
        taught = completed.take(teachers, axis=1)
    return completed, unexplained_after(unexplained)
