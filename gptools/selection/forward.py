"""GMStool's forward selection (Jeong et al. 2020): walk down a ranking and keep what raises the validation r."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gptools import models
from gptools._numerics.folds import draw_folds
from gptools._util.errors import InputError
from gptools._util.parallel import abandoned, parallel_map
from gptools._util.progress import progress
from gptools.genotypes import Genotypes, positions_in
from gptools.metrics import correlation
from gptools.mixed.additive import adjusted
from gptools.selection.bts import BootstrapTrees
from gptools.selection.rrb import RidgeScorer
from gptools.selection.scorer import Fold, Scorer
from gptools.training import BySample, Training

SCORERS: dict[str, Callable[[Fold], Scorer]] = {"rrb": RidgeScorer, "bts": BootstrapTrees}
CANDIDATES_READ_AT_ONCE = 2048


@dataclass(frozen=True)
class Selection:
    """Every r here was optimised on its validation samples. So it overstates performance on new lines."""

    trace: pd.DataFrame
    """A row for each marker that a fold kept: method, fold, rank (from 1), marker, validation_r."""
    folds: pd.DataFrame
    """A row for each method and fold: markers read and kept, the last validation_r, and why it stopped."""

    @property
    def markers(self) -> list[str]:
        """The union over folds and methods; those that most folds chose come first."""
        return self.union()["marker"].tolist()

    def marker_sets(self) -> dict[str, list[str]]:
        """Each method's markers by its name and, last, their union: "rrb", "bts", "rrb+bts"."""
        sets = {method: self.union(method)["marker"].tolist() for method in self.trace["method"].unique()}
        return sets | {"+".join(sets): self.markers}

    def union(self, method: str | None = None) -> pd.DataFrame:
        """Unite the folds' markers.

        Parameters
        ----------
        method
            "rrb" or "bts"; by default both.

        Returns
        -------
        pandas.DataFrame
            marker, rank, times_chosen and methods. Those that most folds chose come first.
        """
        trace = self.trace if method is None else self.trace[self.trace["method"] == method]
        table = trace.groupby("marker", sort=False).agg(rank=("rank", "first"), times_chosen=("fold", "size"))
        table["methods"] = trace.drop_duplicates(["marker", "method"]).groupby("marker")["method"].agg("+".join)
        return table.sort_values(["times_chosen", "rank"], ascending=[False, True], kind="stable").reset_index()


@dataclass(frozen=True)
class _Rules:
    n_initial: int
    step: int
    increment: float
    target_r: float
    patience: int


def forward_select(
    g: Genotypes,
    y: pd.Series,
    ranking: Iterable[str],
    *,
    method: str | Sequence[str] = "rrb",
    folds: int | pd.Series = 5,
    target_r: float = 1.0,
    increment: float = 0.00005,
    stop_share: float = 0.2,
    initial: int = 1,
    preset: Iterable[str] = (),
    step: int = 1,
    all_marker_scores: bool = False,
    covariates: BySample | None = None,
    sample_weight: BySample | None = None,
    groups: BySample | None = None,
    seed: int = 1,
) -> Selection:
    """Select markers in each fold, and unite the folds' markers.

    Parameters
    ----------
    g, y, covariates, sample_weight, groups
        As for `Training.of`.
    ranking
        Marker names, best first.
    method
        "rrb" (ridge regression), "bts" (bootstrap trees) or "both".
    folds
        Their number, or a label for each sample.
    target_r, stop_share
        A fold stops at this validation r, or once this share of the ranking has been rejected in a row.
    step, increment
        It tries `step` markers at a time, and keeps those that raise its validation r by `increment`.
    preset, initial
        It starts from the `preset` markers or, with none, from the `initial` best of the ranking.
    all_marker_scores
        Also give each fold's r with the whole ranking in the model.
    seed
        Of the folds and the trees.

    Returns
    -------
    Selection
        What each fold kept, and why it stopped.
    """
    methods = tuple(SCORERS) if method == "both" else (method,) if isinstance(method, str) else tuple(method)
    if not methods or not set(methods) <= set(SCORERS):
        raise InputError(f'The selection method is "rrb", "bts" or "both", not "{method}".')
    if min(initial, step) < 1:
        raise InputError("`initial` and `step` count markers, so they must be at least 1.")
    ranked, start = (_distinct(names) for names in (ranking, preset))
    order = start.append(ranked[positions_in(start, ranked) < 0]) if len(start) else ranked
    if order.empty:
        raise InputError("The ranking holds no markers.")
    patience = max(1, int(stop_share * len(ranked)))
    rules = _Rules(len(start) or min(initial, len(order)), step, increment, target_r, patience)

    drawn = isinstance(folds, int | np.integer)
    training = Training.of(g, y, covariates=covariates, sample_weight=sample_weight, groups=groups if drawn else folds)
    training = adjusted(training.numeric())
    labels = draw_folds(len(training.y), folds, groups=training.groups, seed=seed) if drawn else training.groups
    codes, names = pd.factorize(np.asarray(labels), sort=True)
    if len(names) < 2 or np.bincount(codes).min() < 3:
        raise InputError("Selection needs at least 2 folds of at least 3 samples each. Ask for fewer folds.")
    candidates = training.genotypes.select(markers=order)
    jobs = [(name, code) for name in methods for code in range(len(names))]

    def select(job: tuple[str, int]) -> tuple[pd.DataFrame, dict[str, object]]:
        name, code = job
        train, valid = np.flatnonzero(codes != code), np.flatnonzero(codes == code)
        fold_seed = np.random.SeedSequence([seed, code])
        fold = Fold(training.y[train], training.weight[train], training.y[valid], fold_seed)
        kept, outcome = _walk(SCORERS[name](fold), candidates[np.concatenate([train, valid])], rules, bar.update)
        if all_marker_scores:
            outcome["all_marker_r"] = _all_marker_r(name, training, order, train, valid, seed)
        key = {"method": name, "fold": names[code]}
        trace = pd.DataFrame({**key, "marker": order[list(kept)], "validation_r": list(kept.values())})
        return trace, key | {"n_training": len(train), "n_validation": len(valid)} | outcome

    with progress(label="Selecting markers", total=len(jobs) * len(order)) as bar:
        traces, outcomes = zip(*parallel_map(select, jobs), strict=True)
    trace = pd.concat(traces, ignore_index=True)
    rank = pd.Series(positions_in(ranked, pd.Index(trace["marker"])) + 1, dtype="Int64")
    trace.insert(2, "rank", rank.replace(0, pd.NA))
    return Selection(trace, pd.DataFrame(outcomes))


