"""Express new genotypes in a model's markers and alleles.

What is done to a marker never depends on the samples' calls, so a line gets the same dosages alone as among others.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.genotypes.cohorts import calls_by_marker
from gptools.genotypes.markers import SOME_ALT, SOME_REF, UNKNOWN_ALT, UNKNOWN_REF, marker_places, unique_match
from gptools.genotypes.matrix import Genotypes

SAME, SWAPPED, UNCHECKED = "matched", "alleles swapped", "matched without alleles"
OTHER_STRAND, BOTH = "other strand", "other strand, alleles swapped"
ABSENT, CONFLICT, AMBIGUOUS = "filled: absent", "filled: other alleles", "filled: strand unclear"
UNKNOWN, CONTRADICTED = "filled: alleles unknown", "filled: contradicts its neighbours"
FAILED = "filled: no calls"
IMPUTED = [ABSENT, CONFLICT, AMBIGUOUS, UNKNOWN, CONTRADICTED, FAILED]
BACKUP = "replaced by its backup"

MOST_CONFLICTS = 0.2
FEW_UNKNOWN = 0.05  # Up to this share of markers with alleles on one side only are imputed, and the others used.
STRAY_STRAND = 0.01  # A file with no more than this share of its sites on the other strand is not mixed.


@dataclass(frozen=True)
class Harmonised:
    genotypes: Genotypes
    """The model's markers in its order, counting its alleles; missing where a marker must be imputed."""
    audit: pd.DataFrame
    """For each of the model's markers: the file's marker, ref and alt, and the action taken."""
    n_dropped: int
    """The file's markers that the model does not use."""

    @property
    def coverage(self) -> float:
        return float((~self.audit["action"].isin(IMPUTED)).mean())

    def describe(self) -> str:
        actions = "; ".join(f"{action} ({count:,})" for action, count in self.audit["action"].value_counts().items())
        notes = "".join(f" On reading: {note} ({count:,})." for note, count in self.genotypes.notes.items())
        if (self.audit["action"] == UNCHECKED).any():
            notes += " Without alleles, a marker that counts the other allele than in training cannot be noticed."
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


def mirror(g: Genotypes, markers: np.ndarray) -> Genotypes:
    """A view whose calls count the other allele at the `markers`, a mask. The table of markers is left as it is."""
    return Genotypes(_Recoded(g, np.arange(len(markers)), markers), g.samples, g.markers, g.ploidy, g.notes)


def harmonise(g: Genotypes, markers: pd.DataFrame, ploidy: int, *, min_coverage: float | None = 0.5) -> Harmonised:
    """Match `markers` in `g` by name, else by position, and then allele by allele.

    A/T and C/G sites read the same on both strands. They follow the strand that the other sites show, and are
    imputed when those are mixed. Markers whose alleles cannot be compared are left as they are: see `check_coding`.

    Parameters
    ----------
    g
        The new genotypes.
    markers, ploidy
        Those of the model.
    min_coverage
        The least share of `markers` that must be usable. With None, the caller judges that.

    Returns
    -------
    Harmonised
    """
    if g.ploidy != ploidy:
        raise InputError(
            f"The model was fitted at ploidy {ploidy}, but these genotypes have ploidy {g.ploidy}. "
            f"If they are haploid calls, or a matrix without the largest dosage, read them at ploidy {ploidy}."
        )
    if g.markers.equals(markers):
        return _as_they_are(g)
    result = recoded(g, markers, match_markers(g.markers, markers))
    refuse_other_alleles(result.audit, "this file", "the model")
    if min_coverage is not None:
        check_coverage(result, g, min_coverage)
    return result


def check_coverage(harmonised: Harmonised, g: Genotypes, min_coverage: float) -> None:
    """Refuse genotypes `g` that have too few of the model's markers, or none."""
    if harmonised.coverage < min_coverage or not harmonised.coverage:
        raise InputError(
            f"Too little of the model is covered: {min_coverage:.0%} is needed. {harmonised.describe()} The model has "
            f"{examples(harmonised.audit.index)}; the genotypes have {examples(g.markers.index)}."
        )


