import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gptools import InputError, formulas
from gptools.formulas import FORMULAS, PARAMETERS

ONE = {"n": 1000, "h2": 0.5, "me": 1000, "ne": 500, "n_markers": 5000, "expected_norm": 0.5, "slope": 0.5}
TWO = {"n_a": 800, "n_b": 2000, "h2_a": 0.5, "h2_b": 0.3, "me_ac": 900, "me_bc": 1500}
TWO |= {"rg_ab": 0.6, "rg_ac": 0.7, "rg_bc": 0.4, "b_ac": 0.9, "b_bc": 0.8}
GROWING = [formula for formula in FORMULAS.values() if "n" in formula.parameters]

counts, shares = st.floats(10, 30_000), st.floats(0.01, 0.99)


def arguments(formula, *, without=None, **changes):
    return {name: (ONE | TWO | changes)[name] for name in formula.parameters if name != without}


def test_reference_values(shared):
    cases = json.loads((shared / "reference/formulas.json").read_text())
    with pytest.warns(UserWarning, match="genetic correlations") as caught:
        found = [getattr(formulas, case["formula"])(**case["arguments"]) for case in cases]
    assert len(caught) == 1
    assert {case["formula"] for case in cases} == set(FORMULAS)
    for case, r in zip(cases, found, strict=True):
        assert r == pytest.approx(case["r"], abs=1e-6 if case["formula"] == "wientjes" else 1e-9)


@given(n=counts, h2=shares, me=counts, ne=counts, n_markers=counts, expected_norm=shares, slope=shares)
def test_one_population_formulas_equal_their_printed_forms(n, h2, me, ne, n_markers, expected_norm, slope):
    values = dict(locals())
    penalty, b, odds = me / (h2 * np.log(2 * ne)), n_markers / (n_markers + me), h2 / (1 - h2)
    alpha = 1 + 2 * penalty / n
    root = np.sqrt(alpha)
    squares = {
        "daetwyler": n * h2 / (n * h2 + me),
        "goddard_2009": 1 - penalty / (2 * n * root) * np.log((1 + alpha + 2 * root) / (1 + alpha - 2 * root)),
        "goddard_2011": b * (n * b * h2 / me) / (1 + n * b * h2 / me),
        "rabier": odds / (me / n + odds),
        "rabier_ridge": odds / (expected_norm + odds),
        "de_los_campos": (1 - (1 - slope) ** 2) * h2,
        "karaman": h2 * n * h2 / (n * h2 + me),
    }
    for name, square in squares.items():
        assert FORMULAS[name](**arguments(FORMULAS[name], **values)) == pytest.approx(np.sqrt(square), abs=1e-7)


@given(n_a=counts, n_b=counts, h2_a=shares, h2_b=shares, rg_ab=st.floats(-0.3, 0.8))
def test_wientjes_equals_its_quadratic_form(n_a, n_b, h2_a, h2_b, rg_ab):
    s = np.sqrt([h2_a / TWO["me_ac"], h2_b / TWO["me_bc"]])
    v = s * [TWO["b_ac"] * TWO["rg_ac"], TWO["b_bc"] * TWO["rg_bc"]]
    matrix = np.outer(s, s) * [[1, rg_ab], [rg_ab, 1]] + np.diag([1 / n_a, 1 / n_b])
    r = formulas.wientjes(**TWO | {"n_a": n_a, "n_b": n_b, "h2_a": h2_a, "h2_b": h2_b, "rg_ab": rg_ab})
    assert r == pytest.approx(np.sqrt(v @ np.linalg.solve(matrix, v)))


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_each_limit_is_the_value_approached(formula):
    for name in formula.parameters:
        if name.startswith("rg"):
            continue
        low, high = PARAMETERS[name].lowest, PARAMETERS[name].highest
        ends = [(low, low + 1e-13), (high, 1 - 1e-13 if high == 1 else 1e300)]
        for end, near in ends[:1] if name == "ne" else ends:  # No float is near enough to infinity in its logarithm.
            at, beside = formula(**arguments(formula, **{name: [end, near]}))
            assert at == pytest.approx(beside, abs=1e-5), (name, end)


@pytest.mark.parametrize("formula", GROWING, ids=lambda formula: formula.name)
def test_no_information_gives_no_accuracy_whatever_else_is_at_a_limit(formula):
    ends = {"me": [[0], [1000], [np.inf]]}
    assert not formula(**arguments(formula, n=0, h2=[0, 1], **ends)).any()
    assert not formula(**arguments(formula, n=[-0.0, np.inf], h2=0, **ends)).any()