def _distinct(names: Iterable[str]) -> pd.Index:
    return pd.Index(pd.Series(names if isinstance(names, pd.Index) else list(names), dtype="str").unique())


def _all_marker_r(
    method: str, training: Training, markers: pd.Index, train: np.ndarray, valid: np.ndarray, seed: int
) -> float:
    trees = models.RandomForest(n_trees=100, max_features=1.0, random_state=seed)
    model = models.RRBLUP() if method == "rrb" else trees
    ranked = training.on_markers(positions_in(training.genotypes.markers.index, markers))
    return correlation(training.y[valid], model.fit_training(ranked.take(train)).predict(ranked.genotypes[valid]))


def _candidates(g: Genotypes, start: int, step: int) -> Iterator[np.ndarray]:
    """The markers from `start` on, as arrays of candidates x markers x samples. The last candidate may be short."""
    size = step * max(1, CANDIDATES_READ_AT_ONCE // step)
    for first in range(start, len(g.markers), size):
        dosages = g.dosages(slice(first, first + size))
        whole = len(dosages) // step * step
        yield dosages[:whole].reshape(-1, step, len(g))
        if whole < len(dosages):
            yield dosages[None, whole:]


def _walk(
    scorer: Scorer, g: Genotypes, rules: _Rules, advance: Callable[[int], object]
) -> tuple[dict[int, float], dict[str, object]]:
    """Run one fold over the markers of `g`. Return the r at each position that it kept, and how it ended."""
    first = g.dosages(slice(rules.n_initial))
    best = float(scorer.score(first[None])[0])
    scorer.accept(first)
    kept = dict.fromkeys(range(rules.n_initial), best)
    read, rejected, usual_gap = rules.n_initial, 0, 0.0

    def stopped() -> str | None:
        if best >= rules.target_r:
            return "reached the target r"
        if best + rules.increment > 1 + 1e-12:
            return "no room for another increment"
        return "too many rejected in a row" if rejected >= rules.patience or abandoned() else None

    for waiting in _candidates(g, read, rules.step):
        size = waiting.shape[1]
        while len(waiting) and not stopped():
            # Scores after the first success are wasted, so look about half as far ahead as successes lie apart.
            ahead = min(scorer.most_candidates, 8 + int(usual_gap + rejected / size) // 3)
            scores = scorer.score(waiting[: min(ahead, -((rejected - rules.patience) // size))])
            passing = np.flatnonzero(~np.isnan(scores) if np.isnan(best) else scores - best >= rules.increment)
            used = int(passing[0]) + 1 if len(passing) else len(scores)
            read, rejected = read + used * size, rejected + used * size
            if len(passing):
                best = float(scores[used - 1])
                scorer.accept(waiting[used - 1])
                kept |= dict.fromkeys(range(read - size, read), best)
                usual_gap, rejected = 0.8 * usual_gap + 0.2 * rejected / size, 0
            waiting = waiting[used:]
            advance(used * size)
        if stopped():
            break
    advance(len(g.markers) - read + rules.n_initial)
    reason = stopped() or "read every marker"
    return kept, {"n_read": read, "n_kept": len(kept), "validation_r": best, "stopped": reason}
