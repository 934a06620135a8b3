"""Find the listed parents that the genotypes contradict, and the likelier ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from gptools._util.parallel import serial_blas
from gptools.genotypes import Genotypes
from gptools.genotypes.imputed import observed
from gptools.pedigree.additive import Ancestry, column_blocks
from gptools.pedigree.combined import ancestry_of, relative_heterozygosity
from gptools.pedigree.table import PARENTS, completed

MOST_MARKERS = 5000
SELFED_BELOW = 0.6  # A line with less of the usual heterozygosity may have been selfed since its listed cross.
CONFLICT_SHARE = 0.15  # Of the way from the conflicts of true parents (call errors) to those of a random sample
FEWEST_FOR_ERRORS = 8
KINSHIP_SHARE = 0.3  # Of the expected relationship
KINSHIP_DEVIATIONS = 3.5
FEWEST_SIBS = 4
COLUMNS = ["sample", "role", "parent", "evidence", "observed", "expected", "likelier"]


@dataclass(frozen=True)
class ParentCheck:
    contradicted: pd.DataFrame
    """A row for each listed parent that does not fit: sample, role, parent, evidence, the observed figure, the one
    expected of a true parent, and up to three `likelier` parents."""
    n_checked: int
    """The listed parents on which the genotypes could give a verdict."""


@serial_blas()
def check_parents(pedigree: pd.DataFrame, g: Genotypes) -> ParentCheck:
    """Check a pedigree against the genotypes, at any ploidy, for outbred and for inbred lines.

    A genotyped parent is judged by the calls that it cannot have passed on: opposing homozygotes and, if the other
    parent has genotypes too, all Mendelian conflicts of the trio. Where those say nothing (an inbred line with one
    genotyped parent, or a parent without genotypes), the markers' relationship G of the line with the parent, or with
    its other offspring, is held against the pedigree's A.

    Parameters
    ----------
    pedigree
        Indexed by sample: parent1 and parent2.
    g
        Genotypes of some of its lines, and perhaps of others, which may be the true parents. Up to 5,000 markers,
        evenly spread, are used.

    Returns
    -------
    ParentCheck
        The contradicted parents, and how many could be checked.
    """
    g = observed(g).take(markers=slice(None, None, 1 + len(g.markers) // (4 * MOST_MARKERS)))
    varying = np.argsort(np.abs(g.means / g.ploidy - 0.5), kind="stable")[:MOST_MARKERS]
    g = g.take(markers=np.sort(varying))
    heterozygosity = relative_heterozygosity(g)
    ancestry = ancestry_of(completed(pedigree, g.samples), g, heterozygosity)
    lines = _Lines(g, ancestry, ancestry.positions(g.samples), heterozygosity < SELFED_BELOW)

    kinship = _kinship_tests(lines)
    mendel, limit = _mendelian_tests(lines, kinship)
    tests = pd.concat([mendel, kinship[~kinship.index.isin(mendel.index)]]).sort_index()
    wrong = tests[tests["wrong"]].reset_index()
    line, side = wrong["line"].to_numpy(int), wrong["side"].to_numpy(int)
    trusted = lines.parents.copy()
    trusted[line, side] = -1
    likelier = [
        ", ".join(g.samples[lines.likelier(one, trusted[one, 1 - role], limit)])
        for one, role in zip(line, side, strict=True)
    ]
    table = wrong.assign(
        sample=g.samples[line],
        role=np.array(PARENTS)[side],
        parent=ancestry.samples[lines.listed[line, side]],
        likelier=pd.array(likelier, "str"),
    )
    return ParentCheck(table[COLUMNS], len(tests))


@dataclass(frozen=True, eq=False)
class _Lines:
    """The genotyped lines, by their position in `g`. -1 stands for a parent without genotypes."""

    g: Genotypes
    ancestry: Ancestry
    places: np.ndarray
    """In `ancestry`."""
    selfed: np.ndarray

    @cached_property
    def listed(self) -> np.ndarray:
        """Each line's parents in `ancestry`."""
        return self.ancestry.parents[self.places]

    @cached_property
    def parents(self) -> np.ndarray:
        return pd.Index(self.places).get_indexer(self.listed.ravel()).reshape(-1, 2)

    @cached_property
    def calls(self) -> np.ndarray:
        """Lines x markers, with ploidy + 1 where a call is missing or in doubt. The last row has no calls."""
        calls = np.full((len(self.g) + 1, len(self.g.markers)), self.g.ploidy + 1, np.uint8)
        for block in self.g.blocks():
            dosages = self.g.dosages(block).T
            np.copyto(calls[:-1, block], np.rint(dosages), "unsafe", np.abs(dosages - np.rint(dosages)) < 0.2)
        return calls

    @cached_property
    def centred(self) -> np.ndarray:
        """Lines x markers, each of length 1: their products are G as a correlation."""
        centred = self.g.filled().dosages(centre=self.g.means).T
        return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-6)

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Markers x dosages: their shares of the calls."""
        counts = np.column_stack([(self.calls == dosage).sum(axis=0) for dosage in range(self.g.ploidy + 1)])
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    @cached_property
    def impossible(self) -> np.ndarray:
        return _impossible(self.g.ploidy)

    def conflicts(self, line: int, candidates: np.ndarray | slice, other: int) -> tuple[np.ndarray, ...]:
        """For each candidate for a parent beside `other`: its conflicts, a random sample's, and the markers seen."""
        missing, calls = self.g.ploidy + 1, self.calls[candidates]
        rules = self.impossible[int(self.selfed[line]), self.calls[line], self.calls[other]]
        rules = (rules & ~rules[:, -1:])[:, :-1]  # What `other` alone rules out is not the candidate's fault.
        by_chance = np.vecdot(rules, self.frequencies)
        telling = np.flatnonzero(by_chance)
        some = calls[:, telling]
        count = np.sum([((some == dosage) & rules[telling, dosage]).sum(axis=1) for dosage in range(missing)], axis=0)
        called = np.count_nonzero(calls != missing, axis=1)
        return count, called * by_chance.mean(), called * np.mean(self.calls[line] != missing)

    def likelier(self, line: int, other: int, limit: float) -> np.ndarray:
        """The close relatives that fit as a parent, best first, but for the line's duplicates and descendants."""
        likeness = self.centred @ self.centred[line]
        possible = ~self.ancestry.descendants(self.places[line])[self.places] & (likeness < 0.98)
        possible[self.parents[line][self.parents[line] >= 0]] = False
        close = np.flatnonzero(possible)[np.argsort(-likeness[possible], kind="stable")[:200]]
        count, by_chance, _ = self.conflicts(line, close, other)
        fits = np.flatnonzero((count <= limit * by_chance) & _can_tell(by_chance, limit))
        return close[fits[np.argsort(count[fits] / by_chance[fits], kind="stable")[:3]]]


