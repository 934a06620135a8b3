import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gptools import Genotypes
from gptools.genotypes.imputed import observed, recovered_shares, with_imputed


@pytest.mark.parametrize(("ploidy", "whole"), [(2, True), (4, True), (2, False)])
def test_imputed_dosages_take_a_byte_each_and_leave_the_calls_alone(ploidy, whole):
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, ploidy, (30, 70)).astype(np.float32)
    missing = rng.random(truth.shape) < np.linspace(0, 1, 30)[:, None]
    calls = np.where(missing, -1, truth.round()).astype(np.int8) if whole else np.where(missing, np.nan, truth)
    named = Genotypes.from_numpy(truth.T, ploidy=ploidy)
    g = Genotypes(calls, named.samples, named.markers, ploidy)
    blocks = [(part, truth[part]) for part in np.array_split(1 + rng.permutation(28), 3)]
    imputed = with_imputed(g, blocks, np.linspace(0, 1, 70))

    expected = np.where(missing, truth, g.dosages())
    expected[29] = np.nan  # No block holds it.
    assert_allclose(imputed.dosages(), expected, atol=ploidy / 479)
    assert_array_equal(imputed.dosages()[~missing], g.dosages()[~missing])
    assert imputed.source.pages.size < missing.sum() + 30 * 16
    view = imputed[[69, 0], [20, 3, 20]]
    assert_array_equal(view.dosages(), imputed.dosages()[[20, 3, 20]][:, [69, 0]])
    assert_array_equal(observed(view).dosages(), g[[69, 0], [20, 3, 20]].dosages())
    assert recovered_shares(view).tolist() == [1, 0]