def without(harmonised: Harmonised, markers: np.ndarray, action: str) -> Harmonised:
    """The same with no calls at the markers of a mask, which get this `action` in the audit."""
    if not markers.any():
        return harmonised
    g, audit = harmonised.genotypes, harmonised.audit
    source = _Recoded(g, np.where(markers, -1, np.arange(len(markers))), np.zeros_like(markers))
    blanked = Genotypes(source, g.samples, g.markers, g.ploidy, g.notes)
    return replace(harmonised, genotypes=blanked, audit=audit.assign(action=audit["action"].mask(markers, action)))


def recoded(g: Genotypes, markers: pd.DataFrame, rows: np.ndarray) -> Harmonised:
    """What `harmonise` gives, before it refuses anything. `rows` are from `match_markers`."""
    found = g.markers.iloc[np.maximum(rows, 0)].reset_index().set_axis(markers.index)
    found = found.where(pd.Series(rows >= 0, markers.index), axis=0)
    failed = failed_assays(g, rows)
    action = np.where(failed, FAILED, _actions(found, markers, (rows >= 0) & ~failed))
    usable = ~np.isin(action, IMPUTED)
    source = _Recoded(g, np.where(usable, rows, -1), np.isin(action, [SWAPPED, BOTH]))
    audit = markers[["ref", "alt"]].join(found[["marker", "ref", "alt"]].add_prefix("file_")).assign(action=action)
    return Harmonised(
        Genotypes(source, g.samples, markers, g.ploidy, g.notes), audit, len(g.markers) - int(usable.sum())
    )


def failed_assays(g: Genotypes, rows: np.ndarray) -> np.ndarray:
    """Which of these markers (-1 is none) have no call, and so no alleles, in a file that names alleles elsewhere."""
    unnamed = lack_alleles(g.markers)
    failed = unnamed[rows] & (rows >= 0) & ~unnamed.all()
    if failed.any():
        failed[failed] = calls_by_marker(g.take(markers=rows[failed])) == 0
    return failed


def refuse_other_alleles(audit: pd.DataFrame, own: str, other: str) -> None:
    """Refuse genotypes whose alleles cannot be those of the `other` side. Both are named for the message."""
    ours, theirs = (set(pd.concat(_alleles(audit, prefix)).dropna().unique()) for prefix in ("file_", ""))
    for coded, rest, who in (ours, theirs, own), (theirs, ours, other):  # The A of the codes A and B is no adenine.
        if coded - {"A"} and coded <= {"A", "B", "1", "2"} and rest & {"C", "G", "T"}:
            raise InputError(
                f"The allele codes {examples(sorted(coded))} of {who} cannot be compared with nucleotides. "
                f"Export the genotypes of {own} and of {other} in the same way."
            )
    conflicts, shared = int((audit["action"] == CONFLICT).sum()), int((audit["action"] != ABSENT).sum())
    if conflicts > max(2, MOST_CONFLICTS * shared):
        raise InputError(
            f"{conflicts:,} of the {shared:,} markers that {own} shares with {other} have "
            "other alleles. They seem to come from another species, array or assembly."
        )


def completed(markers: pd.DataFrame, audit: pd.DataFrame) -> pd.DataFrame:
    """`markers`, with the second allele of those that showed only one, where the audited file names it."""
    audit = audit[(audit["ref"].isna() != audit["alt"].isna()) & ~audit["action"].isin(IMPUTED)]
    if audit.empty:
        return markers
    turned, swapped = (audit["action"].isin([one, BOTH]) for one in (OTHER_STRAND, SWAPPED))
    ref, alt = (one.mask(turned, other_strand(one)) for one in _alleles(audit, "file_"))
    return markers.fillna({"ref": ref.mask(swapped, alt), "alt": alt.mask(swapped, ref)})


