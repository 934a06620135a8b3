"""How predictions did, once the lines have records of their own."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from gptools import metrics
from gptools._numerics.dosages import discordance
from gptools._util.errors import InputError, examples
from gptools._util.numbers import number
from gptools.genotypes import Genotypes
from gptools.kinship.products import tiles
from gptools.training import encode_covariates

FEWEST_LINES = 5
COMPARED_MARKERS, FEWEST_COMPARED = 2048, 50


@dataclass(frozen=True)
class Realised:
    lines: pd.DataFrame
    """Each line with a prediction and a record: sample, observed, prediction, any low and high, and `in_training`."""
    metrics: pd.DataFrame
    """Indexed by metric, over the lines that are not in training: value, the ends of its 95% interval, and n."""
    near_duplicates: tuple[str, ...] = ()
    """The lines that count as in training because of their genotypes alone."""

    def describe(self) -> str:
        def shown(name: str, style: str = "{:.2f}") -> str:
            value, low, high = (style.format(end) for end in self.metrics.loc[name, ["value", "low", "high"]])
            return value if pd.isna(self.metrics.loc[name, "low"]) else f"{value} ({low} to {high})"

        start = f"In {self.metrics['n'].iloc[0]:,} new lines with records"
        if "r" in self.metrics.index:
            shift = self.metrics.loc["shift", "value"]
            text = (
                f"{start}, r = {shown('r')} and the slope of the records on the predictions is {shown('slope')}. "
                f"The records' mean is {number(abs(shift))} {'below' if shift < 0 else 'above'} the predictions'."
            )
        else:
            text = (
                f"{start}, {shown('accuracy', '{:.0%}')} were correctly classified, against "
                f"{shown('majority_class', '{:.0%}')} in their largest class. The balanced accuracy is "
                f"{shown('balanced_accuracy', '{:.0%}')}."
            )
        if "coverage" in self.metrics.index:
            text += (
                f" Moved by that, the 90% intervals cover {shown('coverage', '{:.0%}')} of them; as they were given, "
                f"{shown('coverage_unshifted', '{:.0%}')}."
            )
        if known := self.lines["in_training"].sum() - len(self.near_duplicates):
            text += f" {known:,} more lines are left out, since the model was trained on them."
        if alike := self.near_duplicates:
            text += f" {len(alike):,} lines are left out as near-duplicates of training lines ({examples(alike)})."
        return text


def realised(
    predictions: pd.DataFrame,
    observed: pd.Series,
    in_training: Iterable[str] = (),
    covariates: pd.DataFrame | None = None,
) -> Realised:
    """Score predictions against later records.

    Parameters
    ----------
    predictions
        From `gptools.predict`.
    observed
        By sample, one value or class.
    in_training
        The samples that the model has learned from. They are listed, and not scored.
    covariates
        By sample. Their effects are fitted beside the prediction, and taken out of the records.

    Returns
    -------
    Realised
        Numbers get r, slope, shift (the season's mean less the predictions') and coverage; classes get accuracy.
    """
    lines = predictions.set_index("sample").filter(regex="^(prediction|low|high|probability_.*)$")
    lines.insert(0, "observed", observed.set_axis(observed.index.astype("str")))
    lines = lines.dropna(subset=["observed", "prediction"])
    numeric = pd.api.types.is_numeric_dtype(lines["prediction"])
    design = covariates.reindex(lines.index).dropna() if numeric and covariates is not None else lines[[]]
    lines = lines.loc[design.index].assign(in_training=design.index.isin(list(in_training)))
    is_new = ~lines["in_training"].to_numpy()
    if is_new.sum() < FEWEST_LINES:
        raise InputError(
            f"{is_new.sum()} of the predicted lines have a record and are new to the model, and {FEWEST_LINES} "
            f"are needed. It was trained on {(~is_new).sum():,} more, or on their near-duplicates. The records name "
            f"{examples(observed.dropna().index)}; the genotypes name {examples(predictions['sample'])}."
        )
    if numeric and lines["observed"][is_new].nunique() == 1:
        raise InputError("The new lines' records are all the same, so they cannot show how the predictions did.")
    if design.shape[1]:
        columns = np.column_stack([encode_covariates(design), lines["prediction"]])
        columns -= columns[is_new].mean(axis=0)
        effects = np.linalg.lstsq(columns[is_new], lines["observed"][is_new])[0]
        lines["observed"] -= columns[:, :-1] @ effects[:-1]
    new = lines[is_new]
    rows = new[["observed", "prediction"]].rename(columns={"prediction": "predicted"}).reset_index()
    rows = rows.assign(**dict.fromkeys([*metrics.KEYS, "fold", "group"], "new"), unit=rows["sample"])
    scores = metrics.score(rows).set_index("metric")[["value", "low", "high"]]
    if numeric:
        table = pd.concat([scores.loc[["r"]], _calibration(new)])
    else:
        table = scores.reindex([*scores.index, "majority_class"])
        table.loc["majority_class", "value"] = new["observed"].value_counts(normalize=True).max()
    return Realised(lines.reset_index(), table.rename_axis("metric").assign(n=len(new)))


def _calibration(new: pd.DataFrame) -> pd.DataFrame:
    """A season moves every line alike, which no marker could foresee; so coverage is also given after that shift."""
    errors, rows = new["observed"] - new["prediction"], {"slope": [np.nan] * 3}
    if new["prediction"].nunique() > 1:
        line = stats.linregress(new["prediction"], new["observed"])
        margin = stats.t.ppf(0.975, len(new) - 2) * line.stderr
        rows["slope"] = [line.slope, line.slope - margin, line.slope + margin]
    rows["shift"] = [errors.mean(), *stats.ttest_1samp(errors, 0).confidence_interval()]
    for name, shift in ("coverage", errors.mean()), ("coverage_unshifted", 0):
        if "low" in new:
            inside = (new["observed"] - shift).between(new["low"], new["high"])
            rows[name] = [inside.mean(), *stats.binomtest(int(inside.sum()), len(new)).proportion_ci()]
    return pd.DataFrame.from_dict(rows, orient="index", columns=["value", "low", "high"])


def name_digests(names: Iterable[str]) -> list[str]:
    """By these a model knows its training lines again, without holding their names."""
    return [hashlib.sha256(name.encode()).hexdigest()[:12] for name in names]


def has_near_duplicate(g: Genotypes, reference: Genotypes) -> np.ndarray:
    """For each sample, whether the reference holds its genotype, by the rule of `split.near_identical`.

    Both hold the same markers, as they were called.
    """
    some = slice(None, None, 1 + len(g.markers) // COMPARED_MARKERS)
    theirs, found = np.rint(reference.dosages(some)), []
    few = theirs[:, :: 1 + len(reference) // 200]
    limit = min(0.01, 0.1 * np.median(discordance(few, few, g.ploidy)[0]))
    for rows in tiles(len(g)):
        differing, shared = discordance(np.rint(g[rows].dosages(some)), theirs, g.ploidy)
        found.append(((differing <= limit) & (shared >= FEWEST_COMPARED)).any(axis=1))
    return np.concatenate(found)
