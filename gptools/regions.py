"""Regions of importance (Gill et al. 2022): where the markers that XGBoost gains most from lie together."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.base import clone

from gptools import ld
from gptools._numerics.folds import draw_held_out
from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map
from gptools._util.progress import progress
from gptools.genotypes import Genotypes, genome_order, positions_in
from gptools.mixed.additive import adjusted
from gptools.models import XGBoost, XGBoostClassifier
from gptools.models.base import GenomicModel
from gptools.training import Training
from gptools.validation import Holdout

type Booster = XGBoost | XGBoostClassifier

MOST_MARKERS = 50_000
PAPERS_GAP = 100_000


def fit_on_all_markers(model: Booster, training: Training) -> Booster:
    """Fit without the marker cap, so that agreement with the GWAS means something.

    Beyond 50,000 markers, evenly spaced ones are taken.

    Parameters
    ----------
    model, training
        An unfitted model, and the samples to learn from.

    Returns
    -------
    XGBoost or XGBoostClassifier
        A fitted copy.
    """
    markers = training.genotypes.markers
    if len(markers) > MOST_MARKERS:
        training = training.on_markers(genome_order(markers)[np.arange(MOST_MARKERS) * len(markers) // MOST_MARKERS])
    return clone(model).set_params(max_markers=None).fit_training(training)


def gains(fitted: Booster) -> pd.DataFrame:
    """Rank the markers that the trees use.

    Parameters
    ----------
    fitted
        A fitted model.

    Returns
    -------
    pandas.DataFrame
        Its `gains()`, with the markers' positions and alleles.
    """
    return fitted.gains().join(fitted.markers_, on="marker")


def importance(model: Booster, training: Training) -> pd.DataFrame:
    """Fit on all markers, and rank those that the trees use.

    Parameters
    ----------
    model, training
        As for `fit_on_all_markers`.

    Returns
    -------
    pandas.DataFrame
        As from `gains`.
    """
    return gains(fit_on_all_markers(model, training))


def gap_from_ld(g: Genotypes) -> int:
    """Choose the `max_gap` of `find_regions`.

    Parameters
    ----------
    g
        The samples in which LD is measured.

    Returns
    -------
    int
        Twice the distance over which LD decays, as two markers can tag a locus from either side; at least 100 kb.
    """
    return max(PAPERS_GAP, 2 * (ld.decay_distance(g) or 0))


def top_markers(importance: pd.DataFrame, top: int = 20) -> pd.DataFrame:
    """Take the markers with the highest gain.

    Parameters
    ----------
    importance, top
        A table from `gains`, and how many to take; with a `class` column, for each class.

    Returns
    -------
    pandas.DataFrame
        Their rows, by falling gain.
    """
    ranked = importance.sort_values("gain", ascending=False, kind="stable")
    return ranked.groupby("class").head(top) if "class" in ranked else ranked.head(top)


def find_regions(
    importance: pd.DataFrame, *, top: int = 20, min_markers: int = 3, max_gap: int = PAPERS_GAP
) -> pd.DataFrame:
    """Group the most important markers into regions. Each class has its own runs; those that overlap are merged.

    Parameters
    ----------
    importance
        One row a marker (and class), with `marker`, `chrom`, `pos` and `gain`.
    top, min_markers, max_gap
        A region is a run of at least `min_markers` of the `top` markers on one chromosome, each within `max_gap`
        base pairs of the next.

    Returns
    -------
    One row a region, by falling gain: chrom, start, end, n_markers, lead_marker, gain.

    Examples
    --------
    >>> gains = pd.DataFrame({"marker": list("abcd"), "chrom": "1", "pos": [10, 20, 30, 900], "gain": [1, 3, 2, 9]})
    >>> find_regions(gains, max_gap=50)
      chrom  start  end  n_markers lead_marker  gain
    0     1     10   30          3           b     3
    """
    best = top_markers(importance, top).dropna(subset=["chrom", "pos"])
    best = best.iloc[genome_order(best)].reset_index(drop=True)
    own = best["class"] if "class" in best else pd.Series(0, best.index)
    starts_run = ~(best["pos"].astype(float).groupby([own, best["chrom"]]).diff() <= max_gap)
    run = starts_run.groupby(own).cumsum()
    best = best[run.groupby([own, run]).transform("size") >= min_markers]
    region = (~(best["pos"].astype(float).groupby(best["chrom"]).diff() <= max_gap)).cumsum()

    columns = {"chrom": ("chrom", "first"), "start": ("pos", "min"), "end": ("pos", "max")}
    columns |= {"n_markers": ("marker", "nunique"), "lead_marker": ("marker", "first"), "gain": ("gain", "max")}
    strongest_first = best.sort_values("gain", ascending=False, kind="stable").groupby(region, sort=False)
    table = strongest_first.agg(**columns)
    if "class" in best:
        table["classes"] = strongest_first["class"].agg(lambda names: ", ".join(map(str, names.unique())))
    return table.reset_index(drop=True)


def overlaps(regions: pd.DataFrame, others: pd.DataFrame, *, slack: int = 0) -> np.ndarray:
    """Compare two lists of stretches of the genome.

    Parameters
    ----------
    regions, others
        Tables with chrom, start and end.
    slack
        Stretches within so many base pairs of each other also meet.

    Returns
    -------
    numpy.ndarray
        Regions x others: whether they meet.
    """
    start, end = (regions[side].to_numpy(float, na_value=np.nan)[:, None] for side in ("start", "end"))
    other_start, other_end = (others[side].to_numpy(float, na_value=np.nan) for side in ("start", "end"))
    same = regions["chrom"].to_numpy(object)[:, None] == others["chrom"].to_numpy(object)
    return same & (start <= other_end + slack) & (other_start <= end + slack)


def overlapping(regions: pd.DataFrame, others: pd.DataFrame, name: str, *, slack: int = 0) -> list[str]:
    """Name the other stretches that each region meets.

    Parameters
    ----------
    regions, others, slack
        As for `overlaps`.
    name
        The column of `others` that names them.

    Returns
    -------
    list of str
        For each region, the names joined by commas.
    """
    return [", ".join(others[name][met]) for met in overlaps(regions, others, slack=slack)]


def recurrence(
    regions: pd.DataFrame, model: Booster, training: Training, *, resamples: int = 20, seed: int = 1, **rules: int
) -> np.ndarray:
    """For each region, the share of fits on random halves of the samples that find a region within a gap of it.

    Halves are drawn in pairs that share no sample (Shah and Samworth 2013), so a region that rests on a few
    samples cannot recur in more than half.

    Parameters
    ----------
    regions, rules
        What `find_regions` found, and its arguments.
    model, training
        The unfitted model and the samples that they were found with.
    resamples, seed
        The number of fits, and the seed of their halves.

    Returns
    -------
    A share from 0 to 1 for each region.
    """
    if regions.empty:
        return np.empty(0)

    def found(number: int) -> np.ndarray:
        half = draw_held_out(len(training.y), 0.5, groups=training.groups, seed=[seed, number // 2]) == number % 2
        reseeded = clone(model).set_params(random_state=seed + number)
        again = find_regions(importance(reseeded, training.take(half)), **rules)
        return overlaps(regions, again, slack=rules.get("max_gap", PAPERS_GAP)).sum(axis=1) > 0

    fits = progress(parallel_map(found, range(resamples)), label="Resampling", total=resamples)
    return np.array(list(fits)).mean(axis=0)


def reduced_markers(markers: pd.DataFrame, importance: pd.DataFrame, *, top: int = 20, share: float = 0.1) -> pd.Index:
    """Take the markers that lie nearest to the top markers, and so in and around the regions.

    Where positions run out or are unknown, the order of gain decides.

    Parameters
    ----------
    markers, share
        `Genotypes.markers`, and the share of them to take.
    importance, top
        As for `top_markers`.

    Returns
    -------
    pandas.Index
        Names, in the order of `markers`.
    """
    best, distance = top_markers(importance, top), np.full(len(markers), np.inf)
    pos, chromosomes = markers["pos"].to_numpy(float, na_value=np.nan), markers.groupby("chrom").indices
    for chrom, place in best[["chrom", "pos"]].dropna().itertuples(index=False):
        on = chromosomes[chrom]
        distance[on] = np.fmin(distance[on], np.abs(pos[on] - place))
    distance[positions_in(pd.Index(best["marker"]), markers.index) >= 0] = -1
    highest = importance.groupby("marker")["gain"].max()
    gain = np.append(highest, 0)[positions_in(highest.index, markers.index)]
    count = max(round(share * len(markers)), best["marker"].nunique(), 1)
    return markers.index[np.sort(np.lexsort((-gain, distance))[:count])]


def refit(
    candidates: Mapping[str, GenomicModel], test: Holdout, markers: pd.Index
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Fit and tune each model again on reduced input.

    Parameters
    ----------
    candidates
        Unfitted models, by name.
    test
        The samples to learn from, and those to predict.
    markers
        The reduced input.

    Returns
    -------
    The held-out predictions, and the reason of each model that refused so few markers.
    """

    def attempt(name: str) -> pd.DataFrame | str:
        try:
            return test.predictions(test.fit(candidates[name], markers), name, "reduced")
        except InputError as error:
            return str(error)

    outcomes = list(progress(parallel_map(attempt, candidates), label="Fitting models", total=len(candidates)))
    refusals = {name: outcome for name, outcome in zip(candidates, outcomes, strict=True) if isinstance(outcome, str)}
    tables = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True), refusals


def trait_direction(training: Training, markers: pd.Series) -> np.ndarray:
    """Tell what each marker's alt allele goes with.

    Parameters
    ----------
    training, markers
        The samples, and the markers' names.

    Returns
    -------
    numpy.ndarray
        "higher" or "lower", or the class that has the most of the allele.
    """
    g = training.genotypes.select(markers=markers)
    if not training.has_classes:
        return np.where(g.marker_sums(adjusted(training).y) > 0, "higher", "lower")
    return pd.DataFrame(g.dosages(centre=g.means).T).groupby(training.y).mean().idxmax().to_numpy()


def genes_within(regions: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """Find the genes that reach into each region.

    Parameters
    ----------
    regions, genes
        From `find_regions`, and from `io.genes.read_genes`.

    Returns
    -------
    pandas.DataFrame
        The genes' rows, with their `region` named by its lead marker.
    """
    region, gene = np.nonzero(overlaps(regions, genes))
    return genes.iloc[gene].reset_index(drop=True).assign(region=regions["lead_marker"].to_numpy()[region])