def test_two_copies_of_the_predicted_population_pool_their_lines():
    same = dict.fromkeys(["rg_ab", "rg_ac", "rg_bc", "b_ac", "b_bc"], 1) | {"h2_a": 0.5, "h2_b": 0.5}
    r = formulas.wientjes(**same, n_a=[0, np.inf, 0], n_b=[700, np.inf, 0], me_ac=900, me_bc=900)
    assert r == pytest.approx(formulas.daetwyler([700, np.inf, 0], 0.5, 900))


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_every_argument_broadcasts(formula):
    one = formula(**arguments(formula))
    assert isinstance(one, float)
    for name, value in arguments(formula).items():
        r = formula(**arguments(formula, **{name: np.full((2, 3), value)}))
        assert r.shape == (2, 3)
        assert r == pytest.approx(one)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"h2": 50}, r"h2 \(heritability\) must be 0 to 1, not 50"),
        ({"n": [10, -1]}, "n .* must be at least 0, not -1"),
        ({"me": np.nan}, "not nan"),
        ({"ne": 0.2}, "at least 1"),
        ({"n": "many"}, "must be a number"),
        ({"n": [1, 2], "me": [1, 2, 3]}, r"n \(2,\), me \(3,\)"),
        ({"N": 5}, "takes n, h2, me, ne"),
        ({"scale": "true"}, '"genetic" or "phenotype"'),
    ],
)
def test_impossible_values_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        formulas.goddard_2009(**arguments(formulas.goddard_2009) | change)


def test_impossible_correlations_warn_until_r_would_exceed_one():
    clash = TWO | {"rg_ab": 0.0, "rg_ac": 1, "rg_bc": 1}
    with pytest.warns(UserWarning, match="No three populations"):
        assert 0 < formulas.wientjes(**clash) < 1
    with pytest.raises(InputError, match="above 1"):
        formulas.wientjes(**clash | {"n_a": 30_000, "n_b": 30_000})


def test_scales():
    assert formulas.karaman(1000, 0.3, 500, scale="genetic") == formulas.daetwyler(1000, 0.3, 500)
    assert formulas.convert(formulas.daetwyler(1000, 0.3, 500), h2=0.3, to="phenotype") == formulas.karaman(
        1000, 0.3, 500
    )
    assert formulas.de_los_campos(0, 1, scale="genetic") == 1
    assert [name for name, formula in FORMULAS.items() if formula.scale == "phenotype"] == ["de_los_campos", "karaman"]
    with pytest.raises(InputError, match="h2 = 0"):
        formulas.convert(0.1, h2=0, to="genetic")
    with pytest.raises(InputError, match="convert"):
        formulas.wientjes(**TWO, scale="phenotype")


@given(formula=st.sampled_from(GROWING), target=shares, h2=shares, scale=st.sampled_from(["genetic", "phenotype"]))
def test_lines_needed_are_the_fewest_that_suffice(formula, target, h2, scale):
    others = arguments(formula, without="n", h2=h2) | {"scale": scale}
    n = formulas.lines_needed(formula, target, **others)
    if np.isinf(n):
        assert formulas.ceiling(formula, **others) < target + 1e-6
    else:
        assert formula(n=n - 1, **others) < target <= formula(n=n, **others) + 1e-12


def test_inverse_questions_at_their_edges():
    exact = formulas.daetwyler(1000, 0.5, 1000)
    assert formulas.lines_needed(formulas.daetwyler, [0, exact, 1], h2=0.5, me=1000).tolist() == [0, 1000, np.inf]
    assert formulas.lines_needed(formulas.daetwyler, 0.5, h2=[0, 1], me=300).tolist() == [np.inf, 100]
    assert formulas.markers_needed(formulas.goddard_2011(900, 0.4, 80, 384), n=900, h2=0.4, me=80) == 384
    others = arguments(formulas.wientjes, without="n_b")
    assert formulas.lines_needed(formulas.wientjes, formulas.wientjes(**TWO), **others) == TWO["n_b"]
    with pytest.raises(InputError, match="does not depend on the number of lines"):
        formulas.lines_needed(formulas.de_los_campos, 0.5, h2=0.5, slope=0.5)
    with pytest.raises(InputError, match="Leave out"):
        formulas.lines_needed(formulas.daetwyler, 0.5, n=10, h2=0.5, me=10)
