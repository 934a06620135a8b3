from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gptools
from gptools import Genotypes, InputError
from gptools._numerics.copying import STEPS, copy_from_donors
from gptools._numerics.subsets import solve_subsets
from gptools._util.parallel import using_cores
from gptools.genotypes import marker_table
from gptools.imputation import impute_with_accuracy, masking_accuracy, regression
from gptools.simulate import population


def simulated(**options):
    return population(**{"n_samples": 200, "n_markers": 600, "n_families": 5, "n_chromosomes": 2} | options).genotypes


def without(g, hidden):
    return Genotypes(np.where(hidden, -1, g.calls()).astype(np.int8), g.samples, g.markers, g.ploidy)


def scattered(g, share=0.2):
    return np.random.default_rng(0).random(g.shape[::-1]) < share


def on_panel(g, every=12):
    """Every fourth sample keeps only some markers."""
    return (np.arange(len(g.markers)) % every != 0)[:, None] & (np.arange(len(g)) % 4 == 0)


def r2(imputed, g, hidden):
    truth = g.dosages()
    baseline = (without(g, hidden).means[:, None] - truth)[hidden]
    return 1 - ((imputed.dosages() - truth)[hidden] ** 2).sum() / (baseline**2).sum()


def test_subsets_are_solved_as_lapack_solves_them():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(30, 80))
    matrix, (update, right) = np.float32(factor @ factor.T), np.float32(rng.normal(size=(2, 70, 30)))
    chosen = rng.random((70, 30)) < np.linspace(0, 1, 70)[:, None]
    solved = solve_subsets(matrix, update, 1.0, chosen, right, rng.permutation(70))
    for u, mask, b, w in zip(update, chosen, right, solved, strict=True):
        assert_allclose(w[mask], np.linalg.solve((matrix + np.outer(u, u))[mask][:, mask], b[mask]), atol=1e-6)
        assert not w[~mask].any()


def test_copying_agrees_with_plain_transition_matrices():
    rng = np.random.default_rng(0)
    donors, places = rng.integers(0, STEPS + 1, (9, 12), np.uint8), np.float32(rng.random(12).cumsum())
    shares = np.float32(np.where(rng.random((3, 12)) < 0.4, np.nan, rng.integers(3, size=(3, 12)) / 2))
    chosen, priors = rng.integers(9, size=(3, 5), dtype=np.int32), np.float32(rng.dirichlet(np.ones(5), 3))
    means, variances, _ = copy_from_donors(
        shares, np.ones((3, 12), bool), donors.view("u4"), chosen, priors, places, 8.0
    )

    for cell, (sample, marker) in enumerate(np.ndindex(3, 12)):
        own, prior, copies = shares[sample], priors[sample], donors[chosen[sample]] / STEPS
        visited = [at for at in range(12) if at == marker or not np.isnan(own[at])]
        weights, previous = np.diag(prior), 0  # The donor at `marker`, by the donor now.
        for at in visited:
            stay = 1 / (1 + places[at] - previous)
            weights, previous = weights @ (stay * np.eye(5) + (1 - stay) * prior), places[at]
            likelihood = (1 + 8 * (copies[:, at] - own[at]) ** 2) ** -2
            weights = np.diag(weights.sum(axis=0)) if at == marker else weights * likelihood
        posterior = weights.sum(axis=1) / weights.sum()
        assert means[cell] == pytest.approx(posterior @ copies[:, marker], abs=1e-5)
        assert variances[cell] == pytest.approx(posterior @ copies[:, marker] ** 2 - means[cell] ** 2, abs=1e-5)


def test_a_donor_takes_no_part_in_its_own_regression():
    donors = np.float32(simulated(n_samples=60, n_markers=40).dosages() / 2 - 0.5)
    values, others, targets = donors[:, :1].copy(), donors[:, 1:], slice(0, 40)
    values[::3] = np.nan
    unexplained = np.full(40, 0.1, np.float32)
    assert_allclose(
        regression.from_neighbours(donors, values, np.array([0]), unexplained, targets),
        regression.from_neighbours(others, values, np.array([-1]), unexplained, targets),
        atol=0.005,
    )
    assert_allclose(
        regression.from_panel(donors[:20], values[:20], np.array([0]), donors[20:]),
        regression.from_panel(others[:20], values[:20], np.array([-1]), others[20:]),
        atol=0.005,
    )


@pytest.mark.parametrize(
    ("options", "least"),
    [({}, (0.95, 0.85)), ({"inbred": False}, (0.9, 0.7)), ({"inbred": False, "ploidy": 4}, (0.8, 0.45))],
)
def test_hidden_calls_are_restored_as_well_as_promised(options, least):
    g = simulated(**options)
    for hidden, floor in zip((scattered(g), on_panel(g)), least, strict=True):
        result = impute_with_accuracy(without(g, hidden))
        dosages, measured = result.genotypes.dosages(), r2(result.genotypes, g, hidden)
        assert_array_equal(dosages[~hidden], g.dosages()[~hidden])
        assert 0 <= dosages.min() <= dosages.max() <= g.ploidy
        assert measured > floor
        assert result.samples["expected_r2"].mean() == pytest.approx(measured, abs=0.05)
        lost = ((dosages - g.dosages()) ** 2).sum(axis=0) / g.dosages().var(axis=1).sum()
        assert (1 - result.samples["recovered"]).mean() == pytest.approx(lost.mean(), abs=0.05 * hidden.mean())


