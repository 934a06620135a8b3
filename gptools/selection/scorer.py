"""What forward selection asks of a model."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Fold:
    """One fold of a selection. Dosage arrays list its training samples first, then its validation samples."""

    y_train: np.ndarray
    weight: np.ndarray
    y_valid: np.ndarray
    seed: np.random.SeedSequence


class Scorer(Protocol):
    """A model of the markers accepted so far, built from a `Fold`. It starts with none."""

    most_candidates: int
    """How many candidates are worth scoring in one call. Those after the first accepted one are wasted."""

    def score(self, candidates: np.ndarray) -> np.ndarray:
        """The validation r with each candidate added in turn; NaN where the prediction is constant.

        `candidates` is candidates x markers in a candidate x samples, float32, with no missing value.
        """

    def accept(self, markers: np.ndarray) -> None:
        """Add markers x samples to the model."""
