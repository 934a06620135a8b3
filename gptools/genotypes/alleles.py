"""Express new genotypes in a model's markers and alleles.

What is done to a marker never depends on the samples' calls, so a line gets the same dosages alone as among others.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.genotypes.markers import marker_places, unique_match
from gptools.genotypes.matrix import Genotypes

SAME, SWAPPED, UNCHECKED = "matched", "alleles swapped", "matched without alleles"
OTHER_STRAND, BOTH = "other strand", "other strand, alleles swapped"
ABSENT, CONFLICT, AMBIGUOUS = "filled: absent", "filled: other alleles", "filled: strand unclear"

MOST_CONFLICTS = 0.2
CLEARLY_COMMONER, MANY_LINES = 0.2, 20
STRAY_STRAND = 0.01  # A file with no more than this share of its sites on the other strand is not mixed.


@dataclass(frozen=True)
class Harmonised:
    genotypes: Genotypes
    """The model's markers in its order, counting its alleles; missing where a marker must be filled."""
    audit: pd.DataFrame
    """For each of the model's markers: the file's marker, ref and alt, and the action taken."""
    n_dropped: int
    """The file's markers that the model does not use."""

    @property
    def coverage(self) -> float:
        return float((~self.audit["action"].isin([ABSENT, CONFLICT, AMBIGUOUS])).mean())

    def describe(self) -> str:
        actions = "; ".join(f"{action} ({count:,})" for action, count in self.audit["action"].value_counts().items())
        notes = "".join(f" On reading: {note} ({count:,})." for note, count in self.genotypes.notes.items())
        return (
            f"The genotypes cover {self.coverage:.1%} of the model's {len(self.audit):,} markers: {actions}. "
            f"{self.n_dropped:,} other markers were dropped.{notes}"
        )


@dataclass(frozen=True)
class _Recoded:
    """Calls read from another `Genotypes`: row -1 is missing, and a flipped row counts the other allele."""

    g: Genotypes
    rows: np.ndarray
    flipped: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.g)

    def __getitem__(self, wanted: np.ndarray) -> np.ndarray:
        calls = self.g.calls(np.maximum(self.rows[wanted], 0))
        flipped = calls[self.flipped[wanted]]
        calls[self.flipped[wanted]] = np.where(flipped >= 0, self.g.ploidy - flipped, flipped)
        calls[self.rows[wanted] < 0] = -1 if calls.dtype.kind == "i" else np.nan
        return calls


def harmonise(g: Genotypes, markers: pd.DataFrame, ploidy: int, *, min_coverage: float = 0.5) -> Harmonised:
    """Match `markers` in `g` by name, else by position, and then allele by allele.

    A/T and C/G sites read the same on both strands. They follow the strand that the other sites show, and are
    filled when those are mixed.
    """
    if g.ploidy != ploidy:
        raise InputError(
            f"The model was fitted at ploidy {ploidy}, but these genotypes have ploidy {g.ploidy}. "
            f"If they are haploid calls, or a matrix without the largest dosage, read them at ploidy {ploidy}."
        )
    if g.markers.equals(markers):
        return _as_they_are(g)
    rows = _match(g.markers, markers)
    found = g.markers.iloc[np.maximum(rows, 0)].reset_index().set_axis(markers.index)
    found = found.where(pd.Series(rows >= 0, markers.index), axis=0)
    action = _actions(found, markers, rows >= 0)
    usable = ~np.isin(action, [ABSENT, CONFLICT, AMBIGUOUS])
    source = _Recoded(g, np.where(usable, rows, -1), np.isin(action, [SWAPPED, BOTH]))
    audit = markers[["ref", "alt"]].join(found[["marker", "ref", "alt"]].add_prefix("file_")).assign(action=action)
    result = Harmonised(
        Genotypes(source, g.samples, markers, ploidy, g.notes), audit, len(g.markers) - int(usable.sum())
    )

    if (conflicts := int((action == CONFLICT).sum())) > max(2, MOST_CONFLICTS * (rows >= 0).sum()):
        raise InputError(
            f"{conflicts:,} of the {(rows >= 0).sum():,} markers that these genotypes share with the model have "
            "other alleles. They seem to come from another species, array or assembly."
        )
    if result.coverage < min_coverage or not usable.any():
        raise InputError(
            f"Too little of the model is covered: {min_coverage:.0%} is needed. {result.describe()} The model has "
            f"{examples(markers.index)}; the genotypes have {examples(g.markers.index)}."
        )
    return result


def _as_they_are(g: Genotypes) -> Harmonised:
    alleles = g.markers[["ref", "alt"]]
    action = pd.array([SAME, UNCHECKED], "str").take(alleles.isna().all(axis=1).to_numpy(int))
    audit = alleles.assign(file_marker=alleles.index, file_ref=alleles["ref"], file_alt=alleles["alt"], action=action)
    return Harmonised(replace(g, fill=None, pool=None), audit, 0)


