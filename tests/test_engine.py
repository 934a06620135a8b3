import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

from gptools._numerics.elimination import Factors, Layout
from gptools.kinship import kinship
from gptools.mixed import engine, reml
from gptools.mixed.engine import Term, indicators


def twin(y, fixed, designs, relationships, variances, weight):
    """The textbook formulas: the restricted deviance, the effects and their error variances."""
    parts = [v * k @ z.T for z, k, v in zip(designs, relationships, variances, strict=False)]
    covariance = sum(z @ part for z, part in zip(designs, parts, strict=True)) + np.diag(variances[-1] / weight)
    inverse = np.linalg.inv(covariance)
    fixed_covariance = np.linalg.inv(fixed.T @ inverse @ fixed)
    p = inverse - inverse @ fixed @ fixed_covariance @ fixed.T @ inverse
    deviance = np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(fixed_covariance)[1] + y @ p @ y
    errors = [np.diag(v * k - part @ p @ part.T) for k, v, part in zip(relationships, variances, parts, strict=False)]
    return deviance, [part @ p @ y for part in parts], errors, fixed_covariance


@pytest.mark.parametrize("n_dense", [0, 30])
def test_sparse_factors_agree_with_dense_algebra(n_dense):
    rng = np.random.default_rng(n_dense)
    design = sparse.random_array((700, 600), density=0.004, rng=rng)
    matrix = sparse.csr_array(design.T @ design + sparse.eye_array(600))
    layout = Layout(matrix, rng.permutation(600)[:n_dense])
    assert 300 < layout.n_sparse < 600
    entries, values = matrix.tocoo(), layout.zeros()
    places = layout.places(entries.row, entries.col)
    values[places] = entries.data
    factors, inverse, right = Factors(layout, values), np.linalg.inv(matrix.toarray()), rng.normal(size=(600, 3))
    assert factors.log_det == pytest.approx(-np.linalg.slogdet(inverse)[1])
    np.testing.assert_allclose(factors.solve(right), inverse @ right, atol=1e-12)
    np.testing.assert_allclose(factors.selected_inverse()[places], inverse[entries.row, entries.col], atol=1e-12)


@pytest.mark.parametrize(("n_records", "given_as"), [(150, "covariance"), (260, "covariance"), (200, "precision")])
def test_the_fit_is_the_maximum_of_the_textbook_likelihood(lines, n_records, given_as):
    rng = np.random.default_rng(n_records)
    relationship = kinship(lines.g) + 0.05 * np.eye(160)
    designs = [indicators(rng.integers(size, size=n_records), size) for size in (160, 40)]
    fixed, weight = np.column_stack([np.ones(n_records), rng.normal(size=n_records)]), rng.uniform(1, 3, n_records)
    y = designs[0] @ np.linalg.cholesky(relationship) @ rng.normal(size=160) + designs[1] @ rng.normal(size=40)
    y = 500 + 30 * (y + rng.normal(size=n_records) / np.sqrt(weight))
    line = Term(designs[0], covariance=relationship)
    if given_as == "precision":
        inverse, some = np.linalg.inv(relationship), rng.permutation(160)[:50]
        block = inverse[np.ix_(some, some)].copy()
        inverse[np.ix_(some, some)] = 0
        line = Term(designs[0], precision=sparse.csr_array(inverse), dense_block=(some, block))
    fit = engine.fit(y, fixed, {"line": line, "block": Term(designs[1])}, weight, enough_gain=1e-7)

    def slowly(variances):
        return twin(y, fixed, [z.toarray() for z in designs], [relationship, np.eye(40)], variances, weight)

    found = np.array([*fit.variances.values(), fit.residual_variance])
    best = minimize(lambda point: slowly(np.exp(point))[0], np.log(found), method="L-BFGS-B", options={"eps": 1e-5})
    np.testing.assert_allclose(found, np.exp(best.x), rtol=3e-3)
    _, effects, errors, fixed_covariance = slowly(found)
    for name, effect, error in zip(fit.variances, effects, errors, strict=True):
        np.testing.assert_allclose(fit.effects[name], effect, atol=0.05)
        np.testing.assert_allclose(fit.error_variances(name), error, rtol=3e-3)
        np.testing.assert_allclose(fit.error_covariances(name, np.eye(len(error))).diagonal(), error, rtol=3e-3)
    np.testing.assert_allclose(engine.prior(line).error_variances("prior"), relationship.diagonal(), rtol=1e-3)
    np.testing.assert_allclose(fit.fixed_covariance, fixed_covariance, rtol=3e-3, atol=1e-3)
    np.testing.assert_allclose(fit.fixed_error_variances, fixed_covariance.diagonal(), rtol=3e-3)
    assert not fit.at_boundary


def test_gblup_is_the_case_of_one_term(lines):
    y, fixed, relationship = lines.y.to_numpy(), np.ones((160, 1)), kinship(lines.g)
    short = reml.fit_kernel(relationship, y, fixed)
    fit = engine.fit(y, fixed, {"line": Term(sparse.eye_array(160, format="csr"), relationship)}, enough_gain=1e-8)
    assert fit.variances["line"] == pytest.approx(short.genetic_variance, rel=1e-3)
    np.testing.assert_allclose(fit.effects["line"], relationship @ short.coefficients, atol=1e-3 * y.std())


def test_standard_errors_are_those_of_a_balanced_analysis_of_variance():
    rng = np.random.default_rng(1)
    y = (rng.normal(size=(300, 1)) + rng.normal(size=(300, 4))).ravel()
    fit = engine.fit(y, np.ones((1200, 1)), {"line": Term(indicators(np.arange(1200) // 4, 300))}, enough_gain=1e-8)
    within, between = y.reshape(300, 4).var(axis=1, ddof=1).mean(), 4 * y.reshape(300, 4).mean(axis=1).var(ddof=1)
    assert (fit.variances["line"], fit.residual_variance) == pytest.approx(((between - within) / 4, within), rel=1e-4)
    errors = {"line": np.sqrt(2 * between**2 / 299 + 2 * within**2 / 900) / 4, "residual": within * np.sqrt(2 / 900)}
    assert fit.standard_errors == pytest.approx(errors, rel=1e-3)


@pytest.mark.parametrize("case", ["no block variance", "constant", "no error", "the same term twice", "floor"])
def test_variances_at_their_boundary_stay_positive_and_are_named(case):
    rng = np.random.default_rng(2)
    noise, effects = rng.normal(size=(100, 3)), rng.normal(size=(100, 1))
    y = {
        "no block variance": noise - noise.mean(axis=1, keepdims=True),
        "constant": 0 * noise + 7,
        "no error": 0 * noise + effects,
    }.get(case, noise + effects).ravel()
    terms = {"block": Term(indicators(np.arange(300) // 3, 100))}
    if case == "the same term twice":
        terms["again"] = terms["block"]
    fit = engine.fit(y, np.ones((300, 1)), terms, residual_floor=2 * (case == "floor"))
    assert min(*fit.variances.values(), fit.residual_variance) > 0
    assert fit.fixed_effects[0] == pytest.approx(y.mean(), abs=1e-6)
    expected = {"no block variance": "block", "no error": "residual", "floor": "residual"}
    if case in expected:
        assert fit.at_boundary == (expected[case],)
    if case == "floor":
        assert fit.residual_variance == pytest.approx(2)
    if case == "the same term twice":
        assert sum(fit.variances.values()) == pytest.approx(effects.var(), rel=0.25)
