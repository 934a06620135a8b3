from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from test_prediction import other_strand, swapped

from gptools import Genotypes, InputError, io, qc, simulate
from gptools.genotypes import marker_table


@pytest.fixture(scope="module")
def g():
    return simulate.population(n_samples=90, n_markers=600, n_families=9, seed=2).genotypes


@pytest.fixture
def read(tmp_path):
    def read(**parts):
        paths = [tmp_path / name.replace("_", ".") for name in parts]
        for path, part in zip(paths, parts.values(), strict=True):
            if path.suffix == ".csv":
                pd.DataFrame(part.dosages(), part.markers.index, part.samples).to_csv(path)
            else:
                io.write_genotypes(part, path)
        return io.read_genotypes(paths)

    return read


def note(g, words):
    (found,) = [(text, count) for text, count in g.notes.items() if words in text]
    return found


def test_platforms_that_differ_in_everything_are_merged(g, read):
    panel = np.r_[0:500:4, 500:600]
    cheap = other_strand(swapped(g[50:, panel], np.arange(len(panel)) % 3 == 0))
    cheap = replace(
        cheap, markers=cheap.markers.rename(index="K{}".format).assign(chrom=("chr" + cheap.markers["chrom"]).array)
    )
    merged = read(panel_vcf=cheap[::-1], array_bed=g[:60, :500])

    assert merged.markers.index[:500].equals(g.markers.index[:500])
    assert merged.markers["chrom"].tolist()[:500] == g.markers["chrom"].tolist()[:500]
    assert set(merged.markers["chrom"]) <= set(g.markers["chrom"]) | set(cheap.markers["chrom"][125:])
    expected = np.full(g.shape, np.nan)
    expected[50:, panel], expected[:60, :500] = g.to_numpy()[50:, panel], g.to_numpy()[:60, :500]
    expected[50:, 500:] = cheap.to_numpy()[:, 125:]
    assert_array_equal(merged.select(samples=g.samples).to_numpy(), expected)
    assert merged.has_whole_calls
    assert note(merged, "concordance of 100.0%")[1] == 10


def test_a_map_may_be_that_of_one_platform(g, tmp_path):
    cheap = g[60:, ::4]
    sites = cheap.markers.rename(index="K{}".format)
    io.write_genotypes(g[:60], array := tmp_path / "array.bed")
    pd.DataFrame(cheap.dosages(), sites.index, cheap.samples).to_csv(panel := tmp_path / "panel.csv")
    sites.to_csv(tmp_path / "map.csv")
    merged = io.read_genotypes([array, panel], tmp_path / "map.csv")
    assert_array_equal(merged[60:, ::4].dosages(), cheap.dosages())
    assert note(merged, 'without it ("array.bed")')[1] == 1


def test_shared_samples_show_a_matrix_that_counts_other_alleles_here_and_there(g, read):
    cheap = g[50:, ::4]
    with pytest.raises(InputError, match=r"disagree at 1\d of 150 markers"):
        read(array_bed=g[:60], panel_csv=swapped(cheap, np.arange(150) % 10 == 0))


def test_an_assay_may_have_failed_on_one_plate(tmp_path):
    plates = {"a.csv": "p,A:G,?,?\nq,A:A,?,C:C", "b.csv": "r,G:G,C:T,?\ns,A:G,T:T,?"}
    for name, rows in plates.items():
        (tmp_path / name).write_text(f"DNA \\ Assay,m,n,o\n{rows}\n")
    merged = io.read_genotypes(tmp_path / "*.csv")
    assert_array_equal(merged.dosages(), [[1, 0, 2, 1], [np.nan, np.nan, 1, 2], [np.nan, 0, np.nan, np.nan]])
    assert merged.markers.loc["n", ["ref", "alt"]].tolist() == ["C", "T"]


def test_a_third_file_joins_through_the_second(g, read):
    merged = read(a_vcf=g[:30, :300], c_vcf=g[60:, 400:], b_vcf=g[30:60, 280:450])
    assert_array_equal(merged.select(samples=g.samples[60:], markers=g.markers.index[400:]).to_numpy(), g[60:, 400:])
    assert merged.shape == g.shape


