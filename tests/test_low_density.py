"""Candidates on a cheap panel: through a saved model, a panel's backups, and a study."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from datasets import dataset
from numpy.testing import assert_allclose
from studies import command, table, write_study

from gptools import Genotypes, InputError, Predictor, design_panel, impute, io, models, simulate, validation
from gptools.genotypes.alleles import mirror
from gptools.genotypes.cohorts import gaps_mark_families, low_density_cohorts
from gptools.genotypes.imputed import is_imputed, observed
from gptools.models.storage import load_model
from gptools.study.inputs.imputed import reason_for_mean

PANEL = slice(None, None, 12)


def fitted(g, y, model):
    data = dataset(g, y, folds=3)
    errors = validation.baselines(data.folds).query("model == 'GBLUP'")
    return Predictor.from_fitted(model.fit_training(data.everyone), data.everyone, data.folds, errors)


def changed(g, dosages):
    return Genotypes.from_numpy(dosages, samples=g.samples, markers=g.markers)


@pytest.fixture(scope="module")
def case():
    g = simulate.population(n_samples=330, n_markers=1200, n_families=6, seed=6).genotypes
    g = g[np.random.default_rng(0).permutation(330)]
    y = simulate.trait(g, h2=0.7, n_qtl=60, seed=6).phenotype
    predictor = fitted(g, y[:230], models.GBLUP())
    full, cheap = (predictor.predict(new).table for new in (g[230:], g[230:, PANEL]))
    return SimpleNamespace(g=g, y=y, predictor=predictor, full=full, cheap=cheap)


def test_a_cheap_file_is_imputed_and_is_less_certain(case):
    full, cheap = case.full, case.cheap
    assert cheap["prediction"].corr(full["prediction"]) > 0.93
    assert np.polyfit(cheap["prediction"], full["prediction"], 1)[0] == pytest.approx(1, abs=0.12)
    assert (cheap["reliability"] < full["reliability"]).mean() > 0.9
    assert (cheap["high"] - cheap["low"] > full["high"] - full["low"]).mean() > 0.9
    assert_allclose(cheap["called"], 1 / 12)


def test_every_route_gives_a_line_the_same_prediction(case, tmp_path):
    new, expected = case.g[230:, PANEL], case.cheap.drop(columns="rank")
    case.predictor.save(tmp_path)
    alone = Predictor.load(tmp_path).predict(new[[7]]).table.drop(columns="rank")
    pd.testing.assert_frame_equal(alone.set_axis([7]), expected[7:8], atol=1e-5)
    by_hand = changed(case.g[230:], np.where(np.arange(1200) % 12, np.nan, case.g[230:].to_numpy()))
    pd.testing.assert_frame_equal(case.predictor.predict(by_hand).table, case.cheap, atol=1e-5)
    assert_allclose(case.predictor.model.reliability(by_hand), expected["reliability"], atol=1e-5)
    with pytest.warns(UserWarning, match="were imputed"):
        assert_allclose(load_model(tmp_path).predict(new), expected["prediction"], atol=1e-5)


@pytest.mark.parametrize("every", [3, 5, 10])
def test_a_panel_of_every_kth_marker_is_seen_as_one(every):
    calls = np.zeros((20, 9000))
    calls[14:, np.arange(9000) % every > 0] = np.nan
    (cohort,) = low_density_cohorts(Genotypes.from_numpy(calls))
    assert cohort.samples.tolist() == list(range(14, 20))
    assert cohort.markers.tolist() == list(range(0, 9000, every))


def test_markers_that_a_family_lacks_for_not_segregating_keep_the_mean():
    simulated = simulate.population(n_samples=300, n_markers=600, n_families=6)
    g, family = simulated.genotypes, simulated.family.to_numpy()
    x = pd.DataFrame(g.to_numpy())
    fixed = (x.groupby(family).transform("var") == 0).to_numpy()
    nested = changed(g, x.mask(fixed))

    def reason(lines, fill):
        qc = SimpleNamespace(fill=fill, imputes=True)
        return reason_for_mean(SimpleNamespace(lines=lines, parameters=SimpleNamespace(qc=qc)))

    assert "do not segregate" in reason(nested, "auto")
    assert reason(nested, "impute") is None
    # The same gaps as batches' failures, in these families and in one alone
    assert not gaps_mark_families(changed(g, x.mask(fixed[:, ::-1])))
    cross = nested[family == family[0], ~fixed[0]]
    halves = np.arange(len(cross))[:, None] % 2 == np.arange(len(cross.markers)) % 3
    assert not gaps_mark_families(changed(cross, np.where(halves, np.nan, cross.to_numpy())))


def test_what_cannot_be_imputed_well_is_still_refused(case):
    with pytest.raises(InputError, match="Too little of the model"):
        case.predictor.predict(case.g[230:, :40])
    by_mean = replace(case.predictor, imputes=False)
    with pytest.raises(InputError, match="Too little of the model"):
        by_mean.predict(case.g[230:, PANEL])
    assert (by_mean.predict(case.g[230:, PANEL], min_coverage=0).table["pev"] > case.cheap["pev"]).all()


def test_a_mirrored_marker_is_named_and_not_used(case):
    new = case.g[230:, PANEL]
    x, faulty = new.to_numpy().copy(), int(np.argmin(np.abs(new.means - 1)))
    x[:, faulty] = 2 - x[:, faulty]
    found = case.predictor.predict(changed(new, x))
    assert f'"{new.markers.index[faulty]}" contradict' in found.harmonised.describe()
    pd.testing.assert_frame_equal(found.table, case.predictor.predict(new[:, np.arange(100) != faulty]).table)


def test_a_model_keeps_its_imputed_training_lines(case, tmp_path):
    gaps = case.g.to_numpy().copy()
    gaps[160:, np.arange(1200) % 12 > 0] = np.nan
    predictor = fitted(impute(changed(case.g, gaps)), case.y[:230], models.RKHS())
    predictor.save(tmp_path)
    loaded = Predictor.load(tmp_path)
    assert is_imputed(loaded.model.reference_)
    assert_allclose(observed(loaded.model.reference_).to_numpy(), gaps[:230])
    before, after = (one.predict(case.g[230:, PANEL]).table for one in (predictor, loaded))
    pd.testing.assert_frame_equal(before, after, atol=1e-5)


def test_a_backup_stands_in_for_a_failed_marker(case, tmp_path):
    panel = design_panel(case.g, case.y[:230], size=12)
    data = dataset(case.g, case.y[:230], folds=3)
    errors = validation.baselines(data.folds).query("model == 'GBLUP'")
    Predictor.from_fitted(*panel.models.values(), data.everyone, data.folds, errors).save(tmp_path)
    failed, backup = panel.table.sort_values("priority").iloc[0][["marker", "backup"]]
    new, predictor = case.g[230:], Predictor.load(tmp_path)
    whole, lacking, swapped = (
        predictor.predict(new.select(markers=[*panel.markers[1:], *one])) for one in ([failed], [], [backup])
    )
    assert swapped.harmonised.audit.loc[failed, ["file_marker", "action"]].tolist() == [
        backup,
        "replaced by its backup",
    ]
    x, y = case.g[:230].select(markers=[backup, failed]).dosages()
    stand_in = np.polyval(np.polyfit(x, y, 1), new.select(markers=[backup]).dosages()[0]).clip(0, 2)
    assert_allclose(swapped.harmonised.genotypes.dosages()[0], stand_in, atol=0.005)
    widths = [(one.table["high"] - one.table["low"]).mean() for one in (whole, swapped, lacking)]
    assert widths[0] <= widths[1] < widths[2]
    assert_allclose(panel.predict(new.select(markers=[*panel.markers[1:], backup])), swapped.table["prediction"])
    pd.testing.assert_frame_equal(predictor.predict(new).table, whole.table)

    ordered = new.select(markers=[*panel.markers, backup])  # An assay without calls shows no alleles.
    calls, markers = ordered.to_numpy().copy(), ordered.markers.copy()
    calls[:, 0], markers.loc[failed, ["ref", "alt"]] = np.nan, None
    report = Genotypes.from_numpy(calls, samples=new.samples, markers=markers)
    pd.testing.assert_frame_equal(predictor.predict(report).table, swapped.table)
    assert predictor.predict(report[:, :-1]).harmonised.audit.loc[failed, "action"] == "filled: no calls"


def test_a_study_merges_two_platforms_and_imputes_once(case, tmp_path):
    study = write_study(tmp_path, case.y[:260].to_frame("Yield"), genotypes=["a.bed", "b.vcf"], groups=None)
    io.write_genotypes(case.g[:200], tmp_path / "a.bed")
    cheap = case.g[200:, PANEL]
    faulty = cheap.markers.index[np.argmin(np.abs(cheap.means - 1))]
    io.write_genotypes(mirror(cheap, cheap.markers.index == faulty), tmp_path / "b.vcf")
    checked = command("check", study)
    assert "on a panel of 100 markers" in checked.output
    assert " 0.0% of calls missing, apart from" in checked.output
    assert f'Left out: "{faulty}"' in checked.output
    assert "260 samples" in checked.output
    made = {path: path.stat().st_mtime_ns for path in (tmp_path / "out/.gptools").glob("step-*/*/*/*")}
    result = command("run", study, "--stages", "gwas")
    assert result.exit_code == 0, result.output
    assert made == {path: path.stat().st_mtime_ns for path in (tmp_path / "out/.gptools").glob("step-*/*/*/*")}
    assert table(tmp_path / "out/Yield/imputation_by_sample.tsv")["r2"].median() > 0.6
    assert len(table(tmp_path / "out/Yield/split.tsv")) == 260
