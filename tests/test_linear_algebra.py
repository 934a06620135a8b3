"""The kernels behind the kinship and REML, against plain NumPy."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from studies import until

import gptools
from gptools import Genotypes, genotypes, io
from gptools._numerics import factors
from gptools._util import parallel
from gptools._util.parallel import CORES_VARIABLE
from gptools.genotypes.calls import PackedCalls, pack
from gptools.kinship import kinship, kinship_with, pooled, products
from gptools.mixed import reml


def random_genotypes(n, m, missing, ploidy=2, seed=0):
    rng = np.random.default_rng(seed)
    calls = rng.binomial(ploidy, rng.random((m, 1)), (m, n)).astype(np.int8)
    calls[rng.random((m, n)) < missing] = -1
    shell = Genotypes.from_numpy(calls.T, ploidy=ploidy)
    return Genotypes(calls, shell.samples, shell.markers, ploidy)


@given(st.integers(2, 90), st.integers(1, 700), st.sampled_from([0, 0.03, 0.4]), st.sampled_from([1, 2, 4]))
def test_products_are_those_of_centred_dosages(n, m, missing, ploidy):
    g = random_genotypes(n + 7, m, missing, ploidy).filled()
    x = g.to_numpy().astype(float)
    centred = x - x[:n].mean(axis=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "TILE_SAMPLES", 40)
        patch.setattr(genotypes.matrix, "BLOCK_CALLS", 0)
        patch.setattr(genotypes.matrix, "MIN_BLOCK_MARKERS", 70)
        assert_allclose(products.centred_products(g[:n]), centred[:n] @ centred[:n].T, atol=1e-6 * m)
        assert_allclose(products.centred_products(g[:n], g[3:]), centred[3:] @ centred[:n].T, atol=1e-7 * m)


@given(st.integers(1, 40), st.booleans())
def test_sums_over_samples_and_markers(n, fractional):
    g, rng = random_genotypes(n, 30, 0.2), np.random.default_rng(n)
    g = Genotypes.from_numpy(g.to_numpy() * 0.9) if fractional else g
    g = g[rng.integers(n, size=n)].filled(rng.random(30))
    x, weights, effects = g.to_numpy().astype(float), rng.normal(size=(n, 2)), rng.normal(size=(30, 2))
    assert_allclose(g.means, x.mean(axis=0), atol=1e-12)
    assert_allclose(g.marker_sums(weights), (x - x.mean(axis=0)).T @ weights, atol=1e-12)
    assert_allclose(g.sample_sums(effects), x @ effects, atol=1e-12)


@given(st.integers(1, 70))
def test_packed_calls_come_back(n):
    calls = random_genotypes(n, 5, 0.2).calls()
    assert_array_equal(PackedCalls(pack(calls), n)[np.arange(5)].clip(-1), calls)


def test_a_bed_file_reads_as_in_bed_reader(tmp_path):
    bed_reader = pytest.importorskip("bed_reader")
    dosages = random_genotypes(37, 50, 0.1).to_numpy()
    bed_reader.to_bed(tmp_path / "theirs.bed", dosages)
    g = gptools.read_genotypes(tmp_path / "theirs.bed")
    assert_array_equal(g.to_numpy(), dosages)
    io.write_genotypes(g, tmp_path / "ours.bed")
    assert (tmp_path / "ours.bed").read_bytes() == (tmp_path / "theirs.bed").read_bytes()


def test_a_pool_gives_the_kinship_that_its_subsets_would_have_alone():
    alone = random_genotypes(60, 300, 0.03).filled()
    shared, some, others = pooled(alone, alone.samples[:50]), np.arange(40, 5, -1), np.arange(35, 50)
    assert_allclose(kinship(shared[some]), kinship(alone[some]), atol=1e-7)
    assert_allclose(kinship(shared[45:]), kinship(alone[45:]), atol=1e-7)
    assert_allclose(kinship(shared[some, :99]), kinship(alone[some, :99]), atol=1e-7)
    assert_allclose(kinship(shared.filled(np.zeros(300))[some]), kinship(alone.filled(np.zeros(300))[some]), atol=1e-7)
    for rows in (others, slice(45, None)):
        for found, expected in zip(*(kinship_with(g[rows], g[some]) for g in (shared, alone)), strict=True):
            assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("n", [3, 8, 9, 17, 60, 75])
def test_large_matrices_are_factored_like_small_ones(n, monkeypatch):
    rng = np.random.default_rng(n)
    kernel, weight, y = kinship(random_genotypes(n, 40, 0)), rng.uniform(0.5, 2, n), rng.normal(size=n)
    y += kernel @ rng.normal(size=n)
    small = reml.fit_kernel(kernel, y, np.ones((n, 1)), weight)
    for name, value in {"MOST_FOR_TRIDIAGONAL": 0, "BAND": 8, "STRIP_ROWS": 24}.items():
        monkeypatch.setattr(factors, name, value)
    large = reml.fit_kernel(np.asfortranarray(kernel), y, np.ones((n, 1)), weight)
    assert large.log_likelihood == pytest.approx(small.log_likelihood, abs=1e-4)
    assert_allclose(kernel @ large.coefficients, kernel @ small.coefficients, atol=1e-4)

    expected = np.linalg.inv(np.linalg.cholesky(kernel + np.diag(weight)))
    whitener = factors.Whitener(kernel, weight)
    assert_allclose(whitener.apply(np.eye(n)), expected.T, atol=1e-10)
    assert_allclose(whitener.apply_transposed(np.eye(n)), expected, atol=1e-10)
    assert_allclose(whitener.squared_lengths(np.eye(n, dtype=np.float32)), np.square(expected).sum(axis=0), rtol=1e-5)

    monkeypatch.setenv(CORES_VARIABLE, "5")
    assert_array_equal(reml.fit_kernel(kernel, y, np.ones((n, 1)), weight).coefficients, large.coefficients)


def test_cross_validation_predicts_as_fits_to_each_fold_do(lines):
    found = gptools.cross_validate(lines.g, lines.y, groups=lines.family, folds=4)
    expected = cross_val_predict(
        gptools.models.GBLUP(), lines.g.filled().to_numpy(), lines.y, cv=PredefinedSplit(found["fold"])
    )
    assert_allclose(found["predicted"], expected, atol=1e-5)
    assert found["fold"].groupby(lines.family).nunique().max() == 1
    by_estimator = gptools.cross_validate(lines.g, lines.y, gptools.models.RRBLUP(), groups=lines.family, folds=4)
    assert_allclose(by_estimator["predicted"], expected, atol=1e-5)


def test_a_slow_item_holds_back_no_others_and_gets_their_cores():
    others_done = threading.Semaphore(0)

    def work(number):
        if number:
            return others_done.release()
        assert all(others_done.acquire(timeout=30) for _ in range(19))
        return until(lambda: parallel.cores() == 2, 30)

    with parallel.using_cores(2):
        assert list(parallel.parallel_map(work, range(20), uneven=True)) == [True] + [None] * 19
