"""MultiTrait and its likelihood, against a dense twin, GBLUP and GEMMA."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from studies import ROOT

import gptools
from gptools import InputError
from gptools.kinship import kinship, kinship_with
from gptools.mixed.several import fit_columns, likelihood, solvers
from gptools.mixed.several.structures import order_pair
from gptools.models import GBLUP, MultiTrait, load_model, save_model

GENETIC = np.array([[0.5, 0.4, -0.2], [0.4, 0.6, -0.1], [-0.2, -0.1, 0.4]])
RESIDUAL = np.array([[0.5, 0.2, 0.0], [0.2, 0.4, 0.1], [0.0, 0.1, 0.6]])


def simulated(g, genetic=GENETIC, residual=RESIDUAL, empty=0.25, seed=0):
    random, matrix = np.random.default_rng(seed), kinship(g)
    values, vectors = np.linalg.eigh(matrix / matrix.diagonal().mean())
    draws = [random.multivariate_normal(np.zeros(len(part)), part, len(g)) for part in (genetic, residual)]
    y = vectors * np.sqrt(values.clip(0)) @ draws[0] + draws[1] + 10
    return pd.DataFrame(
        np.where(random.random(y.shape) < empty, np.nan, y), g.samples, list("abcdefghijkl")[: y.shape[1]]
    )


class Twin:
    """The model written out among the records, column after column."""

    def __init__(self, matrix, y, weight, fixed, genetic, residual):
        self.seen = ~np.isnan(y.T.ravel())
        self.spread = 1 / np.sqrt(np.where(self.seen, weight.T.ravel(), 1))
        self.whole = np.kron(genetic, matrix) + np.kron(residual, np.eye(len(y))) * np.outer(self.spread, self.spread)
        covariance, self.design = self.whole[np.ix_(self.seen, self.seen)], block_diag(*fixed)
        inverse, x, self.y = np.linalg.inv(covariance), self.design[self.seen], y.T.ravel()[self.seen]
        self.regression = np.linalg.solve(x.T @ inverse @ x, x.T @ inverse)
        self.p = inverse - inverse @ x @ self.regression
        log_dets = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(x.T @ inverse @ x)[1]
        self.log_likelihood = -(log_dets + self.y @ self.p @ self.y) / 2

    def expected(self):
        return self.design @ self.regression @ self.y + self.whole[:, self.seen] @ self.p @ self.y


@pytest.fixture(scope="module")
def g(lines):
    return lines.g.filled()


@pytest.fixture(scope="module")
def fitted(g):
    return MultiTrait().fit(g, simulated(g))


@pytest.mark.parametrize("solver", [solvers.AmongRecords, solvers.AmongEmptyCells, solvers.LowRank])
def test_each_solver_gives_the_twins_likelihood_and_slopes(g, solver, monkeypatch):
    random, matrix, y = np.random.default_rng(1), kinship(g[:40]), simulated(g[:40]).dropna(how="all").to_numpy()
    matrix = matrix[: len(y), : len(y)] + 0.01 * np.eye(len(y))
    weight = random.uniform(0.5, 2, (len(y), 1 if solver is solvers.AmongEmptyCells else 3)) * ~np.isnan(y)
    fixed = [np.column_stack([np.ones(len(y)), random.normal(size=(len(y), count))]) for count in (0, 2, 1)]
    monkeypatch.setattr(likelihood, "cheapest_solver", solver)
    ours = likelihood.Likelihood.of(matrix, np.nan_to_num(y), weight, fixed, np.zeros(3))
    point, move = np.array([GENETIC, RESIDUAL]), 1e-5 * np.array([RESIDUAL - 0.3, GENETIC + 0.2])
    twin, above, below = (Twin(matrix, y, weight, fixed, *point + k * move).log_likelihood for k in (0, 1, -1))
    state = ours.at(point)
    assert state.log_likelihood == pytest.approx(twin, abs=1e-4)
    assert np.vdot(state.slopes, move) == pytest.approx((above - below) / 2, rel=1e-4)


@pytest.mark.parametrize("counts", [(0, 0), (1, 0), (0, 1), (2, 1)])
def test_factors_give_the_same_inverse_as_the_dense_matrix(g, counts):
    random = np.random.default_rng(3)
    weight = random.uniform(0.5, 2, (9, 20)) * (random.random((9, 20)) < 0.7)
    solver, loadings = solvers.AmongRecords(kinship(g[:20]), weight), [random.normal(size=(9, k)) for k in counts]
    covariances = [part @ part.T + np.diag(random.uniform(0.1, 1, 9)) for part in loadings]
    quick, dense = solver.invert(*covariances, loadings), solver.invert(*covariances)
    for name in ("log_det", "genetic_traces", "residual_traces"):
        assert_allclose(getattr(quick, name), getattr(dense, name), atol=1e-4)
    assert_allclose(quick.solve(weight), dense.solve(weight), atol=1e-4)


def test_predictions_and_errors_equal_the_twins_with_weights_and_covariates(g):
    random, y = np.random.default_rng(2), simulated(g)[:120].dropna(how="all")
    weight = pd.DataFrame(random.uniform(0.5, 2, y.shape), y.index, y.columns)
    age = pd.DataFrame({"age": random.normal(size=len(y))}, y.index)
    model = MultiTrait().fit(g, y[::-1], weight[["c", "b", "a"]], covariates=age)
    known = g.select(samples=y.index)
    genetic, weight = model.covariances_[0] / model.diagonal_, weight / weight[y.notna()].mean()
    fixed = [np.column_stack([np.ones(len(y)), age - age[y[name].notna()].mean()]) for name in y]
    twin = Twin(kinship(known), y.to_numpy(), weight.to_numpy(), fixed, genetic, model.covariances_[1])
    assert_allclose(model.completed_.loc[y.index].to_numpy().T.ravel(), twin.expected(), atol=1e-5)
    cross, own = kinship_with(g[150:151], known)
    shared = np.kron(genetic, cross)[:, twin.seen]
    assert_allclose(model.breeding_values(g[150:151])[0], shared @ twin.p @ twin.y, atol=1e-5)
    errors = own * genetic - shared @ twin.p @ shared.T
    assert_allclose(model.error_covariances(g[150:151])[0], errors, atol=1e-5)
    assert_allclose(model.reliability(g[150:151])[0], 1 - np.diag(errors / own / genetic), atol=1e-4)


@pytest.mark.parametrize("error_variance", [None, 0.9])
def test_one_column_gives_gblup(g, error_variance):
    y, weight = simulated(g)["a"], pd.Series(np.linspace(0.5, 2, len(g)), g.samples)
    extras = {"error_variance": error_variance and error_variance / weight}
    ours, theirs = MultiTrait().fit(g, y.to_frame(), weight, **extras), GBLUP().fit(g, y, weight, **extras)
    assert_allclose(ours.predict(g)[:, 0], theirs.predict(g), atol=3e-3)
    assert_allclose(ours.reliability(g)[:, 0], theirs.reliability(g), atol=3e-3)
    assert ours.residual_covariance_.iloc[0, 0] == pytest.approx(theirs.residual_variance_, rel=3e-3)
    assert ours.heritabilities_["at_boundary"].item() == bool(error_variance)


def test_results_do_not_depend_on_units(g, fitted):
    scale = np.array([1e6, -1e-4, 1])
    model = MultiTrait().fit(g, simulated(g) * scale + [0, 5, 1e5])
    assert_allclose(model.breeding_values(g) / scale, fitted.breeding_values(g), atol=1e-5)
    assert_allclose(model.correlations_["genetic_se"], fitted.correlations_["genetic_se"], rtol=1e-4)


def test_the_low_rank_likelihood_is_near_the_exact_one_and_its_effects_are_exact(g, monkeypatch):
    matrix, y = kinship(g), simulated(g).to_numpy()
    exact = fit_columns(matrix, y, orders=("unstructured", "unstructured"))
    monkeypatch.setattr(likelihood, "cheapest_solver", lambda *given: solvers.LowRank(*given, rank=60))
    rough = fit_columns(matrix, y, orders=("unstructured", "unstructured"))
    assert (np.abs(rough.genetic - exact.genetic) < 1.5 * np.linalg.norm(exact.error_root[:, 0], axis=0)).all()
    genetic = rough.genetic / matrix.diagonal().mean()
    twin = Twin(matrix, y, np.ones_like(y), [np.ones((len(y), 1))] * 3, genetic, rough.residual)
    assert_allclose(rough.expected.T.ravel(), twin.expected(), atol=1e-4)


def test_a_large_table_ends_with_more_eigenvectors_than_it_searched_with(g, monkeypatch):
    matrix, y = kinship(g), simulated(g, 2 * GENETIC, RESIDUAL / 2).to_numpy()
    monkeypatch.setattr(likelihood, "cheapest_solver", lambda *given: solvers.LowRank(*given, rank=30))
    refined = fit_columns(matrix, y)
    monkeypatch.undo()
    exact = fit_columns(matrix, y, orders=order_pair(refined.structures.iloc[0, :2]))
    assert_allclose(refined.genetic, exact.genetic, atol=0.05)


HARD = {
    "no line in every column": lambda y: y.mask(np.arange(len(y))[:, None] % 3 == np.arange(3)),
    "two columns share no line": lambda y: y.assign(a=y["a"][:80], b=y["b"][80:]),
    "a column without variance": lambda y: y.assign(b=0.1),
    "a column with one record": lambda y: y.assign(b=y["b"][:1]),
    "a column with five records": lambda y: y.assign(b=y["b"][:5]),
    "no variance at all": lambda y: 0 * y + 3,
    "a duplicated column": lambda y: y.assign(b=y["a"]),
    "a column that is the sum of two": lambda y: y.assign(d=y["a"] + y["b"]),
    "a line without records": lambda y: y.mul(np.r_[np.nan, np.ones(len(y) - 1)], axis=0),
    "more columns than lines": lambda y: pd.DataFrame(np.random.default_rng(0).normal(size=(8, 10)), y.index[:8]),
}


@pytest.mark.parametrize("case", HARD)
def test_hard_tables_give_valid_estimates(g, case):
    y = HARD[case](simulated(g, empty=0))
    model = MultiTrait().fit(g, y)
    for covariance in (*model.covariances_, *model.error_covariances(g[:3])):
        assert np.linalg.eigvalsh(covariance).min() > -1e-9
    assert np.isfinite(model.predict(g)).all()
    assert model.completed_.notna().all(axis=None)
    pd.testing.assert_frame_equal(model.completed_.where(y.notna()), y)
    pair = model.correlations_.iloc[0]
    if case == "two columns share no line":
        assert (pair["lines"], np.isnan(pair["residual"]), pair["genetic_se"] > 0.2) == (0, True, True)
    if case == "a duplicated column":
        assert (pair["at_boundary"], pair["genetic"], pair["genetic_se"]) == (True, pytest.approx(1, abs=0.005), 0)
        assert np.corrcoef(model.predict(g)[:, 0], GBLUP().fit(g, y["a"]).predict(g))[0, 1] > 0.95
    if case in ("a column without variance", "a column with one record"):
        assert_allclose(model.predict(g)[:, 1], y["b"].mean())
        assert np.isnan(pair["genetic"])
        assert "mean alone" in model.notes_[0]


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda y: y.assign(b="tall"), {}, "finite numbers"),
        (lambda y: y.assign(b=np.inf), {}, "finite numbers"),
        (lambda y: y.assign(b=np.nan), {}, "No genotyped sample has a record"),
        (lambda y: y[["a", "a"]], {}, "same name"),
        (lambda y: pd.concat([y, y]), {}, "several phenotypes"),
        (lambda y: y.rename(index="x{}".format), {}, "Only 0 sample"),
        (lambda y: y, {"sample_weight": -np.ones(160)}, "not negative"),
        (lambda y: y, {"sample_weight": np.ones((160, 2))}, "shape"),
    ],
)
def test_bad_tables_are_refused(g, change, arguments, message):
    with pytest.raises(InputError, match=message):
        MultiTrait().fit(g, change(simulated(g)), **arguments)


def test_an_order_is_obeyed_or_refused(g):
    model = MultiTrait(order=(1, 0)).fit(g.to_numpy(), simulated(g).to_numpy())
    assert (model.order_, model.residual_covariance_.iloc[0, 1]) == ((1, 0), 0)
    with pytest.raises(InputError, match="number of factors"):
        MultiTrait(order="full").fit(g, simulated(g))


def test_a_saved_model_gives_the_same_results(g, fitted, tmp_path):
    save_model(fitted, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert_allclose(loaded.predict(g), fitted.predict(g))
    assert_allclose(loaded.reliability(g), fitted.reliability(g), atol=1e-5)
    pd.testing.assert_frame_equal(loaded.correlations_, fitted.correlations_)


def test_wheats_covariances_equal_gemmas(shared):
    reference = pd.read_csv(shared / "reference/multi_trait/wheat_covariances.tsv", sep="\t", index_col=[0, 1])
    y = pd.read_csv(shared / "data/wheat/phenotypes.csv", index_col=0)[reference.columns]
    model = MultiTrait().fit(gptools.read_genotypes(shared / "data/wheat/genotypes.csv"), y)
    assert_allclose(model.genetic_covariance_, reference.loc["genetic"], atol=0.01)
    assert_allclose(model.residual_covariance_, reference.loc["residual"], atol=0.01)


def test_two_clusters_of_environments_are_found_where_one_factor_gains_nothing():
    """In the simulated demo, the two dry trials have the same genetic values, and so have the two irrigated ones."""
    g, plots = gptools.read_genotypes(ROOT / "data/season_array.vcf.gz"), pd.read_csv(ROOT / "data/season_plots.csv")
    table = plots.pivot_table("Yield", "sample", plots["water"] + plots["year"].astype("str"))
    correlation = MultiTrait().fit(g, table[table.index.isin(g.samples)]).genetic_correlation_
    assert min(correlation.loc["dry2025", "dry2026"], correlation.loc["irrigated2025", "irrigated2026"]) > 0.9
    assert correlation.loc["dry2025", "irrigated2026"] < 0.8
