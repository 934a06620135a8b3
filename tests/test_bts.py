import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from gptools import simulate
from gptools._numerics.trees import dense, sampled
from gptools._numerics.trees.cuts import extend_tiles, find_cuts, no_tiles
from gptools._numerics.trees.draws import draw_bootstrap
from gptools._numerics.trees.forest import Splittable
from gptools._numerics.trees.nodes import node_means
from gptools._util.errors import InputError
from gptools.selection.bts import BootstrapTrees
from gptools.selection.scorer import Fold


def stream(seed):
    return np.array([seed], np.uint64)


def problem(seed, n, n_markers, ploidy=2, weighted=False):
    rng = np.random.default_rng(seed)
    x = rng.binomial(ploidy, rng.uniform(0.1, 0.9, (n_markers, 1)), (n_markers, n)).astype(np.float32)
    y = 100 + x[0] + x[-1] * x[0] + rng.normal(size=n)
    return x, y, rng.uniform(0.3, 3, n) if weighted else np.ones(n)


def bootstrap(seed, n):
    counts = np.empty(n, np.int32)
    draw_bootstrap(stream(seed), counts)
    return counts


def scorer(y, n_train, *, seed=1, weight=None, **options):
    weight = np.ones(n_train) if weight is None else weight
    return BootstrapTrees(Fold(y[:n_train], weight, y[n_train:], np.random.SeedSequence(seed)), **options)


def fitted_values(cut, left, sides, weight, outputs):
    means, node = node_means(cut, left, sides, weight, outputs)[1], np.zeros(len(weight), int)
    while (inner := np.flatnonzero(cut[node] >= 0)).size:
        node[inner] = left[node[inner]] - sides[cut[node[inner]], inner]
    return means[node]


@pytest.mark.parametrize("kernel", ["dense", "sampled"])
@given(st.integers(0, 999), st.integers(2, 400), st.integers(1, 70), st.sampled_from([1, 2, 4, 6]), st.booleans())
def test_a_tree_equals_scikit_learns_on_the_same_bootstrap(kernel, seed, n, n_markers, ploidy, weighted):
    x, y, weight = problem(seed, n, n_markers, ploidy, weighted)
    counts, inputs, target = bootstrap(seed, n), Splittable.of([x]), dense.whole_target(y, weight)
    options = (n_markers, 5, stream(seed), counts)
    if kernel == "dense":
        tiles = extend_tiles(no_tiles(n), 0, inputs.sides)
        tree = dense.grow_whole(tiles, inputs.cuts.column, target, inputs.n_columns, *options)
    else:
        tree = sampled.grow(inputs.sides, inputs.first_cut, target, np.zeros(n, np.int64), np.arange(n), *options)
    rows = np.repeat(np.arange(n), counts)
    expected = DecisionTreeRegressor(min_samples_split=6).fit(x.T[rows], y[rows], weight[rows]).predict(x.T[rows])
    # Only in the bag: cuts that tie there may send other samples different ways.
    np.testing.assert_allclose(fitted_values(*tree, inputs.sides, counts * weight, y[:, None])[rows, 0], expected)


@given(st.integers(0, 999), st.integers(1, 60), st.booleans())
def test_validation_samples_get_the_leaves_of_the_whole_tree(seed, n_valid, weighted):
    x, y, weight = problem(seed, 200, 40, weighted=weighted)
    counts = bootstrap(seed, 200)
    rows, twins = np.repeat(np.arange(200), counts), np.flatnonzero(counts)[:n_valid]
    inputs, target = Splittable.of([np.hstack([x, x[:, twins]])]), dense.whole_target(y, weight)
    tiles = extend_tiles(no_tiles(200 + n_valid), 0, inputs.sides)
    work = dense.new_workspace(tiles, inputs.cuts.column, 200, stream(seed))
    work.counts[:] = counts
    n_nodes = dense.grow(tiles, inputs.cuts.column, target, 40, 40, 5, stream(seed), work)
    whole = DecisionTreeRegressor(min_samples_split=6).fit(x.T[rows], y[rows], weight[rows])
    ours = work.prediction[200:] * target.unit + np.average(y, weights=weight)
    np.testing.assert_allclose(ours, whole.predict(x.T[twins]), atol=1e-4)
    assert n_nodes < whole.tree_.node_count or n_valid > 10


