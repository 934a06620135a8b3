from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from datasets import dataset
from studies import command, table

from gptools import Predictor, io, models, simulate, validation


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    """Two saved models that know the first 150 of 300 lines, and a file in which ten of those are renamed."""
    folder = tmp_path_factory.mktemp("season")
    g = simulate.population(n_samples=300, n_markers=600, n_families=10, seed=4).genotypes
    g = g[np.random.default_rng(0).permutation(300)]
    trait = simulate.trait(g, h2=0.7, n_qtl=20, seed=4)
    classes = trait.as_classes(["Low", "High"], [1, 1])
    about = {"trait": "Yield", "design": {"environment": ["site"]}}
    for name, y, model in ("number", trait.phenotype, models.GBLUP()), ("class", classes, models.GBLUPClassifier()):
        data = dataset(g, y[:150], folds=3)
        errors = validation.baselines(data.folds).query("model == 'GBLUP'")
        fitted = model.fit_training(data.everyone)
        Predictor.from_fitted(fitted, data.everyone, data.folds, errors, **about).save(folder / name)
    names = pd.Index([f"again{n}" if n < 10 else name for n, name in enumerate(g.samples)], name="sample")
    io.write_genotypes(replace(g, samples=names), folder / "lines.bed")
    return SimpleNamespace(folder=folder, y=trait.phenotype.set_axis(names), classes=classes.set_axis(names))


def scored(season, tmp_path, records, *options, model="number"):
    records.to_csv(tmp_path / "new.csv")
    files = season.folder / model, season.folder / "lines.bed", "-o", tmp_path / "p.tsv"
    return command("predict", *files, "--records", tmp_path / "new.csv", *options)


def test_plots_are_adjusted_and_training_lines_are_not_scored(season, tmp_path):
    y = season.y
    plots = pd.concat(
        pd.DataFrame({"site": site, "Yield": y[rows] + effect})
        for site, effect, rows in (("north", 20, slice(0, 240)), ("south", 50, slice(200, 300)))
    )
    result = scored(season, tmp_path, plots)
    assert "140 more lines are left out" in result.output
    assert '10 lines are left out as near-duplicates of training lines ("again0"' in result.output
    found, new = table(tmp_path / "p.metrics.tsv").set_index("metric")["value"], table(tmp_path / "p.tsv")[150:]
    truth = y.to_numpy()[150:]
    assert found["r"] == pytest.approx(np.corrcoef(new["prediction"], truth)[0, 1], abs=1e-3)
    assert found["slope"] == pytest.approx(np.polyfit(new["prediction"], truth, 1)[0], abs=1e-3)
    centred = truth - np.mean(truth - new["prediction"])
    assert found["coverage"] == pytest.approx(((new["low"] <= centred) & (centred <= new["high"])).mean(), abs=1e-3)
    assert found["coverage_unshifted"] == 0


def test_headings_may_change_and_earlier_seasons_stay_in_the_file(season, tmp_path):
    y, place = season.y, np.repeat(["old", "east", "west"], [140, 80, 70])
    records = pd.DataFrame({"Location": place, "YIELD": y[10:] + pd.Series(place).map(len).to_numpy() * 9})
    records.loc[place == "west", "YIELD"] += 20
    assert "140 records of trials without a new line" in scored(season, tmp_path, records).output
    observed = table(tmp_path / "p.observed.tsv")["observed"].to_numpy()
    assert np.corrcoef(observed, y[150:])[0, 1] > 0.98
    assert observed.mean() == pytest.approx(y[150:].mean() + 46, abs=1)


def test_a_covariate_does_not_count_against_the_model(season, tmp_path):
    sex = np.arange(300) % 2
    records = pd.DataFrame({"Yield": season.y + 9 * season.y.std() * sex, "sex": np.array(["F", "M"])[sex]})
    assert scored(season, tmp_path, records, "--covariate", "sex").exit_code == 0
    assert table(tmp_path / "p.observed.tsv")["observed"].corr(season.y.reset_index(drop=True)) > 0.99


def test_classes_are_scored_in_any_spelling(season, tmp_path):
    assert scored(season, tmp_path, season.classes.str.upper().to_frame("Yield"), model="class").exit_code == 0
    right = table(tmp_path / "p.tsv")["prediction"].to_numpy() == season.classes.to_numpy()
    found = table(tmp_path / "p.metrics.tsv").set_index("metric")["value"]
    assert found["accuracy"] == pytest.approx(right[150:].mean(), abs=1e-3)


def test_records_of_no_new_line_or_of_another_trait_are_refused(season, tmp_path):
    assert "trained on 150 more" in scored(season, tmp_path, season.y[:150].to_frame("Yield")).output
    assert "--trait" in scored(season, tmp_path, season.y.to_frame("Height")).output
    assert not (tmp_path / "p.tsv").exists()
