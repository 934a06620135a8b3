"""Against stored results of the R package rrBLUP on simulated lines; see rrblup/results.R.

rrBLUP finds the variance ratio to about four digits, which sets the tolerances.
"""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gptools import Genotypes, gwas, models, selection
from gptools.genotypes import marker_table
from gptools.kinship import kinship
from gptools.mixed.additive import covariate_effects
from gptools.training import Training


def stored(name):
    return pd.read_csv(Path(__file__).parent / "rrblup" / f"{name}.csv", index_col=0)


LINES = stored("simulated")
G = Genotypes.from_numpy(LINES.iloc[:, 3:], samples=LINES.index, markers=marker_table(LINES.columns[3:]))
Y, AGE = LINES["y"].dropna(), LINES[["age"]]


def test_the_kinship_is_that_of_a_mat():
    assert_allclose(kinship(G.select(samples=Y.index))[:5], stored("kinship"), atol=1e-7)


def test_gblup_is_mixed_solve():
    model, estimates = models.GBLUP().fit(G, Y, covariates=AGE), stored("estimates")["value"]
    assert model.genetic_variance_ == pytest.approx(estimates["Vu"], rel=1e-4)
    assert model.residual_variance_ == pytest.approx(estimates["Ve"], rel=1e-4)
    assert model.mean_ == pytest.approx(estimates["mean"], rel=1e-7)
    young, old = covariate_effects(Training.of(G, Y, covariates=AGE), [[30], [31]])
    assert old - young == pytest.approx(estimates["age"], rel=1e-5)
    assert_allclose(model.breeding_values(G), stored("lines")["blup"], atol=2e-5)
    assert_allclose(model.prediction_error_variance(G), stored("lines")["se"] ** 2, rtol=1e-4)


def test_marker_effects_are_those_of_mixed_solve():
    model, estimates = models.RRBLUP().fit(G, Y, covariates=AGE), stored("estimates")["value"]
    assert model.penalty_ == pytest.approx(estimates["Ve"] / estimates["marker_Vu"], rel=1e-4)
    assert_allclose(model.effects_, stored("markers")["effect"], atol=1e-6)


@pytest.mark.parametrize("n_pcs", [0, 2])
def test_the_mixed_model_scan_is_gwas_with_p3d(n_pcs):
    assert_allclose(gwas.mlm(G, Y, n_pcs=n_pcs)["neg_log10_p"], stored("markers")[f"score_{n_pcs}"], atol=1e-4)


def test_a_fold_of_forward_selection_keeps_the_markers_that_refitting_keeps():
    trace = selection.forward_select(G, Y, G.markers.index, folds=LINES["valid"], stop_share=1).trace
    found, expected = trace.query("fold == 1"), stored("selection")
    assert found["marker"].tolist() == expected.index.tolist()
    assert_allclose(found["validation_r"], expected["validation_r"], atol=1e-6)
