import json
import shutil
from dataclasses import replace

import every_model
import numpy as np
import pandas as pd
import pytest
from datasets import dataset

from gptools import Genotypes, InputError, Predictor, io, models, simulate, validation
from gptools.genotypes import marker_table
from gptools.genotypes.alleles import harmonise
from gptools.genotypes.coding import check_coding
from gptools.models.storage import KINDS

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def swapped(g, mask):
    markers = g.markers.assign(
        ref=g.markers["ref"].mask(mask, g.markers["alt"]), alt=g.markers["alt"].mask(mask, g.markers["ref"])
    )
    return Genotypes.from_numpy(
        np.where(mask, g.ploidy - g.to_numpy(), g.to_numpy()), samples=g.samples, markers=markers
    )


def other_strand(g, mask=True):
    alleles = {
        name: np.where(mask, g.markers[name].str.translate(COMPLEMENT), g.markers[name]) for name in ("ref", "alt")
    }
    return replace(g, markers=g.markers.assign(**alleles))


@pytest.fixture(scope="module", params=KINDS)
def predictor(request):
    return every_model.predictor(request.param)


@pytest.fixture(scope="module")
def gblup(lines):
    data = dataset(lines.g, lines.y)
    return Predictor.from_fitted(
        data.test.fit(models.GBLUP()),
        data.test.training,
        data.folds,
        validation.baselines(data.folds).query("model == 'GBLUP'"),
    )


