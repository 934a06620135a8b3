import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from gptools import simulate
from gptools._numerics.trees.draws import draw_bootstrap
from gptools._numerics.trees.nodes import Nodes
from gptools._util.errors import InputError
from gptools.genotypes import Genotypes
from gptools.models import RandomForest, RandomForestClassifier, load_model, save_model
from gptools.models.screen import screen_markers
from gptools.models.trees.forest import PAPER_SETTINGS
from gptools.training import Training


@pytest.fixture(scope="module")
def g():
    return simulate.population(n_samples=300, n_markers=400, inbred=False).genotypes


@pytest.fixture(scope="module")
def trait(g):
    return simulate.trait(g, n_qtl=8, h2=0.8)


def target(kind, trait):
    return trait.phenotype if kind is RandomForest else trait.as_classes(["pale", "red", "dark"], [0.3, 0.4, 0.3])


def numbers(model, x):
    return model.predict_proba(x) if hasattr(model, "classes_") else model.predict(x)


@pytest.mark.parametrize("kind", [RandomForest, RandomForestClassifier])
def test_estimator_checks(kind):
    reason = "a weight scales a sample in the sums; it does not make the bootstrap draw it more often"
    failing = {"check_sample_weight_equivalence_on_dense_data": reason}
    check_estimator(kind(n_trees=20), expected_failed_checks=failing, on_skip=None)


@pytest.mark.parametrize("max_features", [1 / 3, 10])
def test_regression_agrees_with_scikit_learn(g, trait, max_features):
    x, y = g.to_numpy(), trait.phenotype.to_numpy()
    ours = RandomForest(n_trees=1000, max_features=max_features, min_node_size=1).fit(x[:200], y[:200])
    theirs = ensemble.RandomForestRegressor(200, max_features=max_features, random_state=1).fit(x[:200], y[:200])
    each = np.array([tree.predict(x[200:]) for tree in theirs.estimators_])
    errors = (ours.predict(x[200:]) - each.mean(axis=0)) / (each.std(axis=0) * np.sqrt(1 / 200 + 1 / 1000))
    assert np.sqrt(np.mean(errors**2)) < 1.3


def test_class_trees_split_by_gini_as_scikit_learns(g, trait):
    x, y = g.to_numpy(), target(RandomForestClassifier, trait).to_numpy()
    weight, counts = np.random.default_rng(1).uniform(0.5, 2, 300), np.empty(300, np.int32)
    draw_bootstrap(np.random.default_rng(1).bit_generator.random_raw(1), counts)
    rows = np.repeat(np.arange(300), counts)
    ours = RandomForestClassifier(n_trees=1, max_features=1.0, min_node_size=30).fit(x, y, weight)
    theirs = DecisionTreeClassifier(min_samples_split=31).fit(x[rows], y[rows], weight[rows])
    np.testing.assert_allclose(ours.predict_proba(x[rows]), theirs.predict_proba(x[rows]), atol=1e-9)


@pytest.mark.parametrize(("n_tried", "n_markers"), [(10, 30), (1, 30)])
def test_the_best_marker_is_at_the_root_as_often_as_it_is_drawn(n_tried, n_markers):
    x = np.random.default_rng(1).integers(3, size=(100, n_markers))
    model = RandomForest(n_trees=3000, max_features=n_tried, min_node_size=99).fit(x, x[:, 7])
    share = n_tried / n_markers
    at_root = np.mean(Nodes(*model.nodes_).column[model.roots_] == 7)
    assert at_root == pytest.approx(share, abs=3 * np.sqrt(share * (1 - share) / 3000))


@pytest.mark.parametrize("kind", [RandomForest, RandomForestClassifier])
@pytest.mark.parametrize("recipe", PAPER_SETTINGS)
def test_saved_forests_and_shap_values_give_the_predictions(kind, recipe, g, trait, tmp_path):
    model = kind(**PAPER_SETTINGS[recipe] | {"n_trees": 25, "max_markers": 150}).fit(g, target(kind, trait)[:250])
    save_model(model, tmp_path / "model")
    loaded, new = load_model(tmp_path / "model"), g[250:]
    np.testing.assert_array_equal(numbers(loaded, new), numbers(model, new))
    np.testing.assert_array_equal(numbers(model, new[3:4]), numbers(model, new)[3:4])
    values = loaded.shap_values(new)
    assert values.shape[:2] == new.shape
    np.testing.assert_allclose(values.sum(axis=1) + loaded.expected_value_, numbers(model, new), atol=1e-9)


