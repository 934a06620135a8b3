from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from datasets import dataset

from gptools import Genotypes, InputError, Predictor, design_panel, ld, predict, simulate
from gptools.genotypes import marker_table
from gptools.models import BayesianRegression
from gptools.panel import search
from gptools.validation import baselines


@pytest.mark.parametrize("with_map", [True, False])
def test_the_search_is_plain_greedy_selection(lines, with_map):
    g = lines.g.filled() if with_map else replace(lines.g, markers=marker_table(lines.g.markers.index)).filled()
    effects, z = np.random.default_rng(0).normal(size=(400, 2)), g.dosages(centre=g.means).astype(float)
    stretch, across = search._stretches(g)
    s = z @ z.T * np.where(stretch[:, None] == stretch, 1, across)
    s += search.RIDGE * np.diag(s).mean() * np.eye(400)
    target, chosen = s @ effects, [7]

    def explained(markers):
        return (target[markers] * np.linalg.solve(s[np.ix_(markers, markers)], target[markers])).sum()

    while len(chosen) < 20:
        chosen.append(max(set(range(400)) - set(chosen), key=lambda marker: explained([*chosen, marker])))
    order = search.choose(g, effects, 20, include=np.array([7]), allowed=np.ones(400, bool))
    assert order.positions.tolist() == chosen
    np.testing.assert_allclose(order.effects(20), np.linalg.solve(s[np.ix_(chosen, chosen)], target[chosen]), atol=1e-3)


def test_a_small_panel_reproduces_the_full_model_from_its_markers_alone(lines):
    y, new = lines.y[::2], lines.g[1::2]
    panel = design_panel(lines.g, y, size=40)
    predicted = panel.predict(new.select(markers=panel.markers))
    assert predicted.index.equals(new.samples)
    assert np.corrcoef(predicted, BayesianRegression().fit(lines.g, y).predict(new))[0, 1] > 0.97
    assert panel.predict(lines.g[::2]).mean() == pytest.approx(y.mean(), abs=0.01)
    assert design_panel(lines.g, y, size=10).markers == panel.markers[:10]


def test_rules_backups_and_favourable_alleles(lines):
    free = design_panel(lines.g, lines.y.rename("y"), size=20)
    wanted = [name for name in lines.g.markers.index if name not in free.markers][:2]
    panel = design_panel(
        lines.g, lines.y.rename("y"), size=20, include=wanted, exclude=free.markers[:3], lower_is_better=["y"]
    )
    table = panel.table.dropna(subset="backup")
    assert panel.markers[:2] == wanted
    assert not {*free.markers[:3]} & {*panel.markers, *table["backup"]}
    assert not {*panel.markers} & {*table["backup"]}
    own, backup = (
        ld.standardised(lines.g, lines.g.markers.index.get_indexer(table[name])) for name in ("marker", "backup")
    )
    np.testing.assert_allclose(np.square((own * backup).sum(axis=1)), table["backup_r2"], atol=1e-4)
    assert ((table["favourable_allele"] == table["alt"]) == (table["effect"] < 0)).all()


def test_one_panel_serves_several_traits_and_classes(lines):
    other = simulate.trait(lines.g, h2=0.9, n_qtl=3, seed=9)
    traits = pd.DataFrame({"a": lines.y, "b": 1000 * other.phenotype[10:], "c": other.as_classes(["x", "y"], [1, 1])})
    predicted = design_panel(lines.g, traits, size=30).predict(lines.g)
    assert predicted[["a", "b"]].corrwith(traits[["a", "b"]]).min() > 0.8
    assert (predicted["c"] == traits["c"]).mean() > 0.8


def test_a_class_panel_learns_that_heterozygotes_look_like_one_homozygote():
    g = simulate.population(n_samples=300, n_markers=400, inbred=False).genotypes
    first, second = g.to_numpy()[:, np.flatnonzero(np.abs(g.means - 1) < 0.1)[[0, -1]]].T
    y = pd.Series(np.select([first == 0, second == 0], ["albino", "brown"], "black"), g.samples)
    assert (design_panel(g, y[::2], size=12).predict(g[1::2]) == y[1::2]).mean() > 0.95


def test_sizes(lines):
    assert len(design_panel(lines.g.take(markers=slice(50)), lines.y, size=384).markers) == 50
    with pytest.raises(InputError, match="cannot be designed"):
        design_panel(lines.g, lines.y, size=1, include=lines.g.markers.index[:2])


@pytest.mark.parametrize("classes", [False, True])
def test_a_saved_panel_holds_no_genotypes(lines, tmp_path, classes):
    data = dataset(lines.g, lines.trait.as_classes(["a", "b"], [1, 1]) if classes else lines.y)
    (model,) = design_panel(data.genotypes, data.samples["phenotype"], size=30).models.values()
    Predictor.from_fitted(model, data.everyone, data.folds, baselines(data.folds).query("model == 'GBLUP'")).save(
        tmp_path
    )
    assert '"calls"' not in (tmp_path / "manifest.json").read_text()
    with np.load(tmp_path / "weights.npz") as arrays:
        assert not any(160 in array.shape or array.shape == (30, 40) for array in arrays.values())
    opposite = Genotypes.from_numpy(2.0 * (lines.g.means < 1)[None], markers=lines.g.markers)
    assert predict(tmp_path, opposite)["far_from_training"].all()
    assert predict(tmp_path, lines.g)["far_from_training"].mean() <= 0.01


def test_an_order_sheet_says_how_to_supply_unknown_alleles(lines):
    assert "note" not in design_panel(lines.g, lines.y, size=5).table
    bare = Genotypes.from_numpy(lines.g.to_numpy(), samples=lines.g.samples)
    assert design_panel(bare, lines.y, size=5).table["note"].str.contains("a map with the columns ref and alt").all()
