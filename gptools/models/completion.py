"""Give new lines a dosage at each of a model's markers, from what the model has stored.

Each line is completed from its own calls. Only a marker that the whole file shows to be faulty is taken from all.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gptools import imputation
from gptools._util.errors import examples
from gptools.genotypes import Genotypes
from gptools.genotypes.alleles import BACKUP, CONTRADICTED, Harmonised, without
from gptools.genotypes.cohorts import calls_by_marker, cohort_labels, low_density_cohorts, roughly_missing
from gptools.genotypes.imputed import is_imputed, observed, recovered_shares, with_imputed
from gptools.models.backups import Backups

NEGLIGIBLE_GAPS = 0.01
MOST_CHECKED = 40_000  # Among more markers one hardly counts, and checking all would take far longer than predicting.


@dataclass(frozen=True)
class Completed(Harmonised):
    """Its `genotypes` hold what was imputed. A call that is still missing gets the model's own value."""

    imputed: np.ndarray | None = None
    """For each line, whether it was imputed from the training lines."""

    @property
    def recovered(self) -> float:
        """The share of the typical imputed line's dosage variance that is known."""
        if self.imputed is None or not self.imputed.any():
            return 0.0
        return float(np.median(recovered_shares(self.genotypes)[self.imputed]))

    def describe(self) -> str:
        text, action = super().describe(), self.audit["action"]
        if (faulty := action == CONTRADICTED).any():
            text += (
                f" The calls of {examples(action.index[faulty], most=10)} contradict those of their neighbours, as if "
                "mirrored or misplaced, and were not used."
            )
        if self.imputed is not None and self.imputed.any():
            text += (
                f" {self.imputed.sum():,} of {len(self.imputed):,} lines were imputed from the training lines; their "
                f"calls and imputed dosages hold about {self.recovered:.0%} of their marker variance."
            )
        return text


def without_contradicted(harmonised: Harmonised, reference: Genotypes) -> Harmonised:
    """Treat as absent the markers whose calls go against their neighbours', as they do not in the reference."""
    g = harmonised.genotypes
    if harmonised.coverage * len(g.markers) > MOST_CHECKED:
        return harmonised
    faulty = imputation.contradicted_markers(g, _donors(reference)[0], cohort_labels(g, low_density_cohorts(g)))
    return without(harmonised, harmonised.audit.index.isin(faulty.index), CONTRADICTED)


def with_backups(harmonised: Harmonised, backups: Backups) -> Completed:
    """`harmonised` has the model's markers and then the backups. A backup serves wherever its marker has no call."""
    g, n = harmonised.genotypes, len(backups.of)
    audit, spare = harmonised.audit[:n].copy(), harmonised.audit[n:]
    called = calls_by_marker(g) > 0
    present = np.append(called[n:], False)
    replaced = ~called[:n] & present[backups.of]
    panel = g[:, :n]
    if present.any():
        described = ["file_marker", "file_ref", "file_alt"]
        audit.loc[replaced, described] = spare[described].to_numpy()[backups.of[replaced]]
        audit.loc[replaced, "action"] = BACKUP
        panel = with_imputed(panel, [(np.arange(n), backups.expected(g[:, n:]))], np.ones(len(g)))
    return Completed(panel, audit, harmonised.n_dropped)


def from_reference(harmonised: Harmonised, reference: Genotypes, *, impute: bool = True) -> Completed:
    """Impute the lines that lack more calls than the training lines did, and note how much of each is unknown.

    The other lines are treated as the model has learned them. Without `impute`, none is imputed, and that is noted.
    """
    g, missing = harmonised.genotypes, roughly_missing(harmonised.genotypes)
    if (sparse := missing > NEGLIGIBLE_GAPS).any():
        usual = np.quantile(roughly_missing(reference), 0.95)
        sparse &= missing > min(4 * usual, usual + 0.1)
    if not sparse.any():
        return Completed(g, harmonised.audit, harmonised.n_dropped)
    recovered = np.where(sparse, 1 - missing, recovered_shares(g))
    if not impute:
        return Completed(with_imputed(g, [], recovered), harmonised.audit, harmonised.n_dropped)
    donors, known = _donors(reference)
    result = imputation.impute_with_accuracy(g[sparse], donors)
    called = result.samples["called"].to_numpy()
    recovered[sparse] = np.maximum(result.samples["recovered"].to_numpy() * known, called * (known < 1))

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for positions in g.pieces(np.arange(len(g.markers))):
            dosages = np.full((len(positions), len(g)), np.nan, np.float32)
            dosages[:, sparse] = result.genotypes.dosages(positions)
            yield positions, dosages

    return Completed(with_imputed(g, blocks(), recovered), harmonised.audit, harmonised.n_dropped, sparse)


def _donors(reference: Genotypes) -> tuple[Genotypes, float]:
    """The genotypes to impute from, and the share of their variance that is known.

    Observed calls serve best. But where most training lines were imputed from lines that the model does not hold,
    only their imputed dosages carry what those taught.
    """
    calls = observed(reference)
    if is_imputed(reference) and np.median(roughly_missing(calls)) > 0.5:
        return replace(reference, fill=None, pool=None), float(recovered_shares(reference).mean())
    return calls, 1.0


def uncalled_sums(g: Genotypes, weights: np.ndarray, backups: Backups | None) -> pd.Series:
    """By sample, the sum of the markers' `weights` where it has no call, less the share that a backup makes up."""
    calls, r2 = observed(g), np.zeros(len(weights)) if backups is None else backups.r2

    def sums(block: slice) -> np.ndarray:
        missing, unreplaced = ~(calls.calls(block) >= 0), ~(g.calls(block) >= 0)
        return (weights * (1 - r2))[block] @ missing + (weights * r2)[block] @ unreplaced

    return pd.Series(sum(g.map_blocks(sums), np.zeros(len(g))), g.samples)