@pytest.mark.parametrize("layout", ["overlap in part", "panel has its own", "few are dense"])
def test_each_platform_is_imputed_from_the_samples_that_have_its_markers(layout):
    g = simulated()
    marker, sample = np.arange(600)[:, None] % 10, np.arange(200)
    lacking, scored = {
        "overlap in part": (np.where(sample % 2, marker < 4, marker > 6), True),
        "panel has its own": (np.where(sample % 2, marker == 0, marker > 2), marker == 0),
        "few are dense": ((sample % 50 > 0) & ((marker > 2) | scattered(g)), marker <= 2),
    }[layout]
    result = impute_with_accuracy(without(g, lacking))
    assert r2(result.genotypes, g, lacking & scored) > 0.8
    assert result.samples["expected_r2"].mean() < r2(result.genotypes, g, lacking) + 0.05


def test_a_sample_gets_the_same_dosages_from_a_reference_whatever_else_is_in_its_file():
    g = simulated(inbred=False, missing=0.05)
    new, reference = g[::5], g[np.arange(len(g)) % 5 > 0]
    new = without(new, on_panel(new) | scattered(new) & (np.arange(len(new)) % 3 == 0))
    new = without(new, (np.arange(600) > 290)[:, None] & (np.arange(len(new)) == 5))  # One chromosome
    together = impute_with_accuracy(new, reference)
    for some in [0], [1], [12, 4, 3, 5]:
        apart = impute_with_accuracy(new[some], reference)
        assert_array_equal(apart.genotypes.dosages(), together.genotypes[some].dosages())
        assert apart.samples.equals(together.samples.iloc[some])


def test_a_panel_is_brought_to_the_markers_and_alleles_of_the_reference():
    g = simulated()
    new, reference = g[::5], g[np.arange(len(g)) % 5 > 0]
    panel = new[:, np.arange(590, 0, -10)]
    markers = panel.markers.assign(ref=panel.markers["alt"], alt=panel.markers["ref"])
    imputed = gptools.impute(Genotypes(2 - panel.calls(), panel.samples, markers), reference)
    assert imputed.markers.equals(g.markers)
    assert np.corrcoef(imputed.dosages().ravel(), new.dosages().ravel())[0, 1] > 0.95


def test_a_cross_of_unknown_parents_is_not_imputed_boldly():
    simulated = population(n_samples=360, n_markers=2000, n_families=12, n_chromosomes=10)
    g, family = simulated.genotypes, simulated.family
    new, reference = g[family == "F03"], g[~family.isin(["F02", "F03", "F04"])]
    result = impute_with_accuracy(new[:, ::10], reference)
    hidden = np.arange(2000) % 10 > 0
    errors = [
        ((guess - new.dosages())[hidden] ** 2).sum() for guess in (result.genotypes.dosages(), reference.means[:, None])
    ]
    assert errors[0] < 1.05 * errors[1]
    assert result.samples["expected_r2"].mean() < 0.2


def test_the_order_of_markers_and_the_number_of_cores_do_not_matter():
    g = simulated(missing=0.1)
    shuffled = np.random.default_rng(0).permutation(len(g.markers))
    with using_cores(1):
        expected = gptools.impute(g).dosages()
    with using_cores(3):
        assert_array_equal(gptools.impute(g[:, shuffled]).dosages(), expected[shuffled])


@pytest.mark.parametrize("places", ["none", "scaffolds", "some"])
def test_correlations_stand_in_for_a_missing_map(places):
    g = simulated()
    g = g[:, np.random.default_rng(0).permutation(len(g.markers))]
    numbers = np.arange(len(g.markers))
    markers = {
        "none": marker_table(g.markers.index),
        "scaffolds": g.markers.assign(chrom=(numbers // 2).astype(str)),
        "some": g.markers.assign(chrom=g.markers["chrom"].where(numbers % 4 > 0, "Un")),
    }
    g = replace(g, markers=markers[places])
    assert r2(gptools.impute(without(g, scattered(g))), g, scattered(g)) > 0.9


@pytest.mark.parametrize("n_samples", [8, 25, 200])
@pytest.mark.parametrize("has_map", [True, False])
def test_unlinked_markers_get_their_mean(n_samples, has_map):
    g = simulated(n_samples=n_samples)
    calls = np.random.default_rng(1).permuted(g.calls(), axis=1)
    g = Genotypes(calls, g.samples, g.markers if has_map else marker_table(g.markers.index))
    result = impute_with_accuracy(without(g, scattered(g)))
    assert r2(result.genotypes, g, scattered(g)) > -0.01
    assert result.samples["expected_r2"].mean() < 0.05


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (2, 50), (50, 1), (50, 3), (7, 7)])
def test_tiny_data_and_empty_rows_and_columns_are_completed(shape):
    dosages = np.random.default_rng(0).integers(3, size=shape).astype(float)
    dosages[0], dosages[:, -1] = np.nan, np.nan
    result = impute_with_accuracy(Genotypes.from_numpy(dosages))
    assert np.isfinite(result.genotypes.to_numpy()).all()
    assert result.samples["recovered"].between(0, 1).all()


def test_masking_measures_scattered_calls_and_a_panel():
    g = simulated(missing=0.05)
    gaps, panel = masking_accuracy(g), masking_accuracy(g, g.markers.index[::12])
    assert gaps.r2 > panel.r2 > 0.8
    assert gaps.by_marker["hidden"].sum() == gaps.by_sample["hidden"].sum() == pytest.approx(0.095 * 120_000, rel=0.05)
    assert (len(panel.by_sample), len(panel.by_marker)) == (40, 550)
    assert not masking_accuracy(replace(g, source=np.random.default_rng(0).permuted(g.source, axis=1))).beats_mean
    with pytest.raises(InputError, match="None of the panel's markers"):
        masking_accuracy(g, ["other"])
