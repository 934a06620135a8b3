import numpy as np
import pandas as pd
import pytest
import yaml
from studies import command, table

import gptools
from gptools import InputError, hybrids, io
from gptools.hybrids import CombiningAbility, MatingDesign
from gptools.hybrids.pools import find_pools
from gptools.hybrids.simulate import hybrid_trial
from gptools.study import Study


@pytest.fixture(scope="module")
def trial():
    return hybrid_trial()


def by_the_book(design, model, y):
    """Every possible hybrid's BLUP and reliability, from the covariance of all of them written out."""
    tested = design.places(design.crosses.loc[y.index])
    first, second = pairs = np.hstack([tested, design.candidates()])
    pool, n = design.pool, len(y)
    members = [np.intersect1d(tested, np.flatnonzero(pool == number)) for number in range(pool.max() + 1)]
    centring = np.eye(len(pool))
    for number, own in enumerate(members):
        centring[np.ix_(pool == number, own)] -= 1 / len(own)
    centred = centring @ design.kinship @ centring.T
    scale = np.sqrt([centred.diagonal()[own].mean() for own in members])[pool]
    centred /= np.outer(scale, scale)
    within, variance = centred * (pool[:, None] == pool), model.variances_["variance"]
    gca = within * variance.to_numpy()[pool]
    genetic = sum(gca[np.ix_(one, other)] for one in pairs for other in pairs)
    for one, other in (first, second), (second, first):
        genetic += variance["SCA"] * within[np.ix_(first, one)] * within[np.ix_(second, other)]
    fixed = np.column_stack([np.ones(len(first)), centred[first, second], pool[first] == pool[second]])
    fixed = fixed[:, : np.linalg.matrix_rank(fixed[:n])]
    inverse = np.linalg.inv(genetic[:n, :n] + variance["residual"] * np.eye(n))
    regression = np.linalg.solve(fixed[:n].T @ inverse @ fixed[:n], fixed[:n].T @ inverse)
    projection, cross = inverse - inverse @ fixed[:n] @ regression, genetic[n:, :n]
    explained = np.einsum("hi,hi->h", cross @ projection, cross)
    return (fixed[n:] @ regression + cross @ projection) @ y.to_numpy(), explained / genetic.diagonal()[n:]


@pytest.mark.parametrize("sizes", [(24, 16), (25,)])
def test_predictions_and_reliabilities_are_those_of_the_whole_covariance(sizes):
    trial = hybrid_trial(sizes)
    parents, y = trial.parents.copy(), trial.y.copy()
    if len(sizes) == 2:  # Two crosses within a pool, and a parent without genotypes
        parents.iloc[:3] = [["L0001", "L0002"], ["L0003", "L0009"], ["unknown", "L0030"]]
    y = y[~(parents == "L0005").any(axis=1)]
    design = MatingDesign.of(trial.g, parents)
    model = CombiningAbility().fit(design, y)
    found = model.predict()
    prediction, reliability = by_the_book(design, model, y)
    np.testing.assert_allclose(found["prediction"], prediction, atol=1e-6)
    np.testing.assert_allclose(found["reliability"], reliability, atol=1e-6)
    assert np.ptp(found["prediction"] - found["gca1"] - found["gca2"] - found["sca"]) < 1e-9
    untested = model.gca_.loc["L0005"]
    assert untested["hybrids"] == 0
    assert 0 < untested["reliability"] < model.gca_["reliability"].median()


def test_heterosis_counts_as_sca():
    trial = hybrid_trial((25,))
    design = MatingDesign.of(trial.g, trial.parents)
    dosages = (trial.g.select(samples=names.unique()) for _, names in trial.parents.items())
    one, other = (pd.DataFrame(some.to_numpy(), some.samples) for some in dosages)
    heterozygous = (one.loc[trial.parents.iloc[:, 0]].to_numpy() != other.loc[trial.parents.iloc[:, 1]]).sum(axis=1)
    y = heterozygous.to_numpy() / heterozygous.std() + np.random.default_rng(0).normal(0, 0.05, len(heterozygous))
    model = CombiningAbility().fit(design, pd.Series(y, trial.parents.index))
    sca = model.predict(trial.parents)["sca"]
    assert model.variances_["variance"]["SCA, heterosis"] == pytest.approx(sca.var(), rel=0.05) and sca.var() > 0.3


