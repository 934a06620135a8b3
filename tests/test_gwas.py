from dataclasses import replace

import numpy as np
import oracles
import pandas as pd
import pytest

from gptools import Genotypes, gwas, ld, simulate
from gptools.genotypes import marker_table
from gptools.kinship import kinship


@pytest.mark.parametrize("method", ["mlm", "farmcpu"])
def test_p_values_agree_with_rrblup_and_rmvp(rice, method):
    expected, found = rice.table(f"gwas_{method}.tsv.gz"), getattr(gwas, method)(rice.g, rice.y)
    assert found["marker"].tolist() == expected["marker"].tolist()
    np.testing.assert_allclose(found["neg_log10_p"], -np.log10(expected["p"].fillna(1)), atol=0.01)


def test_mlm_with_weights_and_covariates_is_generalised_least_squares(lines):
    rng, g = np.random.default_rng(1), lines.g.filled()
    weight, covariate, k = rng.uniform(0.5, 2, len(g)), rng.normal(size=len(g)), kinship(g)
    y, weight = lines.y.to_numpy() + covariate, weight / weight.mean()
    fixed = np.column_stack([np.ones(len(g)), covariate, np.linalg.eigh(k)[1][:, -2:]])
    covariance = k + oracles.reml(k, y, fixed, weight)[0] * np.diag(1 / weight)
    found = gwas.mlm(g, y, n_pcs=2, covariates=covariate, sample_weight=weight).dropna().iloc[::20]
    expected = [oracles.marker_test(g.to_numpy()[:, row], y, fixed, covariance) for row in found.index]
    np.testing.assert_allclose(found[["effect", "se", "p"]], expected, rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"bins": "static"}])
@pytest.mark.parametrize("with_map", [True, False])
def test_farmcpu_finds_the_largest_qtl(lines, options, with_map):
    g = lines.g if with_map else replace(lines.g, markers=marker_table(lines.g.markers.index))
    loci = gwas.find_loci(g, gwas.farmcpu(g, lines.y, **options))
    largest = lines.trait.effects.abs().idxmax()
    unit = ld.standardised(g, g.markers.index.get_indexer([largest, *loci["marker"]]))
    assert np.square(unit[1:] @ unit[0]).max() > 0.8


@pytest.mark.parametrize("method", [gwas.mlm, gwas.farmcpu])
def test_constant_and_empty_markers_have_a_p_of_one(lines, method):
    x = lines.g.to_numpy().copy()
    x[:, 0], x[:, 1], x[:, 2] = 2, np.nan, 0.3
    found = method(Genotypes.from_numpy(x, samples=lines.g.samples, markers=lines.g.markers), lines.y)
    assert found["p"][:3].tolist() == [1, 1, 1]
    assert found["p"].between(0, 1).all()


def test_classes_are_tested_against_the_rest(lines):
    trait = simulate.trait(lines.g, h2=0.95, n_qtl=1, seed=5)
    found = gwas.mlm(lines.g, trait.as_classes(["a", "b", "c"], [1, 1, 1])).set_index("marker")
    assert found.loc[trait.effects.index[0], "p"] < 0.05 / len(found)
    assert set(found["class"]) <= {"a", "b", "c"}


def test_a_rare_class_gives_no_false_loci():
    rng, hits = np.random.default_rng(0), 0
    g = Genotypes.from_numpy(2.0 * (rng.random((150, 2000)) < rng.uniform(0.01, 0.2, 2000)))
    for _ in range(10):
        y = pd.Series(rng.permutation(["case"] * 5 + ["other"] * 145), g.samples)
        hits += len(gwas.find_loci(g, gwas.mlm(g, y)))
    assert hits <= 2  # 0.5 are expected


def test_a_null_trait_is_not_inflated():
    g = simulate.population(n_samples=200, n_markers=3000, n_chromosomes=30, n_families=40).genotypes
    noise = pd.Series(np.random.default_rng(0).normal(size=len(g)), g.samples)
    assert gwas.inflation(gwas.mlm(g, noise)) == pytest.approx(1, abs=0.15)
    assert gwas.heritability(g, noise) < 0.25


def test_clumps_have_linked_members_and_unlinked_leads(lines):
    g = lines.g.filled()
    lead = ld.clump(g, g.markers.index[::-1], r2=0.5, window=10**9)
    r2 = pd.DataFrame(np.square((unit := ld.standardised(g, slice(None))) @ unit.T), g.markers.index, g.markers.index)
    assert all(member == own or r2.loc[member, own] >= 0.4999 for member, own in lead.items())
    leads = g.markers.loc[lead.unique()].query("chrom == '1'").index
    assert np.triu(r2.loc[leads, leads], 1).max() < 0.5
