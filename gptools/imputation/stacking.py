"""Choose the settings, weigh the two predictions against the mean, and learn their errors, by hiding donors' calls."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from gptools._util.parallel import parallel_map
from gptools.genotypes.cohorts import calls_by_sample
from gptools.imputation.calls import evenly, hide, shares
from gptools.imputation.donors import Donors
from gptools.imputation.predictors import Copying, Density, Recipients, Window, open_window

PROBED_MARKERS, MOST_TARGETS = 2048, 256
FEWEST_CELLS, MOST_KEPT = 50, 0.88
CHOICES = {
    "switches": (0.004, 0.015, 0.06, 0.2, 0.6, 2.0),
    "sharpness": (1.0, 3.0, 10.0, 30.0, 100.0),
    "focus": (3.0, 7.0, 14.0, 28.0),
}


@dataclass(frozen=True)
class Evidence:
    """What is known of each cell before its call is seen."""

    mean: np.ndarray
    variance: np.ndarray
    unexplained: np.ndarray
    gap_error: np.ndarray
    thinness: np.ndarray
    regressed: np.ndarray
    copied: np.ndarray
    spread: np.ndarray
    """The variance among the donors copied from."""
    hearsay: np.ndarray
    """The weight of those whose own share was imputed."""

    @classmethod
    def of(cls, windows: list[Window], settings: Copying, donors: Donors) -> Evidence:
        parts = [(window.markers, window.thinness, window.regressed, *window.copied(settings)) for window in windows]
        markers, *predictions = map(np.concatenate, zip(*parts, strict=True))
        by_marker = donors.means, donors.variances, donors.unexplained, donors.gap_errors
        return cls(*(values[markers] for values in by_marker), *predictions)

    def terms(self) -> np.ndarray:
        """Terms x cells. Each prediction's weight varies with the donors' agreement and the marker's linkage."""
        doubt = np.sqrt(self.spread / (self.variance + self.spread + 1e-4))
        gap, shift = self.copied - self.regressed, (self.copied + self.regressed) / 2 - self.mean
        middle = shift + self.mean
        extreme = middle * (1 - middle) * (2 * middle - 1)
        return np.array(
            [
                shift,
                gap,
                shift * doubt,
                gap * doubt,
                shift * self.unexplained,
                gap * self.unexplained,
                shift * self.thinness,
                gap * np.abs(gap),
                extreme * (1 - self.unexplained),
                gap * np.abs(2 * middle - 1),
            ]
        )

    def error_terms(self, predicted: np.ndarray) -> np.ndarray:
        """Terms x cells, of which a sum with positive weights is the expected squared error."""
        gap, open_ = self.copied - self.regressed, predicted * (1 - predicted)
        terms = np.array([self.variance, self.variance * self.unexplained, self.spread, gap**2, open_])
        return np.vstack([terms * self.thinness, terms * (1 - self.thinness)])