def test_untested_hybrids_are_predicted_as_well_as_stated(trial):
    design = MatingDesign.of(trial.g, trial.parents)
    ranked = CombiningAbility().fit(design, trial.y).rank_untested(lower_is_better=True)
    assert len(ranked) == 24 * 16 - 150
    assert ranked["prediction"].is_monotonic_increasing
    errors = trial.value[ranked["parent1"] + " x " + ranked["parent2"]].to_numpy() - ranked["prediction"]
    assert errors.std() < 0.5
    assert 0.7 < (errors / ranked["se"]).std() < 1.4


def test_the_order_of_a_hybrids_parents_changes_nothing(trial):
    turned = trial.parents.copy()
    turned.iloc[::3] = turned.iloc[::3, ::-1].to_numpy()
    plain, mixed = (CombiningAbility().fit(MatingDesign.of(trial.g, p), trial.y) for p in (trial.parents, turned))
    pd.testing.assert_frame_equal(plain.predict(), mixed.predict())


@pytest.mark.parametrize(("sizes", "n_tested"), [((6,), 15), ((30,), 40), ((30,), 200), ((40, 1), 40), ((30, 20), 50)])
def test_pools_are_found(sizes, n_tested):
    pool = find_pools(hybrid_trial(sizes, n_tested, n_markers=60).parents)
    assert pool.tolist() == [len(sizes) == 2 and int(name[1:]) > sizes[0] for name in pool.index]


@pytest.mark.parametrize("has_genotypes", [True, False])
def test_a_single_tester_is_gblup_of_the_lines(has_genotypes):
    trial = hybrid_trial((60, 1), 45)
    design = MatingDesign.of(trial.g if has_genotypes else trial.g[:60], trial.parents)
    found = CombiningAbility().fit(design, trial.y).predict()
    lines = gptools.models.GBLUP().fit(trial.g, trial.y.set_axis(trial.parents["female"]))
    assert np.corrcoef(found["prediction"], lines.predict(trial.g[:60]))[0, 1] > 0.999
    assert found["tested_parents"].value_counts().to_dict() == {2: 45, 1: 15}
    folds = hybrids.hold_out_parents(design, trial.y.index, repeats=1)
    held_out = hybrids.predict_held_out(CombiningAbility(), design, design.training(trial.y), folds)
    assert hybrids.score_by_tested_parents(held_out)["hybrids"].tolist() == [0, 0, 45, 0]


def test_no_held_out_phenotype_reaches_its_prediction(trial):
    design, model = MatingDesign.of(trial.g, trial.parents), CombiningAbility()
    for draw, counts in (hybrids.hold_out_hybrids, {2}), (hybrids.hold_out_parents, {0, 1}):
        fold = draw(design, trial.y.index)[0]
        altered = trial.y.mask(trial.y.index.isin(fold.hybrids), -trial.y)
        one, other = (hybrids.predict_held_out(model, design, design.training(y), [fold]) for y in (trial.y, altered))
        assert one["predicted"].tolist() == other["predicted"].tolist()
        trained = set(trial.parents.drop(fold.hybrids).to_numpy().ravel())
        assert one["tested_parents"].tolist() == one[["parent1", "parent2"]].isin(trained).sum(axis=1).tolist()
        assert set(one["tested_parents"]) == counts


@pytest.mark.parametrize("inbred", [True, False])
def test_a_hybrid_has_the_mean_of_its_parents(inbred):
    g = gptools.simulate.population(n_samples=9, n_markers=40, inbred=inbred, missing=0.1).genotypes
    made = hybrids.hybrid_genotypes(g, pd.DataFrame({"a": g.samples[:4], "b": g.samples[4:8]}))
    np.testing.assert_array_equal(made.to_numpy(), (g.to_numpy()[:4] + g.to_numpy()[4:8]) / 2)
    assert made.has_whole_calls == inbred


