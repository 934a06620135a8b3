"""Check by their allele frequencies that harmonised genotypes count the same alleles as the training samples."""

import numpy as np

from gptools._util.errors import InputError, examples
from gptools.genotypes.alleles import IMPUTED, Harmonised, lack_alleles
from gptools.genotypes.cohorts import calls_by_marker
from gptools.genotypes.markers import SOME_ALT

CHECKED_MARKERS = 5000  # A sample of this many shows the coding as well as all do.
CLEARLY_COMMONER, MANY_LINES, MANY_MARKERS = 0.2, 20, 30


def check_coding(harmonised: Harmonised, means: np.ndarray) -> None:
    """Refuse genotypes that may count other alleles than the model does.

    An unknown allele is never assumed to be a known one. Where only the model knows its alleles, the frequencies
    must confirm them. Where both sides know theirs, or neither does, the frequencies must not contradict them.

    Parameters
    ----------
    harmonised
        The new genotypes.
    means
        The training samples' mean dosage at each of the model's markers.
    """
    usable = np.flatnonzero(~harmonised.audit["action"].isin(IMPUTED))
    some = np.sort(np.random.default_rng(0).permutation(usable)[:CHECKED_MARKERS])
    audit, g, means = harmonised.audit.iloc[some], harmonised.genotypes.take(markers=some), means[some]
    expected, seen = means / g.ploidy - 0.5, g.means / g.ploidy - 0.5
    used = calls_by_marker(g) > 0
    model_lacks, file_lacks = lack_alleles(audit), lack_alleles(audit, "file_")
    if (unknown := used & model_lacks & ~file_lacks).any():
        raise InputError(
            "The model was trained on dosages without alleles, so it cannot tell which allele to count in these "
            f"calls (at markers such as {examples(audit.index[unknown])}). Train it again with a map "
            "whose column `alt` names the counted allele, and `ref` the other; or give dosages coded as in training. "
            "Use `--trust-coding` only if the allele that this file counts (ALT, A1, or the map's) is the one that "
            "training counted. Letter calls without a map are counted by the alphabet, so it is not for them."
        )
    one_dartag = (audit["alt"].eq(SOME_ALT) != audit["file_alt"].eq(SOME_ALT)).to_numpy()
    if (unknown := used & file_lacks & (~model_lacks | one_dartag)).any() and not _confirmed(
        expected[unknown], seen[unknown]
    ):
        way_out = (
            "Of DArTag's reports ALT is counted, though their doses are of REF: give both files as they were delivered"
            if model_lacks[unknown].any()
            else "Give a map whose column `alt` names the counted allele, and `ref` the other"
        )
        raise InputError(
            "These genotypes do not say which allele they count, and their frequencies do not show that it is the "
            f"model's: they may count the other allele. {way_out}. If they are coded like the training genotypes, "
            "`gptools predict --trust-coding` skips this check."
        )
    arbitrary = model_lacks | audit[["ref", "alt"]].eq("B").any(axis=1).to_numpy()  # B may be either parent.
    unknown, known = used & arbitrary, used & ~arbitrary & ~file_lacks
    if cause := _contradiction(expected[unknown], seen[unknown], len(g)):
        raise InputError(
            "The alleles of these genotypes cannot be compared with the model's, and their frequencies are "
            f"unlike its training samples'. They seem to {cause}. Code them as the training genotypes were coded; "
            "if they are, `gptools predict --trust-coding` skips this check."
        )
    if len(g) >= MANY_LINES // 2 and _mirrored(expected[known], seen[known]):
        raise InputError(
            "The allele frequencies of these genotypes mirror those of the training samples, so one of the two files "
            "counts the other allele than it says. If a map gave the alleles of a numeric matrix, head the counted "
            "allele's column `alt` and the other `ref`. `gptools predict --trust-coding` skips this check."
        )


# The next three functions take allele frequencies less one half: `expected` in training, and `seen` in the new lines.


def _confirmed(expected: np.ndarray, seen: np.ndarray) -> bool:
    """Whether the allele that is clearly the commoner in training is so here too, at 99% of many markers."""
    clear = np.abs(expected) > CLEARLY_COMMONER
    # A file that counts its own minor alleles agrees at every clear marker, and differs at those near one half.
    counts_by_frequency = (seen <= 1e-6).all() or (seen >= -1e-6).all()
    if clear.sum() < MANY_MARKERS or counts_by_frequency:
        return False
    return bool(np.mean(seen[clear] * expected[clear] < 0) <= 0.01)


def _contradiction(expected: np.ndarray, seen: np.ndarray, n_lines: int) -> str | None:
    """A biparental population has no commoner alleles. A few lines may be exotic, so they must show the opposite."""
    clear = np.abs(expected) > CLEARLY_COMMONER
    if clear.sum() < max(MANY_MARKERS, len(clear) / 4):
        return None
    if seen[clear] @ expected[clear] / (expected[clear] @ expected[clear]) < -0.3:
        return "count the other allele"
    comparable = n_lines >= MANY_LINES and min(expected.std(), seen.std()) > 0.1
    if comparable and np.corrcoef(expected, seen)[0, 1] < np.clip(3.5 / np.sqrt(len(seen)), 0.2, 0.4):
        return "count other alleles, or come from another population"
    return None


def _mirrored(expected: np.ndarray, seen: np.ndarray) -> bool:
    """Whether the frequencies are more nearly the reverse of the expected ones than another population's would be."""
    enough = (np.abs(expected) > CLEARLY_COMMONER).sum() >= MANY_MARKERS // 3
    return bool(enough and seen @ expected < -0.7 * np.linalg.norm(seen) * np.linalg.norm(expected))