@dataclass(frozen=True)
class Stack:
    settings: Copying
    weights: np.ndarray
    error_weights: np.ndarray

    def predict(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's share of alt alleles, and its expected squared error."""
        predicted = (evidence.mean + _weigh(self.weights, evidence.terms())).clip(0, 1)
        predicted = np.where(evidence.variance > 0, predicted, evidence.mean)
        # Where a sample's kin all lack the marker, they only repeat the regression that filled their gaps. Hidden calls
        # cannot show that error.
        inherited = evidence.gap_error * evidence.hearsay**4
        return predicted, np.maximum(_weigh(self.error_weights, evidence.error_terms(predicted)), inherited)


def _weigh(weights: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Unlike in a matrix product, a cell's rounding does not depend on its place among the others."""
    total = np.zeros(terms.shape[1], np.float32)
    for weight, term in zip(weights, terms, strict=True):
        total += weight * term
    return total


def fit_stack(donors: Donors, density: Density) -> Stack | None:
    """Thin some donors to this density and learn to restore them. None if that does not beat the mean."""
    windows, truth = _probe(donors, density)
    if len(truth) < FEWEST_CELLS:
        return None
    markers = np.concatenate([window.markers for window in windows])
    counts, means = donors.counts[markers], donors.means[markers]
    others_mean = (counts * means - truth) / (counts - 1)
    others_variance = (counts * donors.variances[markers] - (truth - means) * (truth - others_mean)) / (counts - 1)
    others = {"mean": others_mean, "variance": np.where(others_variance > 1e-6, others_variance, 0)}
    target = truth - others_mean
    tried: dict[Copying, tuple[float, np.ndarray, Evidence]] = {}

    def error(settings: Copying) -> float:
        if settings not in tried:
            evidence = replace(Evidence.of(windows, settings, donors), **others)
            tried[settings] = *_regress(evidence.terms(), target), evidence
        return tried[settings][0]

    best = Copying()
    for name, values in CHOICES.items():
        for step in (1, -1):
            at = values.index(getattr(best, name)) + step
            while 0 <= at < len(values) and error(next_ := replace(best, **{name: values[at]})) < error(best):
                best, at = next_, at + step
    left, weights, evidence = tried[best]

    # Weights fitted to noise explain a little too: shrink by that much, with a margin since cells are not independent.
    explained, chance = float(target @ target) - left, 3 * len(weights) * left / len(truth)
    if explained <= chance:
        return None
    stack = Stack(best, weights * np.float32(1 - chance / explained), np.zeros(10, np.float32))
    predicted = stack.predict(evidence)[0]
    terms, errors = evidence.error_terms(predicted).astype(float), (truth - predicted).astype(float) ** 2
    error_weights = nnls(terms.T, errors)[0]
    error_weights *= errors.sum() / max(error_weights @ terms.sum(axis=1), 1e-12)
    return replace(stack, error_weights=error_weights.astype(np.float32))


def _regress(terms: np.ndarray, target: np.ndarray) -> tuple[float, np.ndarray]:
    """The residual sum of squares and the weights, under a light ridge."""
    terms = terms.astype(float)
    products = terms @ terms.T
    weights = np.linalg.solve(products + 0.1 * np.eye(len(terms)), terms @ target)
    return float(((target - weights @ terms) ** 2).sum()), weights.astype(np.float32)


def _probe(donors: Donors, density: Density) -> tuple[list[Window], np.ndarray]:
    """Windows whose cells are hidden calls of the probes, and those calls."""
    if len(donors.probes) < 2:
        return [], np.empty(0)
    own = donors.probes
    g, rng = donors.called.take(samples=own), np.random.default_rng(density.rung)
    # The probes fall into four groups that span the rung. On a panel, each group has its own evenly spaced markers.
    group, called = np.arange(len(g)) % 4, max(calls_by_sample(g).mean() / len(g.markers), 1e-9)
    kept = np.minimum(MOST_KEPT, density.call_rate * Density.RATIO ** np.linspace(-0.5, 0.5, 4) / called)
    if density.is_panel:
        marks = np.floor(np.arange(len(g.markers) + 1) * kept[:, None] + 0.5)
        on_panels = 2 ** np.arange(4) @ (np.diff(marks) > 0)
        thinned = hide(g, np.arange(16)[:, None] >> group & 1 == 0, on_panels)
    else:
        thinned = hide(g, rng.random((1009, len(g))) > kept[group])
    recipients = Recipients.compare(thinned, own, density, donors)

    def probe(window: tuple[slice, slice]) -> list[tuple[Window, np.ndarray]]:
        core, span = window
        targets = core.start + evenly(core.stop - core.start, MOST_TARGETS // (4 if density.is_panel else 1))
        truth = shares(g, targets)
        wanted = (truth >= 0) & np.isnan(shares(recipients.g, targets)) & (donors.counts[targets, None] > 1)
        opened = open_window(donors, recipients, span, targets, wanted)
        return [(one, truth[np.searchsorted(targets, one.markers), one.samples]) for one in opened]

    every = density.windows(donors)
    count = PROBED_MARKERS // min(MOST_TARGETS, len(g.markers) // len(every)) * max(1, 64 // len(g))
    probed = [pair for pairs in parallel_map(probe, [every[at] for at in evenly(len(every), count)]) for pair in pairs]
    return [window for window, _ in probed], np.concatenate([np.empty(0, np.float32), *(truth for _, truth in probed)])