def records(tmp_path, text):
    (tmp_path / "plots.csv").write_text(text.replace(" ", "\n"))
    return io.read_records(tmp_path / "plots.csv", samples=["A", "B", "007", "NA"], parents=["female", "male"])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("female,male,y A,B,1 B,A,2 A,B,3 007,NA,4 Check,,5", ["A x B", "A x B", "A x B", "007 x NA", "Check"]),
        ("hybrid,female,male,y h1,A,B,1 h2,B,A,2 ,007,B,3 C1,-,-,4 C2,x,x,5", ["h1", "h1", "007 x B", "C1", "C2"]),
        ("id,female,male,y 1,A,B,1 2,A,B,2 3,A,NA,3 4,A,NA,4", ["A x B", "A x B", "A x NA", "A x NA"]),
    ],
)
def test_rows_are_named_by_their_parents(tmp_path, text, names):
    assert records(tmp_path, text).index.tolist() == names


def test_one_name_for_two_crosses_is_refused(tmp_path):
    with pytest.raises(InputError, match='"h1" has different parents in different rows'):
        records(tmp_path, "hybrid,female,male,y h1,A,B,1 h1,A,007,2")


def test_maize(shared):
    folder = shared / "data/maize_hybrids"
    g = gptools.read_genotypes(folder / "parents.csv.gz")
    plots = io.read_records(folder / "hybrids.csv", samples=g.samples, parents=["dent", "flint"])
    design, model = MatingDesign.of(g, plots[["dent", "flint"]]), CombiningAbility()
    for trait, least in ("GY", 0.87), ("GM", 0.93):
        folds = hybrids.hold_out_hybrids(design, plots.index)
        held_out = hybrids.predict_held_out(model, design, design.training(plots[trait]), folds)
        assert hybrids.score_by_tested_parents(held_out)["r"]["Random folds"] >= least
    assert len(model.fit(design, plots["GY"]).rank_untested()) == 9324


def test_a_study_of_plots_without_ids(tmp_path, trial):
    rng = np.random.default_rng(1)
    entries = pd.concat([trial.parents.assign(Yield=trial.y), pd.DataFrame({"female": ["Check"], "Yield": 11.0})])
    plots = pd.concat([entries.assign(site="north"), entries[::2].assign(site="south", Yield=entries["Yield"] + 5)])
    plots["Yield"] += rng.normal(scale=0.2, size=len(plots))
    plots.iloc[-10:-1, :2] = plots.iloc[-10:-1, 1::-1].to_numpy()
    plots = plots[plots["female"] != "L0002"].replace("L0003", "l0003")
    plots.to_csv(tmp_path / "plots.csv", index=False)
    lines = pd.DataFrame(trial.g.to_numpy().astype(int), trial.g.samples, trial.g.markers.index)
    lines.to_csv(tmp_path / "parents.csv")

    files = "--genotypes", tmp_path / "parents.csv", "--phenotypes", tmp_path / "plots.csv"
    assert command("init", tmp_path / "study", *files).exit_code == 0
    path = tmp_path / "study/study.yaml"
    settings = yaml.safe_load(path.read_text())
    assert settings["hybrid_parents"] == ["female", "male"]
    path.write_text(
        yaml.safe_dump(settings | {"environment": "site", "index": {"Yield": 1}, "hybrids": {"repeats": 1}})
    )
    checked = command("check", path).output
    for words in ("two pools", 'link the trials: 1 ("Check")', "both directions", "L0003 / l0003", "No faults"):
        assert words in checked
    assert Study.open(path).samples.split["unit"].is_unique

    result = command("run", path, "--stages", "hybrids")
    assert result.exit_code == 0, result.output
    out = tmp_path / "study/outputs/study"
    untested, gca = table(out / "Yield/untested_hybrids.tsv"), table(out / "Yield/combining_ability.tsv")
    assert len(untested) + len(table(out / "Yield/tested_hybrids.tsv")) == gca["pool"].value_counts().prod()
    assert gca.set_index("parent").loc[["L0002", "l0003"], "genotyped"].tolist() == [True, False]
    assert untested.set_index("hybrid")["prediction"].corr(trial.value) > 0.8
    assert table(out / "Yield/hybrid_validation.tsv")["low"].notna().all()
    assert table(out / "predictions.tsv")["index_rank"].is_monotonic_increasing
    assert untested["hybrid"][0] in (out / "Yield/report.html").read_text(encoding="utf-8")
