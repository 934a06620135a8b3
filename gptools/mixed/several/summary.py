"""Heritabilities and correlations with their standard errors, by the delta method."""

import numpy as np
import pandas as pd

from gptools._util.errors import examples
from gptools.mixed.several.fit import ColumnsFit

AT_BOUNDARY = 0.005  # From a heritability of 0 or 1, or a correlation of -1 or 1


def heritabilities(fit: ColumnsFit) -> pd.DataFrame:
    """By column: `records`, `heritability`, `se` and `at_boundary`. NaN where a column was not fitted."""
    table = fit.table
    genetic, residual = np.diagonal(fit.genetic), np.diagonal(fit.residual)
    total = np.where(np.isin(np.arange(len(fit.genetic)), table.used), genetic + residual, np.nan)
    errors = np.diagonal(fit.error_root, axis1=2, axis2=3)
    share = genetic / total
    se = np.linalg.norm(errors[:, 0] * residual - errors[:, 1] * genetic, axis=0) / total**2
    at_floor = (residual <= table.floor * (1 + 1e-9)) & (total > 0)
    at_boundary = (np.minimum(share, 1 - share) < AT_BOUNDARY) | at_floor
    return pd.DataFrame({"records": table.records, "heritability": share, "se": se, "at_boundary": at_boundary})


def correlations(fit: ColumnsFit) -> pd.DataFrame:
    """One row for each pair of columns, which are given by position.

    A correlation is NaN where either variance is zero, and the residual one also where no line has both records.
    """
    first, second = np.triu_indices(len(fit.genetic), 1)
    recorded = (fit.table.weight > 0).astype(float)
    lines = (recorded.T @ recorded)[first, second].astype(int)
    table = pd.DataFrame({"first": first, "second": second, "lines": lines})
    share = heritabilities(fit)["heritability"].to_numpy()
    # Columns that copy one another leave no residual, from which the average information would be taken.
    total = fit.genetic + fit.residual
    copies = np.square(total[first, second]) > (1 - AT_BOUNDARY) * total[first, first] * total[second, second]
    parts = {"genetic": (fit.genetic, share, True), "residual": (fit.residual, 1 - share, lines > 0)}
    for number, (name, (covariance, part, shown)) in enumerate(parts.items()):
        sd = np.sqrt(np.where(part >= AT_BOUNDARY / 10, np.diagonal(covariance), np.nan))
        scaled, errors = covariance / np.outer(sd, sd), fit.error_root[:, number] / np.outer(sd, sd)
        r = np.where(shown, scaled[first, second], np.nan).clip(-1, 1)
        moves = errors[:, first, second] - r * (errors[:, first, first] + errors[:, second, second]) / 2
        table[name], table[f"{name}_se"] = r, np.where(np.isnan(r), np.nan, ~copies * np.linalg.norm(moves, axis=0))
    return table.assign(at_boundary=(table[["genetic", "residual"]].abs() > 1 - AT_BOUNDARY).any(axis=1))


def notes(fit: ColumnsFit, columns: list[str]) -> list[str]:
    """What a reader of the estimates should know."""
    found = []
    if left_out := [name for number, name in enumerate(columns) if number not in fit.table.used]:
        found.append(f"Predicted by the mean alone, for want of variance or of records: {examples(left_out)}.")
    if fit.structures.loc[~fit.structures["converged"].astype(bool), "weight"].sum() > 0.5:
        found.append("REML stopped short of the maximum: the records say little about some of the covariances.")
    return found
