from dataclasses import replace

import numpy as np
import pytest

from gptools import Genotypes, InputError, io
from gptools.genotypes import marker_table
from gptools.genotypes.cohorts import cohort_labels
from gptools.imputation import contradicted_markers
from gptools.simulate import population


def family(**options):
    """One cross, at the markers that segregate in it. Inbred, they all have frequencies near one half."""
    g = population(**{"n_samples": 200, "n_markers": 500, "n_families": 1, "n_chromosomes": 4} | options).genotypes
    return g[:, g.dosages().var(axis=1) > 0.15]


def altered(g, samples, mirrored=(), swapped=()):
    calls = g.calls().copy()
    calls[list(mirrored), samples] = g.ploidy - calls[list(mirrored), samples]
    calls[list(swapped), samples] = calls[list(swapped)[::-1], samples]
    return Genotypes(calls, g.samples, g.markers, g.ploidy)


@pytest.mark.parametrize("inbred", [True, False])
def test_a_family_file_is_checked_against_a_reference(inbred):
    g = family(inbred=inbred)
    assert contradicted_markers(g[:60], g[60:]).empty
    found = contradicted_markers(altered(g, slice(60), [20, 21, 90], [40, 130])[:60], g[60:])
    expected = dict.fromkeys([20, 21, 90], "mirrored") | dict.fromkeys([40, 130], "misplaced")
    assert found["problem"].to_dict() == {g.markers.index[at]: problem for at, problem in expected.items()}
    assert (found.query("problem == 'mirrored'")["agreement"] < -0.8).all()


def test_many_mirrored_markers_are_all_found():
    g = family()
    mirrored = np.flatnonzero(np.random.default_rng(0).random(len(g.markers)) < 0.15)
    found = contradicted_markers(altered(g, slice(60), mirrored)[:60], g[60:])
    assert set(found.index) == set(g.markers.index[mirrored])


def test_the_cohort_that_is_mirrored_is_named():
    g, cohorts = family(), np.repeat(["new.csv", "old.csv"], [50, 150])
    found = contradicted_markers(altered(g, slice(50), [33]), cohorts=cohorts)
    assert found[["problem", "cohort"]].to_numpy().tolist() == [["mirrored", "new.csv"]]
    assert found.index.tolist() == [g.markers.index[33]]
    with pytest.raises(InputError, match="199 cohort labels for 200 samples"):
        contradicted_markers(g, cohorts=cohorts[1:])


def test_a_marker_on_the_wrong_chromosome_is_found_with_its_likely_place():
    g = family()
    assert contradicted_markers(g).empty
    markers = g.markers.copy()
    markers.loc[markers.index[10], "chrom"] = "3"
    found = contradicted_markers(replace(g, markers=markers))
    assert found["problem"].to_dict() == {markers.index[10]: "misplaced"}
    assert abs(markers.index.get_loc(found["fits_near"].item()) - 10) < 5


def test_a_cross_that_counts_one_parents_alleles_shows_its_own_mirrored_markers():
    g = family()
    for _, rows in g.markers.groupby("chrom").indices.items():
        flips = np.cumsum(np.corrcoef(g.dosages(rows)).diagonal(1) < 0) % 2
        g = altered(g, slice(None), rows[1:][flips == 1])
    assert contradicted_markers(g).empty
    assert contradicted_markers(altered(g, slice(None), np.flatnonzero(g.means > 1))).empty
    found = contradicted_markers(altered(g, slice(None), [20, 21, 90]))
    assert found["problem"].to_dict() == dict.fromkeys(g.markers.index[[20, 21, 90]], "mirrored")


def test_two_files_of_one_density_are_checked_against_each_other(tmp_path):
    g = altered(family(), slice(50), [33])
    for name, part in ("new.bed", g[:50]), ("old.bed", g[50:]):
        io.write_genotypes(part, tmp_path / name)
    io.store_genotypes(io.read_genotypes([tmp_path / "new.bed", tmp_path / "old.bed"]), tmp_path / "store")
    merged = io.open_genotypes(tmp_path / "store")
    found = contradicted_markers(merged, cohorts=cohort_labels(merged, []))
    assert found[["problem", "cohort"]].to_records().tolist() == [(g.markers.index[33], "mirrored", "new.bed")]


def test_haplotypes_that_the_reference_lacks_are_not_blamed_on_markers():
    simulated = population(n_samples=600, n_markers=384, n_families=12, n_chromosomes=10)
    g, families = simulated.genotypes, simulated.family
    assert contradicted_markers(g[families == "F03"], g[~families.isin(["F02", "F03", "F04"])]).empty


def test_too_little_to_judge_gives_an_empty_table():
    g = family()
    unmapped = replace(g, markers=marker_table(g.markers.index))
    for found in contradicted_markers(g[:1], g[1:]), contradicted_markers(unmapped), contradicted_markers(g[:2, :2]):
        assert found.empty
        assert found.columns.tolist() == ["problem", "cohort", "agreement", "fits_near"]
