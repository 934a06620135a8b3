"""Two predictions of each wanted call in a window: by regression, and by copying from the nearest donors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gptools._numerics.copying import IMPUTED, STEPS, copy_from_donors, nearest
from gptools._numerics.dosages import transpose
from gptools._util.parallel import parallel_map
from gptools.genotypes import Genotypes
from gptools.genotypes.cohorts import calls_by_sample
from gptools.imputation import regression
from gptools.imputation.calls import evenly, shares, some
from gptools.imputation.donors import Donors

NEAREST = 128
KINSHIP_CALLS = {False: 192, True: 1024}  # A panel leans more on kinship than dense calls do.
LOCAL_MARKERS = 96
LOCAL_WEIGHT = 0.55  # Of the distance within the window, against that over the genome.
MOST_PANEL_MARKERS, MOST_PANEL_CALLS, MOST_CELLS = 2048, 256, 1 << 21  # They bound the memory of one window.
ITSELF = 1e4  # The distance that keeps a sample from copying itself.
LEVELS = 12  # Distances count twelfths. Their sums are then exact, and the same in any batch of samples.
SLICE = 256  # Samples whose distances to all donors stay in the cache.


@dataclass(frozen=True)
class Density:
    """A rung on a ladder of call rates. Samples on one rung share their windows, settings and weights."""

    rung: int

    TOP, RATIO = 0.85, 2.5

    @classmethod
    def rungs(cls, n_calls: np.ndarray, n_markers: int) -> np.ndarray:
        rates = np.maximum(n_calls, min(8, n_markers)) / n_markers
        return np.rint(np.log(cls.TOP / rates) / np.log(cls.RATIO)).astype(int)

    @property
    def call_rate(self) -> float:
        return self.TOP / self.RATIO**self.rung

    def thinness(self, call_rates: np.ndarray) -> np.ndarray:
        """Where call rates lie within the rung, from 0 at its top to 1 at its bottom."""
        below = np.log(self.call_rate / np.maximum(call_rates, 1e-12)) / np.log(self.RATIO)
        return np.clip(0.5 + below, 0, 1).astype(np.float32)

    @property
    def is_panel(self) -> bool:
        return self.rung > 1

    def windows(self, donors: Donors) -> list[tuple[slice, slice]]:
        if not self.is_panel:
            return donors.order.windows(256, 32)
        reach = round(16 / self.call_rate)
        return donors.order.windows(min(reach, 2048), min(reach, 16384))


@dataclass(frozen=True)
class Copying:
    switches: float = 0.06
    """Between one call and the next."""
    sharpness: float = 30.0
    focus: float = 7.0
    """How strongly near donors are preferred."""


@dataclass(frozen=True)
class Recipients:
    """Samples of one density, with their markers in the donors' order."""

    g: Genotypes
    own: np.ndarray
    """Each sample's position among the donors, or -1."""
    density: Density
    thinness: np.ndarray
    distances: np.ndarray
    """Samples x donors, over the whole genome."""

    @classmethod
    def compare(cls, g: Genotypes, own: np.ndarray, density: Density, donors: Donors) -> Recipients:
        """Measure the samples' distances to the donors."""
        count = round(KINSHIP_CALLS[density.is_panel] / density.call_rate)
        distances = np.zeros((len(g), len(donors)), np.float32)
        for rows in g.pieces(some(len(g.markers), count)):
            rows = rows[(g.calls(rows) >= 0).any(axis=1)]
            _add_product(distances, *_distance_factors(shares(g, rows), donors.completed[rows]))
        distances *= (1 - LOCAL_WEIGHT) / np.maximum(distances.mean(axis=1, keepdims=True), 1)
        distances[own >= 0, own[own >= 0]] = ITSELF
        return cls(g, own, density, density.thinness(calls_by_sample(g) / len(g.markers)), distances)


def _slices(n_samples: int) -> list[slice]:
    return [slice(first, first + SLICE) for first in range(0, n_samples, SLICE)]