def check_frequencies(harmonised: Harmonised, means: np.ndarray) -> None:
    """Refuse markers without alleles whose dosages are unlike the training samples' `means`.

    Where the training set has a clearly commoner allele, that should mostly be the commoner one here too. A
    biparental population has none, and cannot be checked. A few lines may be exotic, so they must show the opposite.
    """
    unchecked = (harmonised.audit["action"] == UNCHECKED).to_numpy()
    g = harmonised.genotypes.take(markers=unchecked)
    expected = means[unchecked] / g.ploidy - 0.5
    clear = np.abs(expected) > CLEARLY_COMMONER
    if clear.sum() < max(30, len(clear) / 4):
        return
    seen = g.filled(means[unchecked]).means / g.ploidy - 0.5
    slope = seen[clear] @ expected[clear] / (expected[clear] @ expected[clear])
    comparable = len(g) >= MANY_LINES and min(expected.std(), seen.std()) > 0.1
    unrelated = comparable and np.corrcoef(expected, seen)[0, 1] + 2 / np.sqrt(len(seen)) < 0.2
    if slope < -0.3 or unrelated:
        cause = "count the other allele" if slope < -0.3 else "count other alleles, or come from another population"
        raise InputError(
            f"The alleles of {len(seen):,} markers cannot be compared with the model's, and their frequencies are "
            f"unlike its training samples'. They seem to {cause}. Code them as the training genotypes were coded; "
            "if they are, `gptools predict --trust-coding` skips this check."
        )


def _match(available: pd.DataFrame, wanted: pd.DataFrame) -> np.ndarray:
    """For each wanted marker its row in `available`, or -1. No row serves twice."""
    rows = available.index.get_indexer(wanted.index)
    if (rows >= 0).all() and available["pos"].iloc[rows].set_axis(wanted.index).equals(wanted["pos"]):
        return rows
    places = marker_places(available), marker_places(wanted)
    with_alleles = places[0] + _allele_key(available), places[1] + _allele_key(wanted)
    # Names can be mere row numbers, or be made from the alleles: a marker that is itself in all else comes first.
    by_name, rows = rows, np.full(len(wanted), -1)
    agrees = (by_name >= 0) & (places[0][by_name] == places[1]) & ~places[1].duplicated(keep=False)
    for candidate in (np.where(agrees, by_name, -1), unique_match(*with_alleles), by_name, unique_match(*places)):
        free = (rows < 0) & ~np.isin(candidate, rows) & ~pd.Index(candidate).duplicated(keep=False)
        rows[free] = candidate[free]
    return rows


def _alleles(markers: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    return markers["ref"].str.upper(), markers["alt"].str.upper()


def _other_strand(alleles: pd.Series) -> pd.Series:
    distinct = alleles.dropna().unique()
    return alleles.map({one: one.translate(str.maketrans("ACGT", "TGCA"))[::-1] for one in distinct}).astype("str")


def _allele_key(markers: pd.DataFrame) -> pd.Index:
    """The same text for a pair of alleles in either order."""
    ref, alt = _alleles(markers)
    return pd.Index(":" + ref.where(ref < alt, alt) + "/" + alt.where(ref < alt, ref))


def _actions(found: pd.DataFrame, markers: pd.DataFrame, present: np.ndarray) -> np.ndarray:
    (ref, alt), (model_ref, model_alt) = _alleles(found), _alleles(markers)

    def fit(first: pd.Series, second: pd.Series) -> np.ndarray:
        """An unknown allele fits any, as in a file of one line; but one pair at least must be seen to agree."""
        agree = (first == model_ref) | (second == model_alt)
        allowed = [(a == b) | a.isna() | b.isna() for a, b in ((first, model_ref), (second, model_alt))]
        return (agree & allowed[0] & allowed[1]).to_numpy()

    same, swapped = fit(ref, alt), fit(alt, ref)
    other, both = fit(_other_strand(ref), _other_strand(alt)), fit(_other_strand(alt), _other_strand(ref))
    forward, reverse = same | swapped, other | both
    n_forward, n_reverse = (forward & ~reverse).sum(), (reverse & ~forward).sum()
    mixed = min(n_forward, n_reverse) > STRAY_STRAND * (n_forward + n_reverse)
    read_forward = forward & ~(reverse & (n_reverse > n_forward))
    unknown = ((ref.isna() & alt.isna()) | (model_ref.isna() & model_alt.isna())).to_numpy()
    choices = {
        ABSENT: ~present,
        UNCHECKED: unknown,
        AMBIGUOUS: forward & reverse & mixed,
        SAME: read_forward & same,
        SWAPPED: read_forward,
        OTHER_STRAND: other,
        BOTH: both,
    }
    return np.select(list(choices.values()), list(choices), CONFLICT)
