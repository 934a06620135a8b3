"""Secondary traits beside a target: what each fold may see, and the way from a study to `gptools predict`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from studies import ROOT, command, demo_phenotypes, table, write_study

import gptools
from gptools import InputError, Predictor, models, validation
from gptools.models.storage import candidates_text, load_candidates
from gptools.study.config.stages import STAGES
from gptools.study.inputs.phenotypes import trait_phenotypes
from gptools.study.inputs.secondary import with_secondary_traits
from gptools.study.inputs.study import Study
from gptools.study.output.results import basis_of
from gptools.study.run.check import check_stage_files

MODEL = models.MultiTrait("unstructured")


@pytest.fixture(scope="module")
def simulated():
    """Yield is noisy, and a third of the lines lack it. Canopy shows the same genetic value well."""
    g, random = gptools.read_genotypes(ROOT / "data/demo.vcf.gz").filled(), np.random.default_rng(0)
    value = pd.Series(g.sample_sums(random.normal(size=len(g.markers))), g.samples)
    value = (value - value.mean()) / value.std()
    records = demo_phenotypes()[["family"]].assign(Yield=value, Canopy=50 - 4 * value).dropna()
    records[["Yield", "Canopy"]] += random.normal(size=(len(records), 2)) * [1.2, 1]
    records.loc[records.index[::3], "Yield"] = np.nan
    return g, value, records


def study_of(folder, records, known=(), **settings):
    compare = {"models": ["gblup"], "secondary_traits": {"Yield": "Canopy"}, "candidates_have": list(known)}
    return write_study(folder, records, **{"traits": "Yield", "compare": compare} | settings)


def dataset(path):
    study = Study.open(path)
    own = trait_phenotypes(study, "Yield")
    data = validation.Dataset(study.genotypes.filled(), own.samples.assign(cluster="all"), own.covariates)
    return with_secondary_traits(data, study, "Yield"), study.samples.split


def predicted(holdout):
    return holdout.predictions(holdout.fit(MODEL), "MultiTrait")["predicted"]


def test_no_trait_of_a_test_line_or_its_family_reaches_the_model_or_the_adjustment_of_plots(simulated, tmp_path):
    random, records = np.random.default_rng(1), simulated[2][:150]
    plots = pd.concat(records.assign(site=site, Canopy=records["Canopy"] + random.normal(size=150)) for site in "ab")
    plots = plots[random.random(300) < 0.8]
    data, split = dataset(study_of(tmp_path / "a", plots, environment="site"))
    held = plots.index.isin(split.index[split["set"] == "test"])
    assert plots.loc[held, "Yield"].isna().any()
    plots.loc[held, ["Yield", "Canopy"]] += random.normal(3, 2, (held.sum(), 2))
    altered, _ = dataset(study_of(tmp_path / "b", plots, environment="site"))
    assert_array_equal(predicted(data.test), predicted(altered.test))


def test_a_fold_keeps_only_the_secondary_records_of_other_families(simulated, tmp_path):
    data, split = dataset(study_of(tmp_path, simulated[2]))
    for fold in data.folds:
        seen = fold.training.secondary.traits["Canopy"].genotypes.samples
        assert set(seen) == set(split.index[(split["set"] == "training") & (split["fold"] != fold.fold)])
    assert len(data.everyone.secondary.traits["Canopy"].y) == len(split) > len(data.samples)


def test_a_declared_trait_predicts_its_own_line_but_never_trains_the_model(simulated, tmp_path):
    _, value, records = simulated
    data, _ = dataset(study_of(tmp_path, records, known=["Canopy"]))
    unknown = replace(data, secondary=replace(data.secondary, known=()))
    model, plain = data.test.fit(MODEL), unknown.test.fit(MODEL)
    assert_array_equal(model.effects_, plain.effects_)
    helped, alone = (one.assess_held_out(data.test.held_out) for one in (model, plain))
    assert_allclose(alone["prediction"], plain.predict(data.test.held_out.genotypes))
    assert helped["prediction"].corr(value) > max(0.85, alone["prediction"].corr(value))
    assert (helped["pev"] < alone["pev"]).all()

    # It is the model's conditional mean, whatever the mean of the candidates' trial.
    g, joint = data.test.held_out.genotypes, model.joint_
    errors, surprise = joint.error_covariances(g), records["Canopy"][g.samples] - joint.predict(g)[:, 1]
    gain = errors[:, 0, 1] / (errors[:, 1, 1] + joint.covariances_[1][1, 1])
    shifted = model.assess(g, {"Canopy": (records["Canopy"] + 100, None)})
    assert_allclose(shifted["prediction"], alone["prediction"] + gain * (surprise - surprise.mean()), atol=1e-6)
    assert not model.assess(g, {"Canopy": (records["Canopy"][g.samples[:3]], None)})["own_records"].any()


def test_with_the_family_as_a_covariate_it_is_saved_explained_and_refitted(simulated, tmp_path):
    data, _ = dataset(study_of(tmp_path, simulated[2][:150], known=["Canopy"], covariates="family", groups=None))
    model, g = data.test.fit(MODEL), data.test.held_out.genotypes
    errors = pd.concat(fold.predictions(model, "MultiTrait") for fold in data.folds)
    Predictor.from_fitted(model, data.test.training, data.folds, errors).save(tmp_path / "model")
    predictor = Predictor.load(tmp_path / "model")
    lines, effects = predictor.predict(g).table, predictor.marker_effects()["effect"].to_numpy()
    assert_allclose(lines["prediction"], model.expected_value_ + model.explain(g).sum(axis=1), atol=1e-4)
    assert np.ptp(lines["breeding_value"] - g.sample_sums(effects)) < 1e-4
    assert lines["breeding_value"].std() > lines["prediction"].std()  # It keeps the families' differences.
    held = {"Canopy": (simulated[2]["Canopy"], None)}
    again = predictor.predict(data.test.training.genotypes, secondary=held).table
    assert not again["own_records"].any()
    (tmp_path / "candidates.json").write_text(candidates_text({"MultiTrait": model}))
    reduced = data.test.fit(load_candidates(tmp_path / "candidates.json")["MultiTrait"], g.markers.index[::3])
    assert np.corrcoef(reduced.predict(g), model.predict(g))[0, 1] > 0.8


def test_results_rest_on_the_secondary_records_and_only_the_comparison_on_their_choice(simulated, tmp_path):
    def bases(records, **settings):
        study = Study.open(study_of(tmp_path, records, **settings))
        return [basis_of(STAGES[name], study, "Yield") for name in ("gwas", "compare")]

    records = simulated[2]
    gwas, compare = bases(records)
    assert bases(records.assign(Canopy=records["Canopy"] + 1))[1] != compare
    declared = bases(records, known=["Canopy"])
    assert (declared[0] == gwas, declared[1] == compare) == (True, False)


@pytest.mark.parametrize(
    ("compare", "message"),
    [
        ({"secondary_traits": {"Yield": "Canopi"}}, '"Canopy"'),
        ({"secondary_traits": {"Yeild": "Canopy", "Yield": "Canopy"}}, "Yeild"),
        ({"secondary_traits": {"Yield": "Yield"}}, "its own secondary trait"),
        ({"secondary_traits": {"Yield": "family"}}, "describes the samples"),
        ({"secondary_traits": {"Yield": "Colour"}}, "has classes"),
        ({"secondary_traits": {"Yield": "Rare"}}, "usable training samples"),
        ({"candidates_have": "Canopy"}, "not in `compare.secondary_traits`"),
    ],
)
def test_check_refuses_what_cannot_be_a_secondary_trait(simulated, tmp_path, compare, message):
    records = simulated[2]
    records = records.assign(Colour=np.resize(["red", "white"], len(records)), Rare=records["Canopy"][:15])
    with pytest.raises(InputError, match=message):
        check_stage_files(Study.open(study_of(tmp_path, records, compare=compare)), "Yield", [STAGES["compare"]])


def test_a_study_recommends_saves_and_uses_it(simulated, tmp_path):
    g, value, records = simulated
    new = records.index[-40:]
    gptools.io.write_genotypes(g.select(samples=new), tmp_path / "new.vcf")
    records.loc[new, ["Canopy"]].add(20).to_csv(tmp_path / "canopy.csv")
    study = study_of(tmp_path, records.drop(new), known=["Canopy"])
    result = command("run", study, "--stages", "predict")
    assert result.exit_code == 0, result.output
    folder = tmp_path / "out/Yield"
    assert Predictor.load(folder / "model").about["name"] == "MultiTrait"
    assert table(folder / "trait_correlations.tsv")["genetic"].item() < -0.8
    assert "candidates that have their own record" in (folder / "report.html").read_text(encoding="utf-8")
    own = table(folder / "predictions.tsv").set_index("sample")
    assert own["prediction"].drop(new).corr(value) > 0.9

    score = ["predict", folder / "model", tmp_path / "new.vcf", "-o"]
    assert "markers alone" in command(*score, tmp_path / "alone.tsv").output
    assert "40 of 40" in command(*score, tmp_path / "helped.tsv", "--secondary", tmp_path / "canopy.csv").output
    alone, helped = (table(tmp_path / f"{name}.tsv").set_index("sample") for name in ("alone", "helped"))
    assert_allclose(alone["prediction"], own.loc[new, "prediction"], atol=1e-3)
    assert helped["prediction"].corr(value) > alone["prediction"].corr(value)
    assert (helped["reliability"] > alone["reliability"]).all()
    assert (helped["high"] - helped["low"] < alone["high"] - alone["low"]).all()
