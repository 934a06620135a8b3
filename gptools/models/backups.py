"""Markers that stand in for those of a panel whose assays fail."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gptools.genotypes import Genotypes, marker_table


@dataclass(frozen=True)
class Backups:
    markers: pd.DataFrame
    """The backups, each once."""
    of: np.ndarray
    """For each of the model's markers, its backup's row there, or -1."""
    intercept: np.ndarray
    slope: np.ndarray
    """The regression of each of the model's markers on its backup, in the training lines."""
    r2: np.ndarray

    @classmethod
    def fitted(cls, g: Genotypes, positions: np.ndarray, names: pd.Series) -> Backups:
        """The markers of `g` at `positions` have the backups of these `names`, which may be missing."""
        of, distinct = pd.factorize(names)
        g, linked = g.filled(), of >= 0
        backups, panel = g.select(markers=distinct), g.take(markers=positions)
        own, other = panel.dosages(linked, centre=panel.means), backups.dosages(of[linked], centre=backups.means)
        intercept, slope, r2 = np.zeros((3, len(of)))
        slope[linked] = np.vecdot(own, other) / np.vecdot(other, other)
        intercept[linked] = panel.means[linked] - slope[linked] * backups.means[of[linked]]
        r2[linked] = np.minimum(slope[linked] * np.vecdot(own, other) / np.vecdot(own, own), 1)
        return cls(backups.markers, of, intercept, slope, r2)

    def expected(self, backups: Genotypes) -> np.ndarray:
        """The model's markers x samples, from the calls of the `backups`; NaN where those tell nothing."""
        dosages = np.vstack([backups.dosages(), np.full(len(backups), np.nan, np.float32)])
        return self.intercept[:, None] + self.slope[:, None] * dosages[self.of]

    def as_saved(self) -> dict[str, object]:
        table = self.markers[["chrom", "pos", "ref", "alt"]].reset_index().astype(object)
        return vars(self) | {"markers": table.where(table.notna(), None).to_dict("list")}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Backups:
        columns = dict(saved["markers"])
        return cls(**{**saved, "markers": marker_table(columns.pop("marker"), **columns)})
