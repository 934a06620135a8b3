import numpy as np
import pandas as pd
import pytest
from studies import demo_phenotypes, write_study

from gptools import InputError, models, simulate
from gptools.kinship import kinship
from gptools.mixed import families
from gptools.study import Study
from gptools.training import Training


@pytest.fixture(scope="module")
def field():
    """Simulated families that each grew in their own part of a very uneven field."""
    population = simulate.population(n_samples=480, n_markers=400, n_families=12, seed=4)
    trait = simulate.trait(population.genotypes, h2=0.4, n_qtl=100, seed=4)
    place = 2 * np.random.default_rng(4).normal(size=12)[pd.factorize(population.family)[0]]
    return population.genotypes, population.family, trait.phenotype + place, trait.genetic_value


@pytest.mark.parametrize("model", [models.GBLUP(), models.RKHS(), models.Ensemble(), models.RandomForest(n_trees=200)])
def test_groups_keep_the_field_out_of_predictions(field, model):
    g, family, y, truth = field

    def accuracy(**groups):
        return np.corrcoef(model.fit(g, y[::2], **groups).predict(g[1::2]), truth[1::2])[0, 1]

    assert accuracy(groups=family) > accuracy() + 0.05


def test_gblup_with_families_equals_the_textbook_formulas(field):
    g, family, y, _ = field
    model = models.GBLUP().fit(g, y, groups=family)
    genetic, same = model.genetic_variance_ * kinship(g), family.to_numpy()[:, None] == family.to_numpy()
    inverse = np.linalg.inv(genetic + model.family_variance_ * same + model.residual_variance_ * np.eye(len(g)))
    p = inverse - np.outer(inverse.sum(axis=0), inverse.sum(axis=0)) / inverse.sum()
    assert 2 < model.family_variance_ < 8
    np.testing.assert_allclose(model.breeding_values(g), genetic @ p @ y, atol=1e-3)
    np.testing.assert_allclose(model.prediction_error_variance(g), np.diag(genetic - genetic @ p @ genetic), atol=1e-3)


def test_a_table_of_parents_names_the_same_groups(field):
    g, family, y, _ = field
    number = pd.Series(pd.factorize(family)[0], family.index)
    parents = pd.DataFrame({"mother": number % 4, "father": (number // 4).where(number > 3)})
    assert (pd.factorize(Training.of(g, y, groups=parents).groups)[0] == number).all()


def test_groups_without_effects_of_their_own_change_nothing(lines):
    plain, grouped = (models.GBLUP().fit(lines.g, lines.y, groups=groups) for groups in (None, lines.family))
    assert grouped.family_variance_ == 0
    np.testing.assert_array_equal(grouped.effects_, plain.effects_)


def test_a_part_of_many_lines_gives_about_the_same_ratio(field, monkeypatch):
    g, family, y, _ = field
    whole = families.family_ratio(Training.of(g, y, groups=family))
    monkeypatch.setattr(families, "MOST_LINES", 360)
    monkeypatch.setattr(families, "MOST_MEMBERS", 10)
    part = families.family_ratio(Training.of(g, y, groups=family))
    assert part != whole
    assert part == pytest.approx(whole, rel=0.5)


def test_several_columns_name_a_group_together(tmp_path):
    table = demo_phenotypes()
    number = pd.factorize(table["family"])[0]
    table = table.assign(mother=[f"0{n % 4}" for n in number], father=[f"F{n // 4}" for n in number])
    study = Study.open(write_study(tmp_path, table, groups=["mother", "father"]))
    assert study.records.groups[table.index[0]] == "00 / F0"
    assert study.records.groups.groupby(table["family"]).nunique().eq(1).all()
    assert study.records.groups.nunique() == table["family"].nunique()
    assert not {"mother", "father"} & set(study.records.traits)

    torn = pd.concat([table, table[:1].assign(father="other")])
    with pytest.raises(InputError, match='several values of "father"'):
        _ = Study.open(write_study(tmp_path, torn, groups=["mother", "father"])).records.groups