@pytest.mark.parametrize("one_hot", [False, True])
def test_shap_names_a_dominant_locus_behind_the_screen(g, one_hot):
    locus = 200 + np.abs(g.means[200:] - 1).argmin()
    y = (g.to_numpy()[:, locus] > 0).astype(float)
    model = RandomForest(n_trees=30, one_hot=one_hot, max_markers=40).fit(g, y)
    assert np.abs(model.shap_values(g[:30])).mean(axis=0).argmax() == locus


def test_the_number_of_cores_does_not_matter(g, trait, monkeypatch):
    predictions = []
    for cores in ("1", "3"):
        monkeypatch.setenv("GPTOOLS_CORES", cores)
        predictions.append(RandomForest(n_trees=45).fit(g, trait.phenotype).predict(g))
    np.testing.assert_array_equal(*predictions)


def test_covariates_are_taken_out(g, trait):
    sex = pd.Series(np.random.default_rng(1).choice(["F", "M"], 300), g.samples)
    y = (trait.phenotype + 10 * (sex == "M"))[:220]
    plain, adjusted = (RandomForest(n_trees=100).fit(g, y, covariates=c).predict(g[220:]) for c in (None, sex))
    truth = trait.genetic_value[220:]
    assert np.corrcoef(adjusted, truth)[0, 1] > max(0.7, np.corrcoef(plain, truth)[0, 1] + 0.1)


def test_tetraploids_with_missing_calls():
    full = simulate.population(n_samples=300, n_markers=100, inbred=False, ploidy=4).genotypes
    trait, x = simulate.trait(full, n_qtl=3, h2=0.9), full.to_numpy()
    x[np.random.default_rng(1).random(x.shape) < 0.05] = np.nan
    model = RandomForest().fit(x[:220], trait.phenotype[:220])
    filled = np.where(np.isnan(x), np.nanmean(x[:220], axis=0), x).round()
    peer = ensemble.RandomForestRegressor(300, max_features=1 / 3, min_samples_split=6, random_state=1)
    peer.fit(filled[:220], trait.phenotype[:220])
    r = np.corrcoef([trait.genetic_value[220:], model.predict(x[220:]), peer.predict(filled[220:])])[0]
    assert r[1] == pytest.approx(r[2], abs=0.03)


@pytest.mark.parametrize("max_features", [1.0, 1])
def test_constant_markers_or_phenotypes_give_stumps(g, max_features):
    flat = RandomForest(n_trees=5, max_features=max_features).fit(g, np.full(300, 0.3))
    blind = RandomForest(n_trees=5, max_features=max_features).fit(np.ones((30, 4)), np.arange(30))
    assert len(flat.nodes_[0]) == len(blind.nodes_[0]) == 5
    np.testing.assert_allclose(flat.predict(g), 0.3)
    assert np.ptp(blind.predict(np.eye(4))) == 0


@pytest.mark.parametrize(
    "setting", [{"n_trees": 0}, {"max_features": "log"}, {"max_features": 1.5}, {"max_markers": 0}]
)
def test_bad_settings_are_named(g, trait, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        RandomForest(**setting).fit(g, trait.phenotype)


def test_the_screen_keeps_a_large_locus_and_covers_the_genome(g):
    x = g.to_numpy()
    x[:, :40] = 0
    locus = 300 + np.abs(g.means[300:] - 1).argmin()
    training = Training.of(Genotypes.from_numpy(x, markers=g.markers), x[:, locus])
    kept = screen_markers(training, 50)
    assert len(set(kept)) == 50
    assert locus in kept
    assert kept.min() >= 40
    assert np.diff(kept).max() < 20
    assert len(set(screen_markers(training, 399))) == 399
    assert screen_markers(training, 400).tolist() == screen_markers(training, None).tolist() == list(range(400))


def test_the_screen_keeps_the_locus_of_a_rare_class():
    rng = np.random.default_rng(1)
    common, rare = rng.integers(2, size=200), np.arange(200) < 8
    x = np.column_stack([np.tile(2 * common, (50, 1)).T, 2 * rare, rng.integers(3, size=(200, 449))])
    assert 50 in screen_markers(Training.of(Genotypes.from_numpy(x), np.where(rare, 2, common)), 20, classes=True)


def test_the_screen_keeps_rc_for_rice_pericarp_colour(shared):
    from gptools import read_genotypes, read_phenotypes

    rice = read_genotypes(shared / "data/rice/rice.bed")
    colour = read_phenotypes(shared / "data/rice/phenotypes.txt", sample_column="NSFTVID")["Pericarp color"]
    kept = rice.markers.iloc[screen_markers(Training.of(rice, colour), 100, classes=True)]
    assert ((kept["chrom"] == "7") & kept["pos"].between(6_000_000, 6_150_000)).any()
