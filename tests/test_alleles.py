"""Which allele a dosage counts, from the file to the prediction."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gptools import Genotypes, InputError, Predictor, io, models, simulate
from gptools.genotypes import marker_table
from gptools.genotypes.alleles import harmonise

NA = np.nan
WITH_ALLELES = ["bed", "ped", "raw", "minor raw", "gt", "ds", "hapmap", "tab", "letter rows", "letter columns"]
MAPS = {"ref": "ref,alt", "1": "allele1,allele2", "A": "allele_A,allele_B", "plink": "A2,A1"}
FORMATS = [*WITH_ALLELES, "number rows", "number columns", "codes"]
N_TRAINING = 60


@pytest.fixture(scope="module")
def population():
    """Each half shows both alleles of every marker, which PLINK 1.9's raw format needs to name one."""
    g = simulate.population(n_samples=100, n_markers=250, n_families=10, missing=0.02, seed=8).genotypes
    g = g.take(markers=(np.abs(g[:N_TRAINING].means - 1) < 1) & (np.abs(g[N_TRAINING:].means - 1) < 1))
    return g, simulate.trait(g, seed=8).phenotype


def write(g, kind, headings, folder, rng):
    """Write `g` with its rows, markers and alleles shuffled, and read it back."""
    g = g[rng.permutation(len(g)), rng.permutation(len(g.markers))]
    x, sites, ids = g.dosages(), g.markers.reset_index(), list(g.samples)
    flip = np.nanmean(x, axis=1) > 1 if kind == "minor raw" else rng.random(len(x)) < 0.5
    x = np.where(flip[:, None], 2 - x, x)
    sites[["ref", "alt"]] = np.where(flip[:, None], sites[["alt", "ref"]], sites[["ref", "alt"]])
    sites = list(sites.itertuples(index=False))

    def calls(spell, missing):
        return [[missing if np.isnan(d) else spell(s, int(d)) for d in row] for s, row in zip(sites, x, strict=True)]

    def letters(between, missing):
        return calls(lambda s, d: between.join([s.ref] * (2 - d) + [s.alt] * d), missing)

    def by_marker(header, leads, cells):
        return [[*header, *ids], *([*leads(s), *row] for s, row in zip(sites, cells, strict=True))]

    def by_sample(leads, cells):
        return [[*leads(name), *row] for name, row in zip(ids, zip(*cells, strict=True), strict=True)]

    def save(name, rows):
        (folder / name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
        return folder / name

    def pedigree(name):
        return [0, name, 0, 0, 0, -9]

    numbers = calls(lambda _, d: d, "NA")
    if kind == "bed":
        codes = np.select([np.isnan(x), x == 2, x == 1], [1, 0, 2], 3)
        codes = np.pad(codes, ((0, 0), (0, -len(ids) % 4))).reshape(len(x), -1, 4) @ [1, 4, 16, 64]
        (folder / "g.bed").write_bytes(b"\x6c\x1b\x01" + codes.astype(np.uint8).tobytes())
        save("g.bim", [[s.chrom, s.marker, 0, s.pos, s.alt, s.ref] for s in sites])
        path = save("g.fam", map(pedigree, ids))
    elif kind == "ped":
        save("g.map", [[s.chrom, s.marker, 0, s.pos] for s in sites])
        return io.read_genotypes(save("g.ped", by_sample(pedigree, letters(" ", "0 0"))))
    elif kind.endswith("raw"):
        header = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE", *(f"{s.marker}_{s.alt}" for s in sites)]
        path = save("g.raw", [header, *by_sample(pedigree, numbers)])
    elif kind in ("gt", "ds"):
        header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
        cells = calls(lambda _, d: ["0/0", "0/1", "1/1"][d] if kind == "gt" else d, ".")
        path = save("g.vcf", by_marker(header, lambda s: [*s[1:3], s.marker, *s[3:], *"...", kind.upper()], cells))
    elif kind == "hapmap":
        header = ["rs#", "alleles", "chrom", "pos", "strand", "assembly#", "center", "prot", "assay", "panel", "QCcode"]
        rows = by_marker(header, lambda s: [s.marker, f"{s.ref}/{s.alt}", *s[1:3], *["NA"] * 7], letters("", "NN"))
        path = save("g.txt", rows)
    elif kind == "tab":
        return io.read_genotypes(
            save("g.txt", by_marker(["#CHROM", "POS", "REF"], lambda s: s[1:4], letters("/", "./.")))
        )
    else:
        coded = calls(lambda _, d: ["AA", "AB", "BB"][d], "--")
        cells = coded if kind == "codes" else numbers if kind.startswith("number") else letters(":", "?")
        in_columns = [["sample", *(s.marker for s in sites)], *by_sample(lambda name: [name], cells)]
        path = save("g.txt", by_marker(["marker"], lambda s: s[:1], cells) if kind.endswith("rows") else in_columns)
    if headings is None:
        return io.read_genotypes(path)
    rows = [["marker", "chrom", "pos", *filter(None, headings.split(","))], *(s if headings else s[:3] for s in sites)]
    return io.read_genotypes(path, save("map.txt", rows))


writers = st.tuples(st.sampled_from(FORMATS), st.sampled_from([None, "", *MAPS.values()]))


@settings(max_examples=60, phases=[Phase.generate])
@given(training=writers, new=writers, seed=st.integers(0, 999))
def test_any_two_files_give_the_same_predictions_or_a_refusal(population, tmp_path_factory, training, new, seed):
    (g, y), rng = population, np.random.default_rng(seed)
    expected = models.RRBLUP().fit(g[:N_TRAINING], y[:N_TRAINING]).predict(g[N_TRAINING:])
    model = models.RRBLUP().fit(write(g[:N_TRAINING], *training, tmp_path_factory.mktemp("a"), rng), y[:N_TRAINING])
    lines = write(g[N_TRAINING:], *new, tmp_path_factory.mktemp("b"), rng).select(samples=g.samples[N_TRAINING:])
    kinds = {training[0], new[0]}
    named = all(kind in WITH_ALLELES or (headings and kind != "codes") for kind, headings in (training, new))
    comparable = named and not ("tab" in kinds and {training[1], new[1]} & {None} and len(kinds) > 1)
    for predict in (model.predict, lambda lines: Predictor(model).predict(lines).table["prediction"]):
        try:
            with warnings.catch_warnings(action="error"):
                found = predict(lines)
        except InputError:
            assert not comparable
        else:
            assert_allclose(found, expected, atol=1e-3)


def test_a_model_of_plain_dosages_refuses_letters(population, tmp_path):
    (g, y), rng = population, np.random.default_rng(0)
    model = models.RRBLUP().fit(write(g, "number rows", "", tmp_path, rng), y)
    letters = write(g, "letter columns", None, tmp_path, rng)
    for predict in model.predict, Predictor(model).predict:
        with pytest.raises(InputError, match=r"trained on dosages without alleles.*`alt`"):
            predict(letters)


def test_a_map_that_names_the_other_allele_is_found_out(population, tmp_path):
    (g, y), rng = population, np.random.default_rng(0)
    model = models.RRBLUP().fit(write(g, "number rows", "allele2,allele1", tmp_path, rng), y)
    with pytest.raises(InputError, match="mirror"):
        model.predict(write(g, "letter columns", None, tmp_path, rng))


@pytest.mark.parametrize("name", ["g.bed", "g.vcf", "g.vcf.gz"])
def test_written_files_invent_no_alleles(tmp_path, name):
    markers = marker_table(list("abc"), ref=[None, "A", None], alt=[None, None, "G"])
    io.write_genotypes(Genotypes(np.int8([[0, 2], [0, 0], [1, 2]]), pd.Index(["x", "y"]), markers), tmp_path / name)
    pd.testing.assert_frame_equal(io.read_genotypes(tmp_path / name).markers[["ref", "alt"]], markers[["ref", "alt"]])


def sites(*rows):
    """Each row is a name, a position, REF and ALT. Its one sample has a dosage of 0, 0.1, 0.2 and so on."""
    names, pos, ref, alt = map(list, zip(*(row.split() for row in rows), strict=True))
    markers = marker_table(names, chrom=["1"] * len(rows), pos=list(map(int, pos)), ref=ref, alt=alt)
    return Genotypes.from_numpy([np.arange(len(rows)) / 10], markers=markers.replace("?", None))


@pytest.mark.parametrize(
    ("model", "new", "expected"),
    [
        (["1:9 9 A AT", "b 20 A G"], ["1:9 9 AT A", "b 20 G A"], [NA, 1.9]),
        (["rs1 9 A AT", "b 20 A G"], ["rs1 9 AT A", "b 20 A G"], [NA, 0.1]),
        (["rs1 9 A AT", "b 20 A G"], ["rs1 9 AT A", "b 20 G A"], [2, 1.9]),
        (["1:9 9 A AT"], ["x 9 AT A", "y 9 A AT"], [0.1]),
        (["a 1 A G", "b 2 A G", "c 3 A G"], ["z 1 A G", "a 2 A G", "b 3 A G"], [0.1, 0.2, NA]),
        (["1 5 A G", "2 6 A G", "3 7 A G"], ["1 6 A G", "2 7 A G"], [NA, 0, 0.1]),
        (["s1 5 A G", "s2 6 C T", "s3 7 A C"], ["s1 6 C T", "s2 7 A C"], [NA, 0, 0.1]),
        (
            ["a 1 ? T", "b 2 ? T", "c 3 ? C", "d 4 ? G"],
            ["a 1 ? A", "b 2 ? T", "c 3 ? C", "d 4 ? A"],
            [2, 0.1, 0.2, 1.7],
        ),
        (
            ["a 1 ? T", "b 2 ? T", "c 3 ? C", "d 4 ? G"],
            ["a 1 ? A", "b 2 ? A", "c 3 ? G", "d 4 ? A"],
            [0, 0.1, 0.2, 1.7],
        ),
    ],
)
def test_markers_are_matched_to_themselves(model, new, expected):
    assert_allclose(harmonise(sites(*new), sites(*model).markers, 2).genotypes.to_numpy(), [expected], rtol=1e-6)


def test_a_few_markers_without_alleles_are_filled(population):
    g, _ = population
    lacking = np.arange(len(g.markers)) < 3
    markers = g.markers.assign(ref=g.markers["ref"].mask(lacking), alt=g.markers["alt"].mask(lacking))
    result = harmonise(replace(g, markers=markers), g.markers, 2)
    assert_array_equal(result.audit["action"] == "filled: alleles unknown", lacking)
    assert_array_equal(result.genotypes.to_numpy(), np.where(lacking, NA, g.to_numpy()))
