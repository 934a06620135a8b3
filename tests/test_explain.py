import tracemalloc

import every_model
import numpy as np
import pytest
from scipy.special import softmax
from xgboost import XGBClassifier

from gptools import Genotypes, explain, models
from gptools.models.storage import KINDS

IN_PROBABILITIES = models.RandomForestClassifier | models.RKHSClassifier


def total(explanation):
    return explanation.values.sum(axis=1) + explanation.base_values


@pytest.mark.parametrize("kind", KINDS)
def test_shap_values_add_up_to_the_prediction(kind):
    model, g = every_model.predictor(kind).model, every_model.population()[:8]
    explanation = explain.explanation(model, g)
    added, output = total(explanation), getattr(model, "predict_proba", model.predict)(g)
    if hasattr(model, "classes_") and not isinstance(model, IN_PROBABILITIES):
        added = softmax(added, axis=1)
    spread = np.ptp(output, axis=0).max()
    assert spread > 0
    np.testing.assert_allclose(added, output, atol=spread * (0.1 if "Network" in kind else 1e-3))  # ReLU has kinks.
    assert list(explanation.feature_names) == model.markers_.index.tolist()


@pytest.mark.parametrize("n_classes", [2, 9])
@pytest.mark.parametrize("one_hot", [False, True])
def test_xgboosts_classes_add_up(lines, n_classes, one_hot):
    y = lines.trait.as_classes(list("abcdefghi")[:n_classes], range(1, n_classes + 1))
    model = models.XGBoostClassifier(XGBClassifier(n_estimators=5), one_hot=one_hot, max_markers=40).fit(lines.g, y)
    explanation = explain.explanation(model, lines.g)
    np.testing.assert_allclose(softmax(total(explanation), axis=1), model.predict_proba(lines.g), atol=1e-5)
    assert list(explain.by_class(explanation)) == list(model.classes_)


def test_a_summary_is_the_whole_explanation_in_less_memory(monkeypatch):
    rng = np.random.default_rng(0)
    g = Genotypes.from_numpy(rng.binomial(2, 0.3, (90, 3000)))
    model = models.GBLUPClassifier().fit(g, (g.to_numpy()[:, :5].sum(axis=1) % 4).astype(int))
    whole = explain.explanation(model, g)
    monkeypatch.setattr(explain, "VALUES_AT_ONCE", 50_000)
    tracemalloc.start()
    table, strongest = explain.summary(model, g, top=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    kept = g.markers.index.get_indexer(strongest.feature_names)
    assert peak < whole.values.nbytes / 2
    assert set(table["shap"].nlargest(3).index) <= set(kept)
    np.testing.assert_allclose(table["shap"], np.abs(whole.values).mean(axis=0).sum(axis=1))
    np.testing.assert_allclose(strongest.values, whole.values[:, kept])
    np.testing.assert_array_equal(strongest.data, g.to_numpy()[:, kept])
