"""How well a line's genetic values in several columns are known."""

from collections.abc import Callable, Sequence

import numpy as np

from gptools._util.parallel import serial_blas
from gptools.mixed.several.fit import mean_diagonal
from gptools.mixed.several.likelihood import VARIATES_AT_ONCE, Likelihood


@serial_blas()
def error_covariances(
    relationship: np.ndarray, weight: np.ndarray, fixed: Sequence[np.ndarray], genetic: np.ndarray, residual: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """A function that gives lines x columns x columns, from some lines' relationships with these and with themselves.

    The arguments are those of a `ColumnsFit`. The errors allow for the estimated fixed effects.
    """
    used, diagonal = np.flatnonzero(np.diagonal(genetic)), mean_diagonal(relationship)
    if not (t := len(used)):
        return lambda cross, own: np.zeros((len(own), *genetic.shape))
    sd = np.sqrt(np.diagonal(genetic + residual)[used])
    scaled = np.array([genetic, residual])[:, used[:, None], used] / np.outer(sd, sd)
    weight, designs = weight[:, used], [fixed[column] for column in used.tolist()]
    likelihood = Likelihood.of(relationship / diagonal, 0 * weight, weight, designs, 0 * sd)
    solver, state = likelihood.solver, likelihood.at(scaled)

    def explained(rows: np.ndarray) -> np.ndarray:
        cells = scaled[0][:, :, None] * rows[:, None, None, :]
        solved, flat = state.inverse.solve(cells).reshape(len(rows), t, -1), cells.reshape(len(rows), t, -1)
        shared = flat @ state.fixed.reshape(len(state.fixed), -1).T
        return solved @ flat.mT - shared @ shared.mT

    @serial_blas()
    def errors(cross: np.ndarray, own: np.ndarray) -> np.ndarray:
        rows = solver.rotate(solver.coherent(cross / diagonal, own / diagonal))
        pieces = np.array_split(rows, min(len(rows), 1 + rows.size * t * t // VARIATES_AT_ONCE))
        left = own[:, None, None] / diagonal * scaled[0] - np.concatenate([explained(piece) for piece in pieces])
        values, vectors = np.linalg.eigh(left)  # Rounding must not leave a negative variance.
        whole = np.zeros((len(own), *genetic.shape))
        whole[:, used[:, None], used] = (vectors * values.clip(0)[:, None]) @ vectors.mT * np.outer(sd, sd)
        return whole

    return errors
