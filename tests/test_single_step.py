"""Single-step GBLUP against a dense twin, and its place in validation and in a study."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gptools
from gptools import InputError, models
from gptools.mixed import reml
from gptools.models import SingleStep
from gptools.pedigree import relationship, simulate


def small(**settings):
    return simulate(
        **{"per_generation": 60, "generations": 3, "n_parents": 12, "family_size": 5, "n_markers": 300} | settings
    )


@pytest.fixture(scope="module")
def made():
    return small(genotyped=0.5)


def dense_twin(made, y, fixed, weight, floor, inbred, blend):
    """H whole (Legarra et al. 2009), and the textbook BLUP of each line's difference from the phenotyped ones' mean."""
    g = made.genotypes
    table = relationship(made.pedigree, g.ploidy, inbred=inbred)
    a, genotyped = table.to_numpy(), table.index.get_indexer(g.samples)
    a22, centred = a[np.ix_(genotyped, genotyped)], g.to_numpy() - g.to_numpy().mean(axis=0, dtype=float)
    genomic = centred @ centred.T
    scaled = a22.mean() + genomic * (a22.diagonal().mean() - a22.mean()) / genomic.diagonal().mean()
    regression = np.linalg.solve(a22, a[genotyped])
    h = a + regression.T @ ((1 - blend) * (scaled - a22)) @ regression

    z = np.eye(len(h))[table.index.get_indexer(y.index)]
    fit = reml.fit_kernel(z @ h @ z.T, y.to_numpy(), fixed, weight, floor)
    inverse = np.linalg.inv(z @ h @ z.T + np.diag(fit.variance_ratio / weight))
    projection = inverse - inverse @ fixed @ np.linalg.solve(fixed.T @ inverse @ fixed, fixed.T @ inverse)
    contrasts = np.eye(len(h)) - weight @ z / weight.sum()
    with_records = contrasts @ h @ z.T
    explained, total = np.diag(with_records @ projection @ with_records.T), np.diag(contrasts @ h @ contrasts.T)
    columns = {
        "breeding_value": with_records @ projection @ y.to_numpy(),
        "reliability": explained / total,
        "pev": fit.genetic_variance * (total - explained),
    }
    return fit, pd.DataFrame(columns, table.index).sort_index()


@pytest.mark.parametrize(("kind", "error"), [({}, 0), ({"ploidy": 4}, 0), ({"inbred": True}, 0), ({}, 0.9)])
def test_equals_a_dense_twin(kind, error):
    made, rng = small(**kind), np.random.default_rng(0)
    y = made.phenotype.sample(frac=0.8, random_state=0)
    age, weight = pd.Series(rng.normal(size=len(y)), y.index), pd.Series(rng.uniform(0.5, 2, len(y)), y.index)
    y, weight = y + age, weight / weight.mean()
    model = SingleStep(made.pedigree.sample(frac=1, random_state=0))
    model.fit(made.genotypes, y, weight, covariates=age, error_variance=error / weight)
    fixed = np.column_stack([np.ones(len(y)), age])
    fit, expected = dense_twin(made, y, fixed, weight.to_numpy(), error, "inbred" in kind, model.blend_)
    assert fit.at_floor == bool(error)
    assert model.genetic_variance_ == pytest.approx(fit.genetic_variance, rel=2e-3)
    assert model.residual_variance_ == pytest.approx(fit.residual_variance, rel=2e-3)
    pd.testing.assert_frame_equal(model.lines_[expected.columns], expected, atol=1e-3)
    own = model.predict(made.genotypes) - model.mean_
    np.testing.assert_allclose(own, model.breeding_values_[made.genotypes.samples], atol=1e-4)


def test_new_lines_are_predicted_as_if_they_had_been_in_the_fit():
    made = small(genotyped=1)
    g, y = made.genotypes, made.phenotype[made.generation < 2]
    with_them = SingleStep(made.pedigree).fit(g, y).predict(g[120:])
    without = SingleStep(made.pedigree).fit(g[:120], y)
    np.testing.assert_allclose(without.predict(g[120:]), with_them, atol=0.03)
    by_markers = without.predict(replace(g[120:], samples="new " + g.samples[120:]))
    assert 0.99 < np.corrcoef(by_markers, with_them)[0, 1] < 0.99999
    np.testing.assert_allclose(without.predict(g[120:].to_numpy()), by_markers, atol=1e-6)


def test_genotyped_parents_learn_from_offspring_without_genotypes():
    made = small(genotyped=1, generations=2, per_generation=300, n_parents=20)
    parents = pd.Index(made.pedigree.dropna().stack().unique())
    model = SingleStep(made.pedigree).fit(made.genotypes.select(samples=parents), made.phenotype[300:])
    assert model.breeding_values_[parents].corr(made.breeding_value) > 0.7
    assert model.reliabilities_[parents].mean() > 0.5
    assert model.reliabilities_[made.pedigree.index[:300].difference(parents)].max() < 0.01


def test_the_default_blend_is_the_dense_likelihoods_peak_where_that_is_clear():
    made = small(genotyped=1, per_generation=100, n_markers=300, h2=0.8)
    model = SingleStep(made.pedigree).fit(made.genotypes, made.phenotype)
    ones = np.ones(len(made.phenotype))
    likelihoods = pd.Series(
        {
            blend: dense_twin(made, made.phenotype, ones[:, None], ones, 0, False, blend)[0].log_likelihood
            for blend in np.linspace(0.05, 0.95, 10)
        }
    )
    assert 0.1 < likelihoods.idxmax() < 0.9
    assert model.blend_ == pytest.approx(likelihoods.idxmax(), abs=0.1)


def test_the_blend_stays_at_five_percent_where_markers_carry_the_trait():
    made = small(genotyped=1, qtl_genotyped=True)
    assert SingleStep(made.pedigree).fit(made.genotypes, made.phenotype).blend_ == 0.05


@pytest.fixture(scope="module")
def poorly_tagged():
    made = small(genotyped=1, per_generation=200, n_parents=40, n_markers=100, n_chromosomes=20, h2=0.6)
    y = made.phenotype[made.generation < 2]
    return made, y, SingleStep(made.pedigree).fit(made.genotypes[:400], y)


def test_lines_that_come_later_keep_their_scale_under_a_large_blend(poorly_tagged):
    made, y, model = poorly_tagged
    g, new = made.genotypes, made.genotypes[400:]
    assert model.blend_ > 0.5
    np.testing.assert_allclose(model.breeding_values(g[:400]), model.breeding_values_[y.index], atol=1e-4)
    with_them = SingleStep(made.pedigree, blend=model.blend_).fit(g, y)
    np.testing.assert_allclose(model.predict(new), with_them.predict(new), atol=0.03)
    strangers = model.predict(replace(new, samples="new " + new.samples))
    gblup = models.GBLUP().fit(g, y).predict(new)
    assert np.corrcoef(strangers, gblup)[0, 1] > 0.9
    assert strangers.std() == pytest.approx(gblup.std(), rel=0.5)


def test_markers_give_a_later_line_only_their_share_of_its_reliability(poorly_tagged):
    made, _, model = poorly_tagged
    fitted, named, blend = made.genotypes.samples[0], made.genotypes.samples[-1], model.blend_
    table = model.uncertainties(pd.DataFrame({"reliability": 0.5, "pev": 1.0}, [fitted, named, "stranger"]))
    assert table.loc[fitted].tolist() == model.lines_.loc[fitted, ["reliability", "pev"]].tolist()
    assert table.loc[named, "reliability"] == pytest.approx((1 - blend) / 2 + blend * model.reliabilities_[named])
    assert table.loc["stranger"].tolist() == pytest.approx([(1 - blend) / 2, 1 + blend])


def test_a_family_covariate_leaves_the_breeding_values_whole(made):
    y, family = made.phenotype[60:], made.pedigree.dropna().sum(axis=1).rename("family")
    plain, within = (SingleStep(made.pedigree).fit(made.genotypes, y, covariates=c) for c in (None, family))
    pd.testing.assert_frame_equal(within.lines_, plain.lines_)
    np.testing.assert_allclose(within.breeding_values(made.genotypes), plain.breeding_values(made.genotypes))
    assert within.genetic_variance_ != plain.genetic_variance_


def test_cross_validation_uses_ungenotyped_lines_but_not_the_held_out_groups(made):
    g, y, family = made.genotypes, made.phenotype[60:], made.pedigree.dropna().sum(axis=1)

    def predicted(y):
        return gptools.cross_validate(g, y, SingleStep(made.pedigree), folds=2, groups=family)

    before = predicted(y)
    held = before.index[before["fold"] == 1]
    mates = y.index[family.isin(family[held])]
    after = predicted(y.mask(y.index.isin(mates), -3 * y))
    assert len(mates) > len(held)
    pd.testing.assert_series_equal(after.loc[held, "predicted"], before.loc[held, "predicted"])
    others = y.index.difference(mates).difference(g.samples)
    assert not np.allclose(predicted(y.drop(others)).loc[held, "predicted"], before.loc[held, "predicted"], atol=0.01)


def test_a_saved_model_keeps_everyone(made, tmp_path):
    model = SingleStep(made.pedigree, blend=0.2).fit(made.genotypes, made.phenotype)
    models.save_model(model, tmp_path / "model")
    loaded = models.load_model(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.lines_, model.lines_)
    np.testing.assert_array_equal(loaded.predict(made.genotypes), model.predict(made.genotypes))
    pd.testing.assert_frame_equal(loaded.fit(made.genotypes, made.phenotype).lines_, model.lines_)


def test_a_line_with_hardly_any_calls_counts_as_ungenotyped(made):
    calls = made.genotypes.source.copy()
    calls[20:, -1] = -1
    failed = SingleStep(made.pedigree).fit(replace(made.genotypes, source=calls), made.phenotype)
    pd.testing.assert_frame_equal(
        failed.lines_, SingleStep(made.pedigree).fit(made.genotypes[:-1], made.phenotype).lines_, atol=1e-4
    )


def test_shap_values_add_up_with_the_pedigrees_part(poorly_tagged):
    model, g = poorly_tagged[2], poorly_tagged[0].genotypes[:5]
    explained = gptools.explain.explanation(model, g)
    np.testing.assert_allclose(explained.values.sum(axis=1) + explained.base_values, model.predict(g), atol=1e-5)


def test_odd_data_give_finite_values(made):
    g, y = made.genotypes, made.phenotype
    selfed = pd.DataFrame({"parent1": [g.samples[0], *(f"S{n}" for n in range(60))]}, [f"S{n}" for n in range(61)])
    pedigree = pd.concat([made.pedigree, selfed.assign(parent2=selfed["parent1"])])
    copies = replace(g[[0, 0, 0, *range(len(g))]], samples=pd.Index(["S50", "S60", "stranger", *g.samples]))
    for genotypes, values in (copies, pd.concat([y, pd.Series({"S55": 1.0, "S60": 0.0})])), (g[:1], y), (g, 0 * y + 3):
        lines = SingleStep(pedigree).fit(genotypes, values).lines_
        assert {*lines.index} == {*pedigree.index, *genotypes.samples}
        assert lines["breeding_value"].abs().max() < 3
        assert lines["reliability"].between(0, 1).all()


def test_phenotypes_of_unknown_lines_are_named(made):
    model = SingleStep(made.pedigree)
    with pytest.warns(UserWarning, match='1 phenotyped samples are in neither .* "x"'):
        model.fit(made.genotypes, pd.concat([made.phenotype, pd.Series({"x": 1.0})]))
    with pytest.raises(InputError, match="Only 0 phenotyped"):
        model.fit(made.genotypes, made.phenotype.rename(str.lower))
