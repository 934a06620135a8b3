"""Join genotype files: those of one platform end to end, and those of several platforms marker by marker."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pandas as pd

from gptools._numerics.dosages import discordance
from gptools._util.errors import InputError, examples
from gptools.genotypes import alleles
from gptools.genotypes.calls import ABSENT, as_fractional
from gptools.genotypes.coding import check_coding
from gptools.genotypes.markers import marker_places, plain_chromosomes, unique_match
from gptools.genotypes.matrix import Genotypes

MIX_UP = "likely mix-up"
COMPARED_MARKERS, FEWEST_COMPARED = 3000, 20
USUAL_ERRORS = 0.02  # Two platforms may always disagree at this share of a sample's calls.
MOST_NAMED = 20
FEW_MIRRORED = 0.03  # Where a few samples show more such markers, others go unseen.
FEWEST_WITNESSES = 5  # Samples on both platforms, to judge a marker or a coding by


@dataclass(frozen=True)
class _Piece:
    g: Genotypes
    rows: np.ndarray
    """Where its markers lie in the whole, ascending."""
    columns: np.ndarray


@dataclass(frozen=True)
class _MergedCalls:
    """Where pieces overlap, the first call stands."""

    pieces: Sequence[_Piece]
    shape: tuple[int, int]
    whole: bool

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        out = np.full((len(rows), self.shape[1]), np.int8(ABSENT) if self.whole else np.float32("nan"))
        written = np.zeros(len(rows), bool)
        for piece in self.pieces:
            own = np.searchsorted(piece.rows, rows).clip(max=len(piece.rows) - 1)
            if not (held := piece.rows[own] == rows).any():
                continue
            calls = piece.g.calls(own[held])
            calls, start = calls if self.whole else as_fractional(calls), piece.columns[0]
            in_order = np.array_equal(piece.columns, np.arange(start, start + len(piece.columns)))
            cells = (held, slice(start, start + len(piece.columns))) if in_order else np.ix_(held, piece.columns)
            out[cells] = np.where(out[cells] >= 0, out[cells], calls) if written[held].any() else calls
            written |= held
        return out


def _joined(pieces: Sequence[_Piece], samples: pd.Index, markers: pd.DataFrame) -> Genotypes:
    pieces = [piece for piece in pieces if all(piece.g.shape)]
    calls = _MergedCalls(pieces, (len(markers), len(samples)), all(piece.g.has_whole_calls for piece in pieces))
    return Genotypes(calls, samples, markers, pieces[0].g.ploidy)


def platforms(files: Mapping[str, Genotypes]) -> dict[str, Genotypes]:
    """Put end to end the files that hold the same samples and other parts of the genome, such as chromosomes.

    Parameters
    ----------
    files
        By name.

    Returns
    -------
    dict
        Each platform under the name of its first file.
    """
    files = {name: g for name, g in files.items() if len(g.markers)} or dict([next(iter(files.items()))])
    spans = {name: _spans(g.markers) for name, g in files.items()} if len(files) > 1 else {}

    def continues(name: str, other: str) -> bool:
        if not spans[name] or not spans[other]:
            return not _share_markers(files[name], files[other])
        pairs = ((span, spans[other][chrom]) for chrom, span in spans[name].items() if chrom in spans[other])
        return all(one[1] < two[0] or two[1] < one[0] for one, two in pairs)

    groups: list[list[str]] = []
    for name, g in files.items():
        alike = (group for group in groups if files[group[0]].samples.symmetric_difference(g.samples).empty)
        if group := next((group for group in alike if all(continues(name, other) for other in group)), None):
            group.append(name)
        else:
            groups.append([name])
    return {group[0]: stacked([files[name] for name in group]) for group in groups}


def _spans(markers: pd.DataFrame) -> dict[str, tuple[int, int]]:
    """The first and last position on each chromosome."""
    ends = markers[markers["pos"].fillna(0) > 0].groupby("chrom")["pos"].agg(["min", "max"])
    return dict(zip(plain_chromosomes(ends.index.to_series()), ends.itertuples(index=False), strict=True))


def _share_markers(one: Genotypes, other: Genotypes) -> bool:
    """Whether markers of one name are the same, by their calls. Files by chromosome may each number theirs from 1."""
    rows = unique_match(other.markers.index, one.markers.index)
    some = np.flatnonzero(rows >= 0)[:: 1 + len(rows) // COMPARED_MARKERS]
    if not len(some):
        return False
    sides = one.take(markers=some), other.select(samples=one.samples).take(markers=rows[some])
    ours, theirs = (g.filled().dosages(centre=g.means) for g in sides)
    return bool(np.square(np.vecdot(ours, theirs)).sum() >= 0.3 * np.vecdot(ours, ours) @ np.vecdot(theirs, theirs))


def stacked(parts: Sequence[Genotypes]) -> Genotypes:
    if len(parts) == 1:
        return parts[0]
    samples, starts = parts[0].samples, accumulate((len(part.markers) for part in parts), initial=0)
    pieces = [
        _Piece(part.select(samples=samples), start + np.arange(len(part.markers)), np.arange(len(samples)))
        for part, start in zip(parts, starts, strict=False)
    ]
    return _joined(pieces, samples, pd.concat(part.markers for part in parts))


def merge(sources: Mapping[str, Genotypes], notes: Counter[str]) -> Genotypes:
    """Merge platforms that differ in samples and markers. What a platform did not call is missing.

    The densest platform gives shared markers their names and counted alleles. Where a sample has two calls,
    its call stands.

    Parameters
    ----------
    sources
        By name, genotypes of one ploidy, each with distinct names for its markers.
    notes
        Whatever is joined, recoded or left out is counted here.

    Returns
    -------
    Genotypes
        The samples in the order given; the densest platform's markers, and then the others.
    """
    samples = pd.Index(pd.concat(g.samples.to_series() for g in sources.values()).unique(), dtype="str")
    first, *waiting = sorted(sources, key=lambda name: -len(sources[name].markers))
    merged, names = sources[first], [first]
    if not waiting:
        return merged
    pieces = [_Piece(merged, np.arange(len(merged.markers)), samples.get_indexer(merged.samples))]
    while waiting:
        name, rows = _next_linked({name: sources[name] for name in waiting}, merged, names)
        g, shared = sources[name], np.flatnonzero(rows >= 0)
        addition = _Addition(name, " and ".join(names) if len(names) < 3 else "the other files", notes)
        extra = g.take(markers=~np.isin(np.arange(len(g.markers)), rows))
        notes[f"markers of {name} that are also in {addition.others}"] += len(shared)
        notes[f"markers of {name} that are not in {addition.others}"] += len(extra.markers)
        notes[f"samples of {name} that are not in {addition.others}"] += int((~g.samples.isin(merged.samples)).sum())
        blank = alleles.failed_assays(merged, shared)  # There the calls of `g` stand as they are, with its alleles.
        failed, shared = shared[blank], shared[~blank]
        harmonised = alleles.recoded(g, merged.markers.iloc[shared], rows[shared])
        own, usable = addition.checked(harmonised, merged.take(markers=shared))
        columns, n_markers = samples.get_indexer(own), len(merged.markers)
        pieces += [
            _Piece(harmonised.genotypes.select(samples=own).take(markers=usable), shared[usable], columns),
            _Piece(g.select(samples=own).take(markers=rows[failed]), failed, columns),
            _Piece(extra.select(samples=own), n_markers + np.arange(len(extra.markers)), columns),
        ]
        added = addition.placed(extra.markers, g.markers.iloc[rows[shared]], merged.markers, shared)
        while (taken := added.index.isin(merged.markers.index) | added.index.duplicated()).any():
            added = added.set_axis(added.index.where(~taken, added.index + "#2"))  # Another marker has its number.
        markers = pd.concat([alleles.completed(merged.markers, harmonised.audit), added])
        markers.loc[markers.index[failed], ["ref", "alt"]] = g.markers[["ref", "alt"]].iloc[rows[failed]].to_numpy()
        names.append(waiting.pop(waiting.index(name)))
        whole = _joined(pieces, samples, markers)
        merged = whole.take(samples=samples.isin(merged.samples.append(own))) if waiting else whole
    folded = samples[samples.str.casefold().str.replace(r"\W|_", "", regex=True).duplicated(keep=False)]
    if not any(folded.isin(g.samples).all() for g in sources.values()):
        notes[f"samples whose IDs nearly match across the files, and were not joined ({examples(folded, most=4)})"] = (
            len(folded)
        )
    return replace(merged, file_of={sample: name for name in names[::-1] for sample in sources[name].samples})


def _next_linked(waiting: Mapping[str, Genotypes], merged: Genotypes, names: list[str]) -> tuple[str, np.ndarray]:
    """The first platform that shares markers or samples with those merged, and its row for each of their markers."""
    for name, g in waiting.items():
        rows = alleles.match_markers(g.markers, merged.markers)
        if (rows >= 0).any() or g.samples.isin(merged.samples).any():
            return name, rows
    raise InputError(
        f"{name} shares no marker and no sample with {' and '.join(names)}, so they cannot be merged. It has the "
        f"markers {examples(g.markers.index)}, against {examples(merged.markers.index)}. Markers are matched by name "
        "or by position: give them the same names, or a map that places them all."
    )


@dataclass(frozen=True)
class _Addition:
    """One platform, as it is compared with the denser ones."""

    name: str
    others: str
    notes: Counter[str]

    def checked(self, harmonised: alleles.Harmonised, known: Genotypes) -> tuple[pd.Index, np.ndarray]:
        """The samples whose calls are used, and a mask of the shared markers that are. `known` has those markers."""
        g, action = harmonised.genotypes, harmonised.audit["action"]
        alleles.refuse_other_alleles(harmonised.audit, self.name, self.others)
        for kind, markers in action.index.groupby(action).items():
            if kind in alleles.IMPUTED:
                what = f"left out: {kind.removeprefix('filled: ')} ({examples(markers)})"
                self.notes[f"shared markers whose calls in {self.name} are {what}"] += len(markers)
            elif kind != alleles.SAME:
                self.notes[f"shared markers of {self.name}: {kind}"] += len(markers)
        usable, both = ~action.isin(alleles.IMPUTED).to_numpy(), g.samples[g.samples.isin(known.samples)]
        some = np.flatnonzero(usable)[:: 1 + usable.sum() // COMPARED_MARKERS]
        table = _concordance(g.select(samples=both).take(markers=some), known.take(markers=some))
        joined = table[table["same_line"]]
        if usable.any() and not len(joined) >= max(FEWEST_WITNESSES, len(table) / 2):
            self._check_coding(harmonised, known)
        mixed_up = table[~table["same_line"]]
        if len(mixed_up) >= FEWEST_WITNESSES and joined.empty and mixed_up["match"].isna().all():
            raise InputError(
                f"{self.name} and {self.others} share {len(both):,} sample IDs ({examples(both)}), but none has the "
                f"same genotype in both: they agree at {table['concordance'].mean():.0%} of calls. If the IDs stand "
                "for other lines in each file, rename them. If not, one of the files counts other alleles than it says."
            )
        self._note_samples(joined, mixed_up, len(both) - len(table))
        if len(joined) >= FEWEST_WITNESSES:
            faulty = _discordant_markers(g.select(samples=joined.index), known.select(samples=joined.index))
            if (faulty & (action == alleles.UNCHECKED)).sum() > max(2, FEW_MIRRORED * usable.sum()):
                raise self._other_coding(
                    f"They do not both name their alleles, and their shared samples disagree at {faulty.sum():,} of "
                    f"{usable.sum():,} markers, as when each file counts its own minor alleles"
                )
            what = f"most samples on both platforms disagree ({examples(action.index[faulty])})"
            self.notes[f"shared markers whose calls in {self.name} are left out: {what}"] += int(faulty.sum())
            usable &= ~faulty
        return g.samples.drop(mixed_up.index), usable

    def _check_coding(self, harmonised: alleles.Harmonised, known: Genotypes) -> None:
        try:
            check_coding(harmonised, known.means)
        except InputError:
            unnamed = (harmonised.audit["action"] == alleles.UNCHECKED).any()
            cause = (
                "They do not both name their alleles, and neither frequencies nor shared samples confirm it"
                if unnamed
                else "Their allele frequencies mirror each other, so one counts the other allele than it says"
            )
            raise self._other_coding(cause) from None

    def _other_coding(self, cause: str) -> InputError:
        return InputError(
            f"{self.name} and {self.others} cannot be merged, since they may not count the same alleles. {cause}. "
            "Give each matrix, or a map, a column `alt` for the counted allele and `ref` for the other."
        )

    def _note_samples(self, joined: pd.DataFrame, mixed_up: pd.DataFrame, n_unchecked: int) -> None:
        files = f"{self.name} and {self.others}"
        if len(joined):
            concordance = joined["concordance"]
            self.notes[
                f"samples in both {files}, joined with a concordance of {concordance.mean():.1%} (lowest: "
                f'"{concordance.idxmin()}", {concordance.min():.1%}); where calls differ, those of {self.others} stand'
            ] += len(joined)
        self.notes[f"samples in both {files}, joined by ID with too few shared calls to compare"] += n_unchecked
        for sample, concordance, _, match, best in mixed_up[:MOST_NAMED].itertuples():
            found = "no sample" if pd.isna(match) else f'"{match}" ({best:.1%})'
            self.notes[
                f'{MIX_UP}: "{sample}" has a concordance of only {concordance:.1%} between {files}. Its calls in '
                f"{self.name} match {found} of {self.others}, and are left out"
            ] += 1
        further = mixed_up.index[MOST_NAMED:]
        self.notes[f"{MIX_UP} of further samples in {self.name}: {examples(further, most=500)}"] += len(further)

    def placed(self, extra: pd.DataFrame, own: pd.DataFrame, known: pd.DataFrame, shared: np.ndarray) -> pd.DataFrame:
        """Its `extra` markers on the others' chromosomes. `own` is how it describes the `shared` rows of `known`."""
        here, there = marker_places(own, known.iloc[shared])
        comparable = here.notna() & there.notna()
        if (here != there)[comparable].sum() > comparable.sum() / 2:
            self.notes[f"markers of {self.name} left without a position, since its map is another"] += len(extra)
            return extra.drop(columns="cm", errors="ignore").assign(
                **{c: extra[c].mask(extra[c].notna()) for c in ("chrom", "pos")}
            )
        chromosomes = known["chrom"].dropna().drop_duplicates()
        names = dict(zip(plain_chromosomes(chromosomes), chromosomes, strict=True))
        return extra.assign(chrom=plain_chromosomes(extra["chrom"]).map(names).astype("str").fillna(extra["chrom"]))