def _as_they_are(g: Genotypes) -> Harmonised:
    alleles = g.markers[["ref", "alt"]]
    action = pd.array([SAME, UNCHECKED], "str").take(lack_alleles(alleles).astype(int))
    audit = alleles.assign(file_marker=alleles.index, file_ref=alleles["ref"], file_alt=alleles["alt"], action=action)
    return Harmonised(replace(g, fill=None, pool=None), audit, 0)


def match_markers(available: pd.DataFrame, wanted: pd.DataFrame) -> np.ndarray:
    """For each wanted marker its row in `available`, or -1. No row serves twice."""
    by_name = available.index.get_indexer(wanted.index)
    if (by_name >= 0).all() and available["pos"].iloc[by_name].set_axis(wanted.index).equals(wanted["pos"]):
        return by_name
    here, there = marker_places(available, wanted)
    keys = _allele_key(available), _allele_key(wanted)
    by_place = unique_match(here, there)
    comparable = (by_name >= 0) & here[by_name].notna() & there.notna()
    moved = comparable & (here[by_name] != there)
    # Where names and places disagree, either the markers were numbered anew, or the positions are of another assembly.
    if moved.any() and _renumbered(wanted.index[moved], by_name[moved], by_place[moved], keys[0], keys[1][moved]):
        by_name, moved = np.where(moved, -1, by_name), np.zeros_like(moved)
    candidates = [np.where(moved | (comparable & ~there.duplicated(keep=False)), by_name, -1)]
    if moved.sum() > comparable.sum() / 2:
        candidates.append(by_name)
    else:  # Variants at one place are told apart by their alleles, since their names may be made from those.
        ordered = (
            places + ":" + (t["ref"] + ">" + t["alt"]).array for places, t in ((here, available), (there, wanted))
        )
        candidates += [unique_match(*ordered), unique_match(here + keys[0], there + keys[1]), by_name, by_place]
    rows = np.full(len(wanted), -1)
    for candidate in candidates:
        free = (rows < 0) & ~np.isin(candidate, rows) & ~pd.Index(candidate).duplicated(keep=False)
        rows[free] = candidate[free]
    return rows


def _renumbered(
    names: pd.Index, by_name: np.ndarray, by_place: np.ndarray, available: pd.Index, wanted: pd.Index
) -> bool:
    """Whether places match these markers better than names do. `available` and `wanted` are their pairs of alleles."""
    placed = by_place >= 0
    if placed.mean() < 0.1:
        return False
    name_fit = np.mean(available[by_name] == wanted)
    place_fit = np.mean(available[by_place[placed]] == wanted[placed])
    return bool(place_fit >= name_fit if names.str.isdigit().all() else place_fit > name_fit + 0.2)


def _alleles(markers: pd.DataFrame, prefix: str = "") -> tuple[pd.Series, pd.Series]:
    ref, alt = (markers[prefix + name].astype("str").str.upper() for name in ("ref", "alt"))
    unnamed = [UNKNOWN_REF, UNKNOWN_ALT, SOME_REF, SOME_ALT]
    return ref.mask(ref.isin(unnamed)), alt.mask(alt.isin(unnamed))


def unnamed_alleles(markers: pd.DataFrame) -> pd.Series:
    """By marker, whether one of its alleles is unknown, so that no assay could be ordered."""
    ref, alt = _alleles(markers)
    return ref.isna() | alt.isna()


def lack_alleles(markers: pd.DataFrame, prefix: str = "") -> np.ndarray:
    ref, alt = _alleles(markers, prefix)
    return (ref.isna() & alt.isna()).to_numpy()


def other_strand(alleles: pd.Series) -> pd.Series:
    distinct = alleles.dropna().unique()
    return alleles.map({one: one.translate(str.maketrans("ACGT", "TGCA"))[::-1] for one in distinct}).astype("str")