def _impossible(ploidy: int) -> np.ndarray:
    """By whether the line was selfed, its dosage and its parents': whether they conflict. ploidy + 1 is no call."""
    dosage, half = np.arange(ploidy + 1), -(-ploidy // 2)
    fewest, most = np.append(np.maximum(dosage - half, 0), 0), np.append(np.minimum(dosage, half), half)
    lowest, highest = fewest[:, None] + fewest, most[:, None] + most
    table = np.zeros((2, *[ploidy + 2] * 3), bool)
    table[0, :-1] = (dosage[:, None, None] < lowest) | (dosage[:, None, None] > highest)
    table[1, 1:-1, 0, 0] = table[1, :ploidy, ploidy, ploidy] = True  # Selfing can fix any allele that a parent has.
    return table


def _can_tell(by_chance: np.ndarray, limit: float) -> np.ndarray:
    """Whether a random sample would have clearly more conflicts than the limit."""
    return (1 - limit) * by_chance > 3 * np.sqrt(by_chance)


def _mendelian_tests(lines: _Lines, kinship: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """By line and side; and the most conflicts of a true parent, as a share of a random sample's."""
    line, side = np.nonzero(lines.parents >= 0)
    parent, other = lines.parents[line, side], lines.parents[line, 1 - side]
    index = pd.MultiIndex.from_arrays([line, side], names=["line", "side"])

    def tested(others: np.ndarray, evidence: str) -> tuple[pd.DataFrame, float]:
        found = [lines.conflicts(one, parent[[at]], others[at]) for at, one in enumerate(line.tolist())]
        count, by_chance, seen = np.reshape(found, (-1, 3)).T
        ratio = count / np.maximum(by_chance, 1e-9)
        usual = ratio[_can_tell(by_chance, CONFLICT_SHARE)]
        errors = min(np.quantile(usual, 0.35), 0.5) if len(usual) >= FEWEST_FOR_ERRORS else 0.1
        limit = errors + CONFLICT_SHARE * (1 - errors)
        wrong = count > limit * by_chance + 2 * np.sqrt(limit * by_chance)
        rates = {"observed": count / np.maximum(seen, 1), "expected": errors * by_chance / np.maximum(seen, 1)}
        table = pd.DataFrame({"wrong": wrong, "evidence": evidence, **rates}, index)
        return table[_can_tell(by_chance, limit)], limit

    pairs, pair_limit = tested(np.full(len(line), -1), "opposing homozygotes")
    trios, trio_limit = tested(other, "Mendelian conflicts with both parents")
    opposite = pd.MultiIndex.from_arrays([line, 1 - side])
    opposed, other_opposed = (pairs["wrong"].reindex(at, fill_value=False).to_numpy() for at in (index, opposite))
    trios = trios[trios.index.isin(index[(other >= 0) & ~opposed & ~other_opposed])]

    # A trio's conflicts name no parent. A replacement that fits does, and else the markers' relationship.
    for one in trios.index[trios["wrong"]].unique("line"):
        replaceable = np.array([len(lines.likelier(one, kept, trio_limit)) > 0 for kept in lines.parents[one, ::-1]])
        sides = kinship.reindex([(one, 0), (one, 1)])
        shortfall = (sides["expected"] - sides["observed"]).fillna(0).to_numpy()
        blamed = (shortfall == shortfall.max()) | sides["wrong"].eq(True).to_numpy()
        blamed = replaceable if replaceable.sum() == 1 else blamed
        trios.loc[trios.index.isin([(one, role) for role in np.flatnonzero(~blamed)]), "wrong"] = False
    return pd.concat([trios, pairs[~pairs.index.isin(trios.index)]]), max(pair_limit, trio_limit)


def _kinship_tests(lines: _Lines) -> pd.DataFrame:
    """By line and side: its mean G with the parent or else with the parent's other offspring, against their A."""
    line, side = np.nonzero(lines.listed >= 0)
    parents, number = np.unique(lines.listed[line, side], return_inverse=True)
    by_sibs = lines.parents[line, side] < 0
    witness = np.where(by_sibs, line, lines.parents[line, side])
    witnesses = sparse.csr_array((np.ones(len(line), bool), (number, witness)), (len(parents), len(lines.g)))
    count = witnesses.sum(axis=1)[number] - by_sibs

    # A is centred and scaled as `centred` is.
    lineage, places = lines.ancestry.lineage(lines.places)

    def times(values: np.ndarray) -> np.ndarray:
        spread = np.zeros((len(lineage.samples), values.shape[1]))
        spread[places] = values
        return lineage.times(spread)[places]

    means = times(np.full((len(places), 1), 1 / len(places)))[:, 0]
    length = np.sqrt(np.maximum(lineage.diagonal[places] - 2 * means + means.mean(), 1e-9))
    observed, expected = np.zeros((2, len(line)))
    for some in column_blocks(len(parents)):
        links = np.flatnonzero((number >= some.start) & (number < some.stop))
        picks, columns = witnesses[some].toarray(), number[links] - some.start
        sums = witnesses[some].astype(np.float32) @ lines.centred
        observed[links] = np.vecdot(lines.centred[line[links]], sums[columns])
        products = times(picks.T / length[:, None] - (picks / length).mean(axis=1))
        expected[links] = (products - products.mean(axis=0))[line[links], columns] / length[line[links]]
    observed, expected = ((values - by_sibs) / np.maximum(count, 1) for values in (observed, expected))

    usable = (~by_sibs | (count >= FEWEST_SIBS)) & (np.mean(lines.calls <= lines.g.ploidy, axis=1)[line] > 0.2)
    table = pd.DataFrame(
        {
            "evidence": np.where(by_sibs, "G against A, with the parent's other offspring", "G against A"),
            "observed": observed,
            "expected": expected,
        },
        pd.MultiIndex.from_arrays([line, side], names=["line", "side"]),
    )[usable]
    shortfall = table["expected"] - table["observed"]
    spread = table["evidence"].map(shortfall.groupby(table["evidence"]).agg(_spread)).astype(float)
    wrong = (table["observed"] < KINSHIP_SHARE * table["expected"]) & (shortfall > KINSHIP_DEVIATIONS * spread)
    return table.assign(wrong=wrong)[table["expected"] > KINSHIP_DEVIATIONS * spread]


def _spread(values: pd.Series) -> float:
    """A standard deviation that wrong parents do not inflate, and that few values cannot make tiny."""
    return max(1.48 * (values - values.median()).abs().median(), 0.03 if len(values) >= 30 else 0.1)