def _concordance(g: Genotypes, known: Genotypes) -> pd.DataFrame:
    """Compare each sample of `g` with its namesake in `known`, if they share enough calls.

    By sample: the `concordance`, whether they are the `same_line`, and any other `match` with its `best` concordance.
    """
    ours, namesakes = (np.rint(one.dosages()) for one in (g, known.select(samples=g.samples)))
    called = (~np.isnan(ours + namesakes)).sum(axis=0)
    enough = called >= FEWEST_COMPARED
    unlike = (np.abs(ours - namesakes) > 0).sum(axis=0)[enough] / called[enough]
    columns = {"concordance": 1 - unlike, "same_line": True, "match": None, "best": np.nan}
    table, doubtful = pd.DataFrame(columns, g.samples[enough]), unlike > USUAL_ERRORS
    if not doubtful.any():
        return table
    to_all, shared = discordance(ours[:, enough][:, doubtful], np.rint(known.dosages()), g.ploidy)
    to_all[shared < np.maximum(FEWEST_COMPARED, called[enough][doubtful, None] / 4)] = np.nan
    # Full sibs differ about half as much as unrelated lines. Where most samples show that the platforms disagree
    # often, as for the dosages of polyploids, the limit rises towards that.
    typical, usual = np.nanmedian(to_all) if len(known) > 2 else 0.4, np.median(unlike)
    expected = max(USUAL_ERRORS, min(2 * usual, typical / 2) * (usual < typical / 2))
    limit = max(expected, typical / 5)
    own, rows = unlike[doubtful], table.index[doubtful]
    nearest, least = known.samples[np.nanargmin(to_all, axis=1)], np.nanmin(to_all, axis=1)
    matched = (least <= expected + USUAL_ERRORS) & (nearest != rows)
    table.loc[rows, "same_line"] = (own <= limit) & ~(matched & (own > 4 * least + USUAL_ERRORS))
    table.loc[rows, "match"], table.loc[rows, "best"] = nearest.where(matched), 1 - least
    return table


def _discordant_markers(g: Genotypes, known: Genotypes) -> np.ndarray:
    """Those at which the same samples mostly disagree. A heterozygote reads the same if a marker is mirrored."""

    def judge(block: slice) -> np.ndarray:
        ours, theirs = g.dosages(block), known.dosages(block)
        gaps = np.abs(ours - theirs)
        telling = (~np.isnan(gaps) & ((2 * ours != g.ploidy) | (2 * theirs != g.ploidy))).sum(axis=1)
        return (telling >= FEWEST_WITNESSES - 1) & ((gaps >= g.ploidy / 2).sum(axis=1) > 0.6 * telling)

    return np.concatenate(list(g.map_blocks(judge)))
