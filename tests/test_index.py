import numpy as np
import pandas as pd
import pytest
from studies import command, demo_phenotypes, write_study

from gptools import InputError
from gptools.index import SelectionIndex, selection_intensity
from gptools.study import Study
from gptools.study.config.stages import STAGES
from gptools.study.output.results import basis_of

TRAITS = ["Yield", "Height", "Protein"]
UNITS = np.array([0.5, 800, 0.01])
GENETIC = np.array([[1, 0.6, -0.4], [0.6, 1, 0], [-0.4, 0, 1]]) * np.outer(UNITS, UNITS)
RESIDUAL = np.diag([2, 0.5, 1] * UNITS**2)
REGRESSION = GENETIC @ np.linalg.inv(GENETIC + RESIDUAL)


@pytest.fixture(scope="module")
def unrelated():
    """The true values of many unrelated lines, and their BLUPs from one record of each trait."""
    rng = np.random.default_rng(1)
    true, noise = (rng.normal(size=(100_000, 3)) @ np.linalg.cholesky(matrix).T for matrix in (GENETIC, RESIDUAL))
    return pd.DataFrame(true, columns=TRAITS), pd.DataFrame((true + noise) @ REGRESSION.T, columns=TRAITS)


def realised(index, true, values):
    return true.loc[index.merit(values).nlargest(len(true) // 10).index].mean() - true.mean()


@pytest.mark.parametrize(
    "goal",
    [
        {"weights": {"Yield": 100, "Protein": 2000}},
        {"weights": {"Yield": 1}, "hold": ["Height"]},
        {"desired_gains": {"Yield": 0.4, "Protein": 0.002}, "hold": ["Height"]},
    ],
)
def test_the_expected_response_is_realised(unrelated, goal):
    index = SelectionIndex.of(unrelated[1], **goal)
    response = index.response(0.1)
    np.testing.assert_allclose(realised(index, *unrelated) / UNITS, response / UNITS, atol=0.03)
    assert response["Yield"] > 0.2
    assert (response["Height"] == 0) == ("hold" in goal)
    if "desired_gains" in goal:
        assert response["Yield"] / response["Protein"] == pytest.approx(200)


def test_a_held_trait_gives_kempthorne_and_nordskogs_index(unrelated):
    worth, inverse, held = np.array([100, 0, 2000]), np.linalg.inv(GENETIC + RESIDUAL), GENETIC[:, [1]]
    restriction = inverse @ held @ np.linalg.inv(held.T @ inverse @ held) @ held.T
    on_phenotypes = (np.eye(3) - restriction) @ inverse @ GENETIC @ worth
    index = SelectionIndex.of(unrelated[1], dict(zip(TRAITS, worth, strict=True)), hold=["Height"])
    np.testing.assert_allclose(index.coefficients @ REGRESSION, on_phenotypes, rtol=0.03)


def test_the_reliability_is_the_squared_correlation_with_the_true_merit(unrelated):
    true, values = unrelated
    index = SelectionIndex.of(values, {"Yield": 100, "Height": -0.03})
    errors = (GENETIC - REGRESSION @ GENETIC)[None]
    stated = index.reliability(errors, np.ones(1), pd.DataFrame(GENETIC, TRAITS, TRAITS))
    assert stated[0] == pytest.approx(index.merit(true).corr(index.merit(values)) ** 2, abs=0.01)


def test_weights_per_genetic_sd():
    values = pd.DataFrame({"a": [2.0, 0], "b": [3.0, 0]})
    index = SelectionIndex.of(values, {"a": 1, "b": -2}, genetic_sd={"a": 4, "b": 3})
    assert index.merit(values).tolist() == [-1.5, 0]
    assert index.response(0.5)["b"] == pytest.approx(-1.5 * selection_intensity(0.5))


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({}, "either weights or desired gains"),
        ({"weights": {"c": 1}}, 'no breeding values of "c"'),
        ({"weights": {"a": 1}, "hold": "b"}, "Nothing can be gained"),
        ({"desired_gains": {"a": 1, "b": -1}}, "tied to each other"),
        ({"desired_gains": {"flat": 1}}, "do not differ"),
    ],
)
def test_an_impossible_goal_is_refused(goal, message):
    with pytest.raises(InputError, match=message):
        SelectionIndex.of(pd.DataFrame({"a": [1.0, 2, 4], "b": [2.0, 4, 8], "flat": 0.0}), **goal)


def test_check_questions_a_weight_against_lower_is_better(tmp_path):
    phenotypes = demo_phenotypes().assign(Lodging=lambda table: table["Yield"].to_numpy()[::-1])
    merit = {"economic_weights": {"Lodging": 3, "Yield": 200}}
    path = write_study(tmp_path, phenotypes, traits=["Yield"], lower_is_better=["Lodging"], merit=merit)
    assert "its weight of 3 makes the index favour high values. Did you mean -3?" in command("check", path).output

    study, other = Study.open(path), Study.open(path, {"merit.hold": ["Lodging"]})
    assert not study.skip_reason(STAGES["merit"], "Yield")
    changed = [
        name for name, spec in STAGES.items() if basis_of(spec, study, "Yield") != basis_of(spec, other, "Yield")
    ]
    assert changed == ["merit", "crosses"]
    with pytest.raises(InputError, match="only one of"):
        Study.open(path, {"index": {"Yield": 1}})