def _add_product(total: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    def add(part: slice) -> None:
        total[part] += left[part] @ right

    list(parallel_map(add, _slices(len(left))))


def _distance_factors(values: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two matrices whose product is the squared distance of each sample from each donor, over the sample's calls."""
    called = ~np.isnan(values)
    known, donors = np.rint(np.fmax(values, 0) * LEVELS), np.rint((steps & IMPUTED - 1) * np.float32(LEVELS / STEPS))
    squares, ones = np.einsum("ij,ij->j", known, known), np.ones(donors.shape[1], np.float32)
    whole = called.all(axis=1)
    common = np.einsum("ij,ij->j", donors[whole], donors[whole])
    left = np.vstack([-2 * known, squares, np.ones_like(squares), called[~whole]])
    return left.T, np.vstack([donors, ones, common, donors[~whole] ** 2])


@dataclass(frozen=True)
class Window:
    """Some samples in one window, with all that does not depend on the settings. A cell is a wanted call."""

    samples: np.ndarray
    markers: np.ndarray
    """Each cell's sample among the recipients, and its marker in the donors' order."""
    thinness: np.ndarray
    regressed: np.ndarray
    """Each cell's prediction by regression."""
    values: np.ndarray
    wanted: np.ndarray
    donors: np.ndarray
    chosen: np.ndarray
    distances: np.ndarray
    places: np.ndarray

    def copied(self, settings: Copying) -> np.ndarray:
        """Each cell's mean and variance under the copying model, and the weight in them of imputed donors."""
        priors = np.exp(-np.minimum(settings.focus * self.distances, 20)) * (self.distances < ITSELF / 2)
        priors /= priors.sum(axis=1, keepdims=True)
        places = self.places * np.float32(settings.switches)
        return copy_from_donors(self.values, self.wanted, self.donors, self.chosen, priors, places, settings.sharpness)


def open_window(
    donors: Donors, recipients: Recipients, span: slice, targets: np.ndarray, wanted: np.ndarray
) -> Iterator[Window]:
    """Prepare to predict the `wanted` cells (targets x samples) from the calls in `span`."""
    rows = np.arange(span.start, span.stop)
    used = _calls_used(recipients.g, rows) if recipients.density.is_panel else None
    pending = [np.flatnonzero(wanted.any(axis=0))]
    while pending:
        if not len(samples := pending.pop()):
            continue
        panel = rows if used is None else rows[used[:, samples].any(axis=1)]
        if len(samples) > 1 and (len(panel) > MOST_PANEL_MARKERS or len(samples) * len(targets) > MOST_CELLS):
            pending += np.array_split(samples, 2)
            continue
        read = np.union1d(panel, targets)
        values = shares(recipients.g, read).take(samples, axis=1)
        if used is not None:
            values[~used[read - span.start].take(samples, axis=1)] = np.nan
        yield _window(donors, recipients, samples, span, read, values, panel, targets, wanted[:, samples])


def _calls_used(g: Genotypes, rows: np.ndarray) -> np.ndarray:
    """A mask of the calls. A sample that is sparse elsewhere but dense here is thinned, since its cost is cubic."""
    used = np.vstack([g.calls(piece) >= 0 for piece in g.pieces(rows)])
    for sample in np.flatnonzero(used.sum(axis=0) > MOST_PANEL_CALLS):
        calls = np.flatnonzero(used[:, sample])
        used[np.delete(calls, evenly(len(calls), MOST_PANEL_CALLS)), sample] = False
    return used


def _window(
    donors: Donors,
    recipients: Recipients,
    samples: np.ndarray,
    span: slice,
    rows: np.ndarray,
    values: np.ndarray,
    panel: np.ndarray,
    targets: np.ndarray,
    wanted: np.ndarray,
) -> Window:
    """`values` are the samples' shares at `rows`, which join the `panel` that predicts and the `targets`."""
    at_panel, at_targets = np.searchsorted(rows, panel), np.searchsorted(rows, targets)
    steps, own = donors.completed[rows], recipients.own[samples]
    pool, deviations = donors.deviations(steps, rows), values - donors.means[rows, None]
    if recipients.density.is_panel:
        regressed = regression.from_panel(pool[at_panel], deviations[at_panel], own, pool[at_targets])
        left, right = _distance_factors(values[at_panel], steps[at_panel])
    else:
        core = slice(at_targets[0], at_targets[-1] + 1)
        completed = regression.from_neighbours(pool, deviations, own, donors.unexplained[rows], core)
        regressed, stride = completed[at_targets - core.start], -(-len(completed) // LOCAL_MARKERS)
        left, right = _distance_factors(
            completed[::stride] + donors.means[rows[core][::stride], None], steps[core][::stride]
        )
    chosen, distances = _nearest_donors(left, right, recipients.distances, samples)

    cells = np.zeros((len(samples), len(rows)), bool)
    cells[:, at_targets] = wanted.T
    sample, target = np.nonzero(wanted.T)
    words = transpose(np.pad(steps, ((0, -len(rows) % 4), (0, 0)))).view(np.uint32)
    places = (donors.order.places[rows] - donors.order.places[span.start] + 1) * recipients.density.call_rate
    markers = targets[target]
    regressed = (regressed[target, sample] + donors.means[markers]).clip(0, 1)
    return Window(
        samples[sample],
        markers,
        recipients.thinness[samples[sample]],
        regressed,
        transpose(values),
        cells,
        words,
        chosen,
        distances,
        places.astype("f4"),
    )


def _nearest_donors(
    left: np.ndarray, right: np.ndarray, genome: np.ndarray, samples: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's nearest donors, and how much further each is than the very nearest."""
    mean = left.astype(float) @ right.sum(axis=1, dtype=float) / right.shape[1]
    scales, shape = (
        (LOCAL_WEIGHT / np.maximum(mean, 1)).astype(np.float32),
        (len(samples), min(NEAREST, right.shape[1])),
    )
    chosen, distances = np.zeros(shape, np.int32), np.empty(shape, np.float32)
    for part in _slices(len(samples)):
        nearest(left[part] @ right, scales[part], genome[samples[part]], chosen[part], distances[part])
    return chosen, distances - distances.min(axis=1, keepdims=True)