def test_a_large_forest_predicts_new_samples_as_scikit_learns_does():
    g = simulate.population(n_samples=260, n_markers=30).genotypes
    x, y = g.dosages(), simulate.trait(g, n_qtl=10).phenotype.to_numpy()
    ours = scorer(y, 180, n_trees=4000).predict(x) + y[:180].mean()
    rng, theirs = np.random.default_rng(1), []
    for seed in range(600):
        rows = rng.integers(180, size=180)
        tree = DecisionTreeRegressor(min_samples_split=6, random_state=seed).fit(x.T[rows], y[rows])
        theirs.append(tree.predict(x.T[180:]))
    errors = (ours - np.mean(theirs, axis=0)) / (np.std(theirs, axis=0) * np.sqrt(1 / 600 + 1 / 4000))
    assert np.sqrt(np.mean(errors**2)) < 1.3


def test_the_score_is_the_correlation_and_finds_the_causal_marker():
    x, y, _ = problem(1, 300, 20)
    scores = scorer(y, 200).score(x[:, None])
    assert scores.argmax() == 0
    assert scores[0] == pytest.approx(np.corrcoef(scorer(y, 200).predict(x[:1]), y[200:])[0, 1])
    forest = RandomForestRegressor(random_state=1).fit(x[:1, :200].T, y[:200])
    assert scores[0] == pytest.approx(np.corrcoef(forest.predict(x[:1, 200:].T), y[200:])[0, 1], abs=0.01)


def test_tied_markers_are_used_equally_often():
    """Five markers agree in training. In validation sample k only marker k says "high"."""
    training = np.tile([0, 2], (5, 20))
    x = np.hstack([training, 2 * np.eye(5)]).astype(np.float32)
    y = np.r_[training[0] / 2, np.arange(5)]
    shares = np.mean([scorer(y, 40, seed=seed, n_trees=500).predict(x) for seed in range(10)], axis=0) + 0.5
    np.testing.assert_allclose(shares, 0.2, atol=0.02)


def test_each_candidate_gets_a_new_forest_and_the_seed_fixes_them_all():
    x, y, _ = problem(2, 150, 40)
    at_once, in_turn = scorer(y, 100), scorer(y, 100)
    at_once.accept(x[:39])
    for marker in x[:39]:
        in_turn.accept(marker[None])
    same_again = np.tile(x[39], (4, 1, 1))
    scores = at_once.score(same_again)
    assert len(set(scores)) == 4
    assert scores.tolist() == [in_turn.score(one[None])[0] for one in same_again]


def test_weights_count():
    x, y, _ = problem(3, 300, 5)
    y[:60] = 200 - y[:60]
    weight = np.r_[np.full(60, 1e-3), np.ones(140)]
    assert scorer(y, 200, weight=weight).score(x[None]) > scorer(y, 200).score(x[None]) + 0.1


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_unit_of_the_trait_does_not_matter(scale):
    x, y, _ = problem(4, 150, 10)
    assert scorer(y * scale, 100).score(x[None]) == pytest.approx(scorer(y, 100).score(x[None]), abs=1e-6)


def test_constant_predictions_score_nan():
    x, y, _ = problem(5, 60, 3)
    assert np.isnan(scorer(y, 40).score(np.ones((1, 1, 60), np.float32)))
    assert np.isnan(scorer(y, 5).score(x[None]))
    assert np.isnan(scorer(np.r_[np.full(40, 0.1), y[40:]], 40).score(x[None]))
    assert np.isnan(scorer(np.r_[y[:40], np.full(20, 0.1)], 40).score(x[None]))


def test_cuts_lie_between_the_whole_dosages_of_the_training_samples():
    x = np.array([[0, 0.4, 1.6, 2, 1], [0, 0.6, 1.5, 2, 1], [1, 1, 1, 1, 0], [0, 1, 4, 4, 3]], np.float32)
    cuts = find_cuts(x, 4)
    assert list(zip(*cuts, strict=True)) == [(0, 1), (1, 0.5), (1, 1.5), (3, 0.5), (3, 2.5)]


def test_bootstraps_are_multinomial():
    counts = np.array([bootstrap(seed, 200) for seed in range(500)])
    assert (counts.sum(axis=1) == 200).all()
    assert (counts > 0).mean() == pytest.approx(1 - (199 / 200) ** 200, abs=0.004)
    assert counts.mean(axis=0).std() == pytest.approx(500**-0.5, rel=0.2)


def test_a_forest_needs_a_tree():
    with pytest.raises(InputError, match="n_trees"):
        scorer(np.arange(20.0), 10, n_trees=0)