def test_predictions_survive_any_way_of_writing_the_lines(predictor, tmp_path):
    g, rng = every_model.population(), np.random.default_rng(0)
    expected = predictor.predict(g).table
    predictor.save(tmp_path / "model")
    loaded = Predictor.load(shutil.move(tmp_path / "model", tmp_path / "moved"))
    renamed = replace(g, markers=g.markers.rename(index=str.lower).assign(chrom=("chr" + g.markers["chrom"]).array))
    changed = other_strand(swapped(renamed, rng.random(60) < 0.5)).take(markers=rng.permutation(60))
    for name in ("lines.vcf.gz", "lines.bed"):
        io.write_genotypes(changed, tmp_path / name)
        pd.testing.assert_frame_equal(loaded.predict(io.read_genotypes(tmp_path / name)).table, expected, atol=1e-5)
    alone = loaded.predict(g[[65]]).table.set_axis([65])
    pd.testing.assert_frame_equal(
        *(table.drop(columns="rank", errors="ignore") for table in (alone, expected[65:66])), atol=1e-5
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", range(models.storage.OLDEST_VERSION, models.storage.FORMAT_VERSION + 1))
def test_models_of_every_format_still_predict_the_same(version, kind):
    folder = every_model.FIXTURES / f"format_{version}"
    found = Predictor.load(folder / kind).predict(io.read_genotypes(folder / "simulated_lines.vcf")).table
    expected = pd.read_csv(folder / f"{kind}.tsv", sep="\t")
    assert set(found) - set(expected) <= {"pev"}  # Tables of format 2 lack it.
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, atol=1e-4)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda manifest, _: manifest.update(format_version=99), "Upgrade gptools"),
        (lambda manifest, _: manifest["model"].update(kind="os.system"), "damaged"),
        (lambda manifest, _: manifest["about"].update(lower_is_better=True), "damaged"),
        (lambda manifest, _: manifest.update(format_version=2), "damaged"),
        (lambda manifest, _: manifest.pop("markers"), "damaged"),
        (lambda manifest, _: manifest["markers"]["alt"].reverse(), "damaged"),
        (lambda _, weights: weights.write_bytes(weights.read_bytes()[:-9]), "damaged"),
        (lambda _, weights: weights.unlink(), "damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(gblup, tmp_path, damage, message):
    gblup.save(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    damage(manifest, tmp_path / "weights.npz")
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=message):
        Predictor.load(tmp_path)


def test_saving_leaves_other_files_alone(gblup, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="something other"):
        gblup.save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_mixed_strands_fill_only_the_sites_that_cannot_be_told(lines):
    g = lines.g
    result = harmonise(other_strand(g, np.arange(400) % 2 == 0), g.markers, 2)
    unclear = (g.markers["ref"] == g.markers["alt"].str.translate(COMPLEMENT)).to_numpy()
    assert ((result.audit["action"] == "filled: strand unclear") == unclear).all()
    np.testing.assert_array_equal(result.genotypes.to_numpy(), np.where(unclear, np.nan, g.to_numpy()))


def test_missing_and_extra_markers_are_audited(lines):
    result = harmonise(lines.g.take(markers=slice(50, None)), lines.g.markers[:300], 2)
    assert result.audit["action"].value_counts().to_dict() == {"matched": 250, "filled: absent": 50}
    assert result.n_dropped == 100
    with pytest.raises(InputError, match="Too little of the model"):
        harmonise(lines.g.take(markers=slice(100)), lines.g.markers, 2)


def test_one_line_in_letters_shows_only_some_alleles(gblup, lines, tmp_path):
    g = lines.g[[3]]
    calls = [
        "NN" if np.isnan(d) else ref * int(2 - d) + alt * int(d)
        for d, ref, alt in zip(g.to_numpy()[0], g.markers["ref"], g.markers["alt"], strict=True)
    ]
    pd.DataFrame({g.samples[0]: calls}, g.markers.index).to_csv(tmp_path / "line.csv")
    pd.testing.assert_frame_equal(gblup.predict(io.read_genotypes(tmp_path / "line.csv")).table, gblup.predict(g).table)


def test_another_species_is_refused_even_under_the_same_names(gblup, lines):
    other = simulate.population(n_samples=40, n_markers=400, seed=77).genotypes
    with pytest.raises(InputError, match="Too little of the model"):
        gblup.predict(other)
    with pytest.raises(InputError, match="another species"):
        gblup.predict(replace(other, markers=other.markers.set_axis(lines.g.markers.index)))
    with pytest.raises(InputError, match="frequencies"):
        gblup.predict(replace(other, markers=marker_table(lines.g.markers.index)))


def test_a_matrix_without_alleles_is_checked_by_its_frequencies(gblup, lines):
    bare = marker_table(lines.g.markers.index)
    pd.testing.assert_frame_equal(gblup.predict(replace(lines.g, markers=bare)).table, gblup.predict(lines.g).table)
    one = replace(lines.g[[0]], markers=bare)
    pd.testing.assert_frame_equal(gblup.predict(one, trust_coding=True).table, gblup.predict(lines.g[[0]]).table)
    for doubtful in (one, *(replace(swapped(lines.g, np.arange(400) % n == 0), markers=bare) for n in (1, 10))):
        with pytest.raises(InputError, match="count the other allele"):
            gblup.predict(doubtful)


def test_strangers_are_flagged_and_empty_lines_are_not_predicted(gblup, lines):
    x = lines.g.to_numpy()[:3].copy()
    x[1], x[2] = 2 * np.random.default_rng(0).integers(2, size=400), np.nan
    table = gblup.predict(Genotypes.from_numpy(x, markers=lines.g.markers)).table
    assert table["far_from_training"][:2].tolist() == [False, True]
    assert table["reliability"][0] > table["reliability"][1]
    assert (table["high"] - table["low"]).diff()[1] > 0
    assert table.loc[2, ["prediction", "rank"]].isna().all()


def test_intervals_and_reliabilities_are_calibrated():
    g = simulate.population(n_samples=1200, n_markers=600, n_families=20, seed=5).genotypes
    trait, new = simulate.trait(g, h2=0.5, n_qtl=200, seed=5), g.samples[np.arange(1200) % 3 > 0]
    data = dataset(g, trait.phenotype, test_samples=new, folds=5)
    errors = validation.evaluate({"GBLUP": models.GBLUP()}, data.folds).held_out
    predictor = Predictor.from_fitted(data.test.fit(models.GBLUP()), data.test.training, data.folds, errors)
    table = predictor.predict(g.select(samples=new)).table.set_index("sample")
    assert 0.86 < trait.phenotype[new].between(table["low"], table["high"]).mean() < 0.94
    realised = table["breeding_value"].corr(trait.genetic_value[new]) ** 2
    assert table["reliability"].mean() == pytest.approx(realised, abs=0.1)


def test_new_lines_of_one_cross_pass_the_check_of_frequencies():
    g = simulate.population(n_samples=250, n_markers=1000, n_families=1).genotypes
    g = g.take(markers=np.abs(g.means - 1) < 0.9)
    g = replace(g, markers=marker_table(g.markers.index))
    predictor = Predictor(models.RRBLUP().fit(g, simulate.trait(g).phenotype[:150]))
    for new in (g[150:], *(g[[row]] for row in range(150, 170))):
        assert predictor.predict(new).table["prediction"].notna().all()


@pytest.mark.parametrize("name", ["rice/rice.bed", "maize/mdp_genotype.hmp.txt"])
def test_every_real_line_passes_that_check_alone(shared, name):
    g = io.read_genotypes(shared / "data" / name).take(markers=slice(None, None, 12))
    bare = Genotypes(g.calls(), g.samples, marker_table(g.markers.index))
    whole = harmonise(bare, bare.markers, 2)
    for row in range(len(g)):
        assert check_coding(replace(whole, genotypes=bare[[row]]), bare.means) is None