def test_a_mix_up_is_named_and_not_blended(g, read):
    cheap = g[50:, 400:]
    names = cheap.samples.tolist()
    names[0], names[1], names[2], names[30] = names[1], names[0], names[30], names[2]
    merged = read(array_vcf=g[:60, :500], panel_vcf=replace(cheap, samples=pd.Index(names)))
    assert f'match "{g.samples[51]}" (100.0%)' in note(merged, f'mix-up: "{g.samples[50]}"')[0]
    assert "match no sample" in note(merged, f'mix-up: "{g.samples[52]}"')[0]
    assert note(merged, "joined with a concordance")[1] == 7
    assert_array_equal(merged[50:53, :500].to_numpy(), g[50:53, :500])
    assert np.isnan(merged[50:53, 500:].to_numpy()).all()


def test_a_few_errors_are_no_mix_up_and_a_mirrored_marker_is_left_out(g, read):
    x = g.to_numpy()[40:, ::3].copy()
    x[np.random.default_rng(0).random(x.shape) < 0.03] = 1
    mirrored = int(np.argmax((x[:20] != 1).sum(axis=0)))
    x[:, mirrored] = 2 - x[:, mirrored]
    cheap = Genotypes.from_numpy(x, samples=g.samples[40:], markers=g.markers[::3])
    merged = read(array_vcf=g[:60], panel_vcf=cheap)
    assert note(merged, "joined with a concordance")[1] == 20
    assert note(merged, g.markers.index[3 * mirrored])[1] == 1
    assert_array_equal(merged[:60].to_numpy(), g[:60])
    assert np.isnan(merged[60:, [3 * mirrored]].to_numpy()).all()


def test_unknown_alleles_need_evidence(g, read):
    assert_array_equal(read(array_vcf=g[:60], panel_csv=g[50:, ::10])[60:, ::10].to_numpy(), g[60:, ::10])
    with pytest.raises(InputError, match=r"panel\.csv and array\.vcf cannot be merged"):
        read(array_vcf=g[:60], panel_csv=swapped(g[60:, ::2], np.arange(300) % 2 == 0))
    with pytest.raises(InputError, match="cannot be merged"):
        read(array_csv=g[:60], panel_vcf=g[60:, ::2])


def test_files_that_cannot_belong_together_are_refused(g, read):
    with pytest.raises(InputError, match="shares no marker and no sample"):
        read(a_vcf=g[:40, :300], b_vcf=g[40:, 300:])
    strangers = simulate.population(n_samples=20, n_markers=600, n_families=9, seed=2).genotypes.to_numpy()
    shuffled = np.random.default_rng(0).permuted(strangers, axis=0)
    with pytest.raises(InputError, match="none has the same genotype"):
        read(a_vcf=g, b_vcf=Genotypes.from_numpy(shuffled, samples=g.samples[:20], markers=g.markers))


def test_files_by_chromosome_may_each_number_their_markers(g, read):
    numbered = [replace(part, markers=marker_table(map("m{}".format, range(300)))) for part in (g[:, :300], g[:, 300:])]
    assert_array_equal(read(one_csv=numbered[0], two_csv=numbered[1]).to_numpy(), g)
    assert_array_equal(read(one_csv=numbered[0], two_csv=numbered[0][:, :100]).to_numpy(), g[:, :300])


@pytest.mark.parametrize("first_training", [0, 12])
def test_filters_judge_a_cheap_cohort_on_its_own_panel(g, first_training):
    x, rng = g.to_numpy().copy(), np.random.default_rng(0)
    x[12:, np.arange(600) % 20 > 0] = np.nan
    x[:10, 1] = x[20, 20:] = np.nan  # An assay and a cheap sample that failed
    x[:3][rng.random((3, 600)) < 0.95] = np.nan
    merged = Genotypes.from_numpy(x, samples=g.samples, markers=g.markers)
    markers = qc.screen_markers(merged, g.samples[first_training:], max_missing=0.8)["verdict"]
    assert markers.index[markers.str.contains("missing")].tolist() == [g.markers.index[1]]
    samples = qc.screen_samples(merged, g.samples, max_missing=0.9)["verdict"]
    assert np.flatnonzero(samples != qc.KEPT).tolist() == [0, 1, 2, 20]