def _allele_key(markers: pd.DataFrame) -> pd.Index:
    """The same text for a pair of alleles in either order."""
    ref, alt = _alleles(markers)
    return pd.Index(":" + ref.where(ref < alt, alt) + "/" + alt.where(ref < alt, ref))


def _actions(found: pd.DataFrame, markers: pd.DataFrame, present: np.ndarray) -> np.ndarray:
    (ref, alt), (model_ref, model_alt) = _alleles(found), _alleles(markers)
    file_lacks, model_lacks = lack_alleles(found), lack_alleles(markers)
    compared = ~file_lacks & ~model_lacks

    def fit(first: pd.Series, second: pd.Series) -> np.ndarray:
        """An unknown allele fits any but its partner, as in a file of one line or in PLINK's raw format."""
        allowed = [(a == b) | a.isna() | b.isna() for a, b in ((first, model_ref), (second, model_alt))]
        crossed = ((first == model_alt) | (second == model_ref)) & (first != second)
        return compared & (allowed[0] & allowed[1] & ~crossed).to_numpy()

    same, swapped = fit(ref, alt), fit(alt, ref)
    other, both = fit(other_strand(ref), other_strand(alt)), fit(other_strand(alt), other_strand(ref))
    forward, reverse = same | swapped, other | both
    depends = forward & reverse & (same != other)
    if (forward != reverse).any():
        strand = _strand(int((forward & ~reverse).sum()), int((reverse & ~forward).sum()))
    else:
        shared = ((ref == model_ref) | (alt == model_alt) | (ref == model_alt) | (alt == model_ref)).to_numpy()
        single = (ref.isna() | alt.isna()).to_numpy() & (model_ref.isna() | model_alt.isna()).to_numpy()
        counts = (int((single & forward & kind).sum()) for kind in (depends & shared, depends & ~shared, ~depends))
        strand = _strand_of_single_alleles(*counts)
    read_forward = forward & ~(reverse & (strand == "reverse"))

    # In a VCF, A>AT and AT>A are an insertion and a deletion. They are one variant only if they share a name of their
    # own, in a file that swaps other alleles too.
    swapped_indel = (swapped | both) & ~same & ~other & (ref.str.len() - alt.str.len()).abs().gt(0).to_numpy()
    named = (found["marker"] == markers.index) & ~markers.index.str.contains(r"[:_]\d+$")
    one_variant = named.to_numpy() & (swapped & ~reverse & ~swapped_indel).any()
    one_sided = present & (file_lacks != model_lacks)
    choices = {
        ABSENT: ~present,
        UNKNOWN: one_sided & (one_sided.sum() <= FEW_UNKNOWN * present.sum()),
        UNCHECKED: ~compared,
        CONFLICT: swapped_indel & ~one_variant,
        AMBIGUOUS: depends & (strand == "unclear"),
        SAME: read_forward & same,
        SWAPPED: read_forward,
        OTHER_STRAND: other,
        BOTH: both,
    }
    return np.select(list(choices.values()), list(choices), CONFLICT)


def _strand(n_forward: int, n_reverse: int) -> str:
    """The file's strand, from the sites that fit only one."""
    if min(n_forward, n_reverse) > STRAY_STRAND * (n_forward + n_reverse):
        return "unclear"
    return "reverse" if n_reverse > n_forward else "forward"


def _strand_of_single_alleles(n_equal: int, n_complementary: int, n_other: int) -> str:
    """The strand where each side names one allele, as between two PLINK raw files.

    On one strand, the two are complementary only at swapped A/T and C/G sites, and those are rarer than other swaps.
    """
    fewer, more = sorted((n_equal, n_complementary))
    if more and (more <= n_other or fewer > n_other + max(1, STRAY_STRAND * more) or fewer == more):
        return "unclear"
    return "reverse" if n_complementary > n_equal else "forward"
