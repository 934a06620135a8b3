import numpy as np
import oracles
import pandas as pd
import pytest

from gptools import Genotypes, InputError, gwas, simulate
from gptools._numerics.secular import rank_one_eigh
from gptools.selection import forward_select


@pytest.fixture(scope="module")
def ranking(lines):
    return gwas.rank_markers(gwas.mlm(lines.g, lines.y))


def test_fold_one_picks_the_markers_of_the_rrblup_loop(rice):
    ranking = rice.table("gwas_mlm.tsv.gz").sort_values("p", kind="stable")["marker"]
    expected, chosen = (
        rice.table("forward_rrb_fold1.tsv"),
        forward_select(rice.g, rice.y, ranking, folds=rice.samples["fold"]),
    )
    found = chosen.trace.query("fold == 1")
    assert found[["rank", "marker"]].to_numpy().tolist() == expected[["rank", "marker"]].to_numpy().tolist()
    np.testing.assert_allclose(found["validation_r"], expected["validation_r"], atol=1e-5)
    assert chosen.folds["n_read"][0] == 26_280


@pytest.mark.parametrize("options", [{}, {"step": 3}, {"initial": 4, "increment": 0.002}])
def test_it_is_the_plain_loop(options):
    g = simulate.population(n_samples=70, n_markers=60, inbred=False, seed=2).genotypes
    y, weight = simulate.trait(g, h2=0.6, n_qtl=20).phenotype, np.random.default_rng(0).uniform(0.5, 2, len(g))
    ranking, folds = gwas.rank_markers(gwas.mlm(g, y)), pd.Series(np.arange(len(g)) % 3, g.samples)
    dosages = g.select(markers=ranking).to_numpy().astype(float)
    kept, scores = oracles.forward(dosages, y.to_numpy(), weight, folds.to_numpy() == 0, **options)
    found = forward_select(g, y, ranking, folds=folds, sample_weight=weight, stop_share=1, **options).trace.query(
        "fold == 0"
    )
    assert found["marker"].tolist() == ranking[kept].tolist()
    np.testing.assert_allclose(found["validation_r"], scores, atol=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_the_rank_one_update_is_exact_with_close_poles_and_tiny_weights(seed):
    rng = np.random.default_rng(seed)
    n, spread = rng.integers(1, 200), seed % 5
    values = np.append(0, np.cumsum(10 ** rng.uniform(-2.5 * spread, 1, n - 1)))
    vector = rng.normal(size=n) * 10 ** rng.uniform(-2 * spread, 1, n) * 10.0 ** rng.integers(-3, 3)
    matrix = np.diag(values) + np.outer(vector, vector)
    roots, rows = rank_one_eigh(values, vector)
    np.testing.assert_allclose(rows @ rows.T, np.eye(n), atol=1e-12)
    np.testing.assert_allclose(rows.T * roots @ rows, matrix, atol=1e-12 * roots[-1])
    assert (np.diff(roots) >= 0).all()


def test_presets_start_every_fold(lines, ranking):
    preset = list(ranking[-60:-58])
    chosen = forward_select(lines.g, lines.y, ranking[:50], preset=preset)
    assert chosen.trace.groupby("fold")["marker"].head(2).tolist() == preset * 5
    assert chosen.union().set_index("marker").loc[preset, "rank"].isna().all()


def test_the_rules_for_stopping(lines, ranking):
    reached = forward_select(lines.g, lines.y, ranking, target_r=0.5)
    assert (reached.trace.groupby("fold")["validation_r"].agg(lambda r: (r >= 0.5).sum()) == 1).all()
    impatient = forward_select(lines.g, lines.y, ranking, stop_share=0.01)
    assert (impatient.folds["n_read"].to_numpy() == impatient.trace.groupby("fold")["rank"].max() + 4).all()


def test_both_methods_unite_by_how_often_a_marker_was_chosen(lines, ranking):
    chosen = forward_select(lines.g, lines.y, ranking[:40], method="both", folds=3, all_marker_scores=True)
    sets = chosen.marker_sets()
    assert list(sets) == ["rrb", "bts", "rrb+bts"]
    assert set(chosen.markers) == {*sets["rrb"], *sets["bts"]}
    assert chosen.trace["marker"].value_counts()[chosen.markers].is_monotonic_decreasing
    assert (chosen.folds["all_marker_r"] > 0.3).all()


def test_constant_and_repeated_markers_are_harmless(lines):
    x = lines.g.to_numpy()[:, [0, 0, 1, 1, 1, *range(2, 40)]].copy()
    x[:, 0], x[:, 1] = 2, np.nan
    g = Genotypes.from_numpy(x, samples=lines.g.samples)
    chosen = forward_select(g, lines.y, g.markers.index, stop_share=1)
    assert "1" not in chosen.markers
    assert chosen.folds["validation_r"].notna().all()


def test_covariates_are_taken_out(lines, ranking):
    sex = pd.Series(np.arange(len(lines.y)) % 2, lines.y.index)
    plain, shifted = (forward_select(lines.g, lines.y + gap * sex, ranking[:60], covariates=sex) for gap in (0, 50))
    assert plain.markers == shifted.markers


def test_cores_change_nothing(lines, ranking, monkeypatch):
    traces = []
    for cores in "13":
        monkeypatch.setenv("GPTOOLS_CORES", cores)
        traces.append(forward_select(lines.g, lines.y, ranking[:40], method="both", groups=lines.family).trace)
    pd.testing.assert_frame_equal(*traces, check_exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lasso"}, "lasso"),
        ({"preset": ["nope"]}, "nope"),
        ({"folds": 100}, "fewer folds"),
        ({"step": 0}, "at least 1"),
    ],
)
def test_bad_options(lines, ranking, options, message):
    with pytest.raises(InputError, match=message):
        forward_select(lines.g, lines.y, ranking, **options)
