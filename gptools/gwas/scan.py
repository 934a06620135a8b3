"""Test each marker beside fixed effects, by generalised least squares. Both GWAS methods are built on this."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, stdtr

from gptools._numerics.factors import Weighting, Whitener
from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map
from gptools.genotypes import Genotypes
from gptools.genotypes.matrix import Positions
from gptools.kinship import top_eigenvectors
from gptools.training import Training

ALIASED = 1e-5  # A marker is not tested when the fixed effects leave less than this share of its variance.


@dataclass(frozen=True)
class Scan:
    effect: np.ndarray
    se: np.ndarray
    degrees_of_freedom: int

    @property
    def strength(self) -> np.ndarray:
        """|t|, which ranks the markers as their p does; 0 for one that could not be tested."""
        return np.nan_to_num(np.abs(self.effect) / self.se)

    def neg_log10_p(self, markers: Positions = slice(None)) -> np.ndarray:
        t = self.strength[markers]
        pieces = np.array_split(t, 1 + len(t) // 20_000)
        return np.concatenate(list(parallel_map(lambda piece: neg_log10_p(piece, self.degrees_of_freedom), pieces)))


def structure_design(training: Training, n_pcs: int) -> np.ndarray:
    """The intercept, the covariates and the kinship's top eigenvectors, as orthonormal columns."""
    components = top_eigenvectors(training.kinship, n_pcs)[1] if n_pcs else np.empty((len(training.y), 0))
    design = np.column_stack([training.fixed, components])
    if len(design) < design.shape[1] + 2:
        raise InputError(f"{len(design)} samples are too few for a GWAS with {n_pcs} PCs and these covariates.")
    basis, triangle = np.linalg.qr(design)
    return basis[:, np.abs(np.diagonal(triangle)) > 1e-8]


def scan(
    g: Genotypes, y: np.ndarray, fixed: np.ndarray, whiten: Whitener | Weighting, *, n_followed: int = 0
) -> tuple[Scan, Scan]:
    """Test every marker. `whiten` makes the errors independent.

    The second result is for the last `n_followed` fixed effects: each one's best test beside any marker.
    """
    basis, triangle = np.linalg.qr(whiten.apply(fixed.T).T)
    target = whiten.apply(y[None])[0]
    residual = target - basis @ (basis.T @ target)
    degrees_of_freedom, total = len(y) - fixed.shape[1] - 1, residual @ residual
    probes = whiten.apply_transposed(np.vstack([basis.T, residual])).T.astype(np.float32)
    followed = np.linalg.inv(triangle)[fixed.shape[1] - n_followed :]
    followed_effect, followed_variance = followed @ (basis.T @ target), np.square(followed).sum(axis=1)
    centre = g.means

    def test(block: slice) -> tuple[np.ndarray, np.ndarray]:
        centred = g.dosages(block, centre=centre)
        products, whole = (centred @ probes).astype(np.float64), whiten.squared_lengths(centred)
        along, with_y = products[:, :-1], products[:, -1]
        left = whole - np.einsum("mp,mp->m", along, along)
        left[left <= ALIASED * whole] = np.nan
        effect = with_y / left
        variance = np.maximum(total - effect * with_y, 1e-12 * total) / degrees_of_freedom
        se = np.sqrt(variance / left)

        overlap = along @ followed.T
        effects = followed_effect - overlap * effect[:, None]
        errors = np.sqrt(variance[:, None] * (followed_variance + overlap**2 / left[:, None]))
        best = np.nan_to_num(np.abs(effects) / errors).argmax(axis=0), np.arange(n_followed)
        return np.array([effect, se]), np.array([effects[best], errors[best]])

    markers, bests = zip(*g.map_blocks(test), strict=True)
    by_block = np.array(bests)
    block = np.nan_to_num(np.abs(by_block[:, 0]) / by_block[:, 1]).argmax(axis=0)
    (effect, se), (own_effect, own_se) = np.hstack(markers), by_block[block, :, np.arange(n_followed)].T
    return Scan(effect, se, degrees_of_freedom), Scan(own_effect, own_se, degrees_of_freedom)


def neg_log10_p(t: np.ndarray, degrees_of_freedom: int) -> np.ndarray:
    """Two-sided, also where p itself underflows; 0 for a marker that could not be tested.

    >>> neg_log10_p(np.array([np.nan, 1.962, 1000.0]), 1000).round(1).tolist()
    [0.0, 1.3, 1501.8]
    """
    t = np.abs(np.nan_to_num(t))
    p = 2 * stdtr(degrees_of_freedom, -t)
    tiny = p < 1e-300
    log_p = np.log(np.where(tiny, 1, p))
    share, half = degrees_of_freedom / (degrees_of_freedom + t[tiny] ** 2), degrees_of_freedom / 2
    log_p[tiny] = half * np.log(share) - np.log1p(-share) / 2 - np.log(half) - betaln(half, 0.5)
    return np.abs(log_p) / np.log(10)
