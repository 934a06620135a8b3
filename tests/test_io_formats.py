"""The same calls in every format: round trips, damage, large files and independent readers."""

import gzip
import pickle
import shutil
import subprocess
import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gptools import InputError, io
from gptools.genotypes import Genotypes, calls, marker_table
from gptools.io import cells, store

HAPMAP = ["rs#", "alleles", "chrom", "pos", "strand", "assembly#", "center", "prot", "assay", "panel", "QCcode"]
FORMATS = ["vcf", "depth", "hapmap", "iupac", "tab", "rows", "columns", "letters", "turned", "raw", "ped"]
POLYPLOID = ["vcf", "depth", "hapmap", "tab", "rows", "columns", "letters", "turned"]


def random_genotypes(seed, n_samples=7, n_markers=9, ploidy=2):
    rng = np.random.default_rng(seed)
    dosages = rng.integers(0, ploidy + 1, (n_samples, n_markers)).astype(float)
    dosages[rng.random(dosages.shape) < 0.15] = np.nan
    dosages[:3] = np.array([[0], [ploidy], [ploidy - 1]])  # Formats without alleles need to show both.
    alleles = np.sort([rng.choice(list("ACGT"), 2, replace=False) for _ in range(n_markers)])
    names, places = [f"snp{n}" for n in range(n_markers)], np.arange(1, n_markers + 1)
    markers = marker_table(names, chrom=["1A"] * n_markers, pos=places, ref=alleles[:, 0], alt=alleles[:, 1])
    samples = ["007", "1E5", "NA", *(f"33-{n}" for n in range(n_samples - 3))]
    return Genotypes.from_numpy(dosages, samples=samples, markers=markers, ploidy=ploidy)


def write(g, kind, folder, newline="\n"):
    """A slow and obvious writer that shares nothing with the package."""
    ids, sites = list(g.samples), list(g.markers.itertuples())
    iupac = {"AG": "R", "CT": "Y", "CG": "S", "AT": "W", "GT": "K", "AC": "M"}

    def spelled(spell, missing):
        return [
            [missing if np.isnan(d) else spell([s.ref] * (g.ploidy - int(d)) + [s.alt] * int(d), int(d)) for d in row]
            for s, row in zip(sites, g.dosages(), strict=True)
        ]

    def by_marker(header, leads, calls):
        return [header + ids] + [leads(site) + row for site, row in zip(sites, calls, strict=True)]

    def by_sample(leads, calls):
        return [[*leads(name), *row] for name, row in zip(ids, zip(*calls, strict=True), strict=True)]

    numbers, letters = spelled(lambda _, d: d, "NA"), spelled(lambda call, _: "".join(call), "NN")
    delimiter = " " if kind in ("raw", "ped") else "," if kind in ("columns", "letters") else "\t"
    if kind in ("vcf", "depth"):
        layout, extra = ("GT", "") if kind == "vcf" else ("GT:AD:DP", ":10,2:12")
        calls = spelled(lambda _, d: "|".join("1" * d + "0" * (g.ploidy - d)) + extra, "/".join("." * g.ploidy))
        header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
        rows = by_marker(header, lambda s: [s.chrom, s.pos, s.Index, s.ref, s.alt, ".", ".", ".", layout], calls)
        rows.insert(0, ["##fileformat=VCFv4.2"])
    elif kind in ("hapmap", "iupac"):
        calls = letters if kind == "hapmap" else spelled(lambda call, _: iupac.get("".join(call), call[0]), "N")
        rows = by_marker(HAPMAP, lambda s: [s.Index, f"{s.ref}/{s.alt}", s.chrom, s.pos, "+", *["NA"] * 6], calls)
    elif kind == "tab":
        calls = spelled(lambda call, _: "/".join(call), "./.")
        rows = by_marker(["#CHROM", "POS", "REF"], lambda s: [s.chrom, s.pos, s.ref], calls)
    elif kind == "rows":
        rows = by_marker(["SNPID"], lambda s: [s.Index], spelled(lambda _, d: d, -1))
    elif kind == "letters":
        rows = by_marker(["Marker", "Chrom", "Position"], lambda s: [s.Index, s.chrom, s.pos], letters)
    elif kind in ("columns", "turned"):
        rows = [["taxa", *g.markers.index], *by_sample(lambda n: [f'"{n}"'], numbers if kind == "columns" else letters)]
    elif kind == "raw":
        header = ["FID IID PAT MAT SEX PHENOTYPE", *(f"{s.Index}_{s.alt}" for s in sites)]
        rows = [header, *by_sample(lambda name: [0, name, 0, 0, 0, -9], numbers)]
    else:
        rows = by_sample(lambda name: [0, name, 0, 0, 0, -9], spelled(lambda call, _: " ".join(call), "0 0"))
        (folder / "g.map").write_text("".join(f"{s.chrom}\t{s.Index}\t0\t{s.pos}\n" for s in sites))
    path = folder / ("g.ped" if kind == "ped" else "g.txt")
    path.write_bytes("".join(delimiter.join(map(str, row)) + newline for row in rows).encode())
    return path


def assert_same(read, g):
    assert read.samples.tolist() == g.samples.tolist()
    assert read.ploidy == g.ploidy
    assert_array_equal(read.to_numpy(), g.to_numpy())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


@pytest.mark.parametrize("kind", FORMATS)
@given(
    seed=st.integers(0, 9999), n=st.integers(3, 9), m=st.integers(1, 9), newline=st.sampled_from(["\n", "\r\n", "\r"])
)
def test_every_format_gives_the_same_dosages(folder, kind, seed, n, m, newline):
    g = random_genotypes(seed, n, m, ploidy=(2, 4, 6)[seed % 3] if kind in POLYPLOID else 2)
    read = io.read_genotypes(write(g, kind, folder, newline))
    assert_same(read, g)
    assert read.calls().dtype == np.int8
    if kind in ("vcf", "depth", "hapmap", "iupac", "letters", "ped"):
        pd.testing.assert_frame_equal(read.markers, g.markers)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_large_file_streams_through_disk_to_the_same_result(tmp_path, monkeypatch, kind):
    for module, name, size in (cells, "CHUNK_BYTES", 997), (calls, "IN_MEMORY_BYTES", 0), (store, "BLOCK_BYTES", 2000):
        monkeypatch.setattr(module, name, size)
    monkeypatch.setattr(calls, "MAPPED_BYTES", 100)
    monkeypatch.setenv("GPTOOLS_CORES", "2")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    g = random_genotypes(1, 12, 2100 if kind == "columns" else 70)
    read = io.read_genotypes(write(g, kind, tmp_path, "\r\n"))
    assert_same(read, g)
    pickled = pickle.dumps(read)
    assert list(tmp_path.glob("*.calls")) == [read.source.path]
    del read
    assert not list(tmp_path.glob("*.calls"))
    assert_same(pickle.loads(pickled), g)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("seed", [1, 2])
def test_a_cut_inside_a_row_never_changes_the_data(tmp_path, kind, seed):
    g = random_genotypes(seed)
    path = write(g, kind, tmp_path)
    whole = path.read_bytes()
    last_row = whole.rindex(b"\n", 0, -1) + 1
    for size in [*range(last_row + 1, len(whole) - 8, 4), *range(len(whole) - 8, len(whole) - 1)]:
        path.write_bytes(whole[:size])
        try:
            read = io.read_genotypes(path)
        except InputError as error:
            assert path.name in str(error)
        else:
            assert_same(read, g)  # Only a depth, or the A of NA, was lost.
    path.write_bytes(whole[:-1])
    assert_same(io.read_genotypes(path), g)


@given(kind=st.sampled_from(FORMATS[:-1]), seed=st.integers(0, 9999))
def test_a_damaged_gzip_file_is_an_error_or_the_same_data(folder, kind, seed):
    g, rng, path = random_genotypes(3), np.random.default_rng(seed), folder / "g.gz"
    packed = bytearray(gzip.compress(write(g, kind, folder).read_bytes()))
    path.write_bytes(packed[: rng.integers(len(packed))])
    with pytest.raises(InputError):
        io.read_genotypes(path)
    packed[rng.integers(len(packed))] ^= 1 << int(rng.integers(8))
    path.write_bytes(packed)
    try:
        read = io.read_genotypes(path)
    except InputError:
        return
    assert_same(read, g)


@pytest.mark.parametrize("kind", FORMATS)
@given(seed=st.integers(0, 9999))
def test_stray_bytes_give_our_error_or_valid_genotypes(folder, kind, seed):
    rng, path = np.random.default_rng(seed), write(random_genotypes(4), kind, folder)
    data = bytearray(path.read_bytes())
    at = rng.integers(len(data))
    data[at : at + rng.integers(20)] = bytes(rng.choice(list(b'\t\n ,;":/0-A\xff\0'), rng.integers(3)).tolist())
    path.write_bytes(data)
    try:
        read = io.read_genotypes(path)
    except InputError as error:
        assert path.name in str(error)
        return
    assert 0 <= np.nanmin(read.to_numpy()) <= np.nanmax(read.to_numpy()) <= read.ploidy
    assert read.samples.is_unique and read.markers.index.is_unique


@given(
    st.lists(st.lists(st.text("01/.A", max_size=11), min_size=5, max_size=5), min_size=1, max_size=6),
    st.integers(-1, 2),
)
def test_the_compiled_loop_splits_like_python(folder, rows, subfield):
    rows = [[cell.replace("A", ":") for cell in row] for row in rows]
    (folder / "cells").write_text("".join("\t".join(["name", *row]) + "\n" for row in rows))
    (lines,) = cells.scan(folder / "cells", lambda lines: lines, skip=0, delimiter="\t", leads=1)
    codes, spellings = lines.cells(5, subfields=np.full(len(rows), subfield))
    expected = [[cell if subfield < 0 else [*cell.split(":"), "", ""][subfield] for cell in row] for row in rows]
    assert np.array(spellings.to_pylist())[codes].tolist() == expected


@pytest.mark.parametrize(("name", "ploidy"), [("g.bed", 2), ("g.vcf", 2), ("g.vcf.gz", 4), ("g.vcf.gz", 1)])
def test_written_files_read_back_and_are_reproducible(tmp_path, name, ploidy):
    g = random_genotypes(5, ploidy=ploidy)
    view = g[::-1, [4, 1, 2]]
    for copy in "ab":
        io.write_genotypes(view.filled(), tmp_path / copy / name)
    read = io.read_genotypes(tmp_path / "a" / name)
    view = view[:, [1, 2, 0]] if name.endswith(".gz") else view
    assert_same(read, view)
    pd.testing.assert_frame_equal(read.markers, view.markers)
    assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def test_fractional_dosages_are_written_as_ds_and_refused_by_bed(tmp_path):
    g = Genotypes.from_numpy([[0.125, np.nan], [3.3333333, 4], [1e-5, 2]], ploidy=4)
    io.write_genotypes(g, tmp_path / "g.vcf")
    assert_same(io.read_genotypes(tmp_path / "g.vcf"), g)
    with pytest.raises(InputError, match="whole, diploid"):
        io.write_genotypes(g, tmp_path / "g.bed")
    assert [path.name for path in tmp_path.iterdir()] == ["g.vcf"]


@pytest.mark.parametrize("suffix", [".bed", ".bim", ".fam"])
def test_a_truncated_plink_set_is_an_error(tmp_path, suffix):
    io.write_genotypes(random_genotypes(6), tmp_path / "g.bed")
    part = tmp_path / f"g{suffix}"
    whole = part.read_bytes()
    part.write_bytes(whole[:-2] if suffix == ".bed" else b"".join(whole.splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match="again"):
        io.read_genotypes(tmp_path / "g")


def test_files_split_by_chromosome_are_joined_in_natural_order(tmp_path):
    g = random_genotypes(7)
    for name, part in {"chr1.vcf.gz": g[:, :3], "chr2.bed": g[::-1, 3:5], "chr10.vcf": g[:, 5:]}.items():
        io.write_genotypes(part, tmp_path / name)
    read = io.read_genotypes(tmp_path / "chr*")
    assert_same(read, g)
    assert_same(read[:, [8, 0, 4, 1]], g[:, [8, 0, 4, 1]])
    assert sorted(io.genotype_files(tmp_path / "chr*")) == sorted(tmp_path.iterdir())


def test_the_store_keeps_everything_and_detects_damage(tmp_path):
    g = io.read_genotypes(write(random_genotypes(8, ploidy=4), "rows", tmp_path))[1:, ::-1]
    for _ in range(2):
        io.store_genotypes(g, tmp_path / "store")
    stored = io.open_genotypes(tmp_path / "store")
    assert_same(stored, g)
    pd.testing.assert_frame_equal(stored.markers, g.markers)
    assert stored.notes == g.notes != {}
    with pytest.raises(InputError, match="not a store"):
        io.store_genotypes(g, tmp_path)
    (tmp_path / "store" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r'holds "notes\.txt"'):
        io.store_genotypes(g[:1], tmp_path / "store")
    assert (tmp_path / "store" / "notes.txt").read_text() == "mine"
    assert_same(io.open_genotypes(tmp_path / "store"), g)
    (tmp_path / "store" / "calls.bin").write_bytes(b"\0")
    with pytest.raises(InputError, match="incomplete"):
        io.open_genotypes(tmp_path / "store")


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def test_bgzip_cut_between_blocks_is_an_error(tmp_path):
    g, path = random_genotypes(9), tmp_path / "g.vcf.gz"
    io.write_genotypes(g, tmp_path / "g.vcf")
    run("bcftools", "view", "-Oz", "-o", path, tmp_path / "g.vcf")
    assert_same(io.read_genotypes(path), g)
    path.write_bytes(path.read_bytes()[:-28])
    with pytest.raises(InputError, match="end-of-file"):
        io.read_genotypes(path)


@pytest.mark.parametrize("name", ["potato_diallel_array.vcf.gz", "soy_beagle_phased.vcf", "wheat_gbs_test.vcf"])
@pytest.mark.parametrize("oracle", ["bcftools", "cyvcf2"])
def test_real_vcfs_equal_independent_readers(shared, name, oracle):
    path = shared / "data/formats/genotypes" / name
    if oracle == "bcftools":
        rows = [line.split() for line in run("bcftools", "query", "-f", r"[%GT ]\n", path).splitlines()]
        expected = [[np.nan if "." in call else call.count("1") for call in row] for row in rows]
    else:
        alleles = np.array([record.genotype.array()[:, :-1] for record in pytest.importorskip("cyvcf2").VCF(path)])
        expected = np.where(alleles < 0, np.nan, alleles).sum(axis=2)
    assert_array_equal(io.read_genotypes(path).dosages(), expected)


@pytest.mark.parametrize("name", ["rice", "mice"])
def test_real_beds_equal_what_plink2_exports(shared, tmp_path, name):
    g, out = io.read_genotypes(shared / f"data/{name}/{name}.bed"), tmp_path / "out"
    common = ["--bfile", shared / f"data/{name}/{name}", "--chr", 7, "--threads", 1, "--memory", 700, "--out", out]
    for export in ["A"], ["vcf", "id-paste=iid"], ["ped"]:
        run("plink2", *common, "--export", *export)
    g = g[:, (g.markers["chrom"] == "7").to_numpy()]
    assert_array_equal(2 - pd.read_csv(f"{out}.raw", sep="\t").iloc[:, 6:], g.to_numpy())  # plink2 counts REF.
    for suffix in "raw", "vcf", "ped":
        read = io.read_genotypes(f"{out}.{suffix}")
        swapped = (read.markers["alt"] == g.markers["ref"]).to_numpy()
        assert read.samples.equals(g.samples)
        assert_array_equal(np.where(swapped, 2 - read.to_numpy(), read.to_numpy()), g.to_numpy())


def test_the_output_of_vcf_to_tab_is_read(shared, tmp_path):
    if not shutil.which("vcf-to-tab"):
        pytest.skip("vcftools is not installed")
    source = shared / "data/formats/genotypes/wheat_gbs_test.vcf"
    text = "".join(source.read_text().splitlines(keepends=True)[:-150])
    (tmp_path / "g.tab").write_text(subprocess.run("vcf-to-tab", input=text, capture_output=True, text=True).stdout)
    g = io.read_genotypes(source)[:, :-150]
    assert_same(io.read_genotypes(tmp_path / "g.tab").select(samples=g.samples), g)  # It sorts the samples.


def test_plink2_reads_our_dosages(tmp_path):
    whole = random_genotypes(10)
    g = Genotypes.from_numpy(whole.to_numpy() * 0.9, samples=whole.samples, markers=whole.markers)
    io.write_genotypes(g, tmp_path / "g.vcf.gz")
    options = ["dosage=DS", "--allow-extra-chr", "--export", "A", "--memory", 700, "--out", tmp_path / "out"]
    run("plink2", "--vcf", tmp_path / "g.vcf.gz", *options)
    assert_allclose(2 - pd.read_csv(tmp_path / "out.raw", sep="\t").iloc[:, 6:], g.to_numpy(), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "separator"),
    [
        ("wheat/genotypes.csv", ","),
        ("soynam/genotypes.csv.gz", ","),
        ("formats/genotypes/GAPIT.Genotype.Numerical.txt.gz", "\t"),
    ],
)
def test_real_numeric_matrices_equal_pandas(shared, name, separator):
    g = io.read_genotypes(shared / "data" / name)
    expected = pd.read_csv(shared / "data" / name, sep=separator, index_col=0, nrows=60)
    assert g.markers.index.tolist() == expected.columns.tolist()
    assert_array_equal(g.select(samples=expected.index).to_numpy(), expected)


def test_real_letter_files_equal_a_plain_count(shared):
    for name, separator, first, ploidy in (
        ("potato/genotypes.csv", ",", 2, 4),
        ("maize/mdp_genotype.hmp.txt", "\t", 10, 2),
    ):
        g = io.read_genotypes(shared / "data" / name)
        calls = pd.read_csv(shared / "data" / name, sep=separator, index_col=0).iloc[:, first:].fillna("N")
        assert (g.ploidy, g.markers.index.tolist()) == (ploidy, calls.index.tolist())
        ref, alt = (np.strings.count(calls.to_numpy(str), g.markers[[x]].to_numpy(str)) for x in ("ref", "alt"))
        assert_array_equal(g.dosages(), np.where(ref + alt == ploidy, alt, np.nan))
    assert io.read_genotypes(shared / "data/formats/genotypes/lentil_iupac_hmp.csv").shape == (324, 9)
    soy = io.read_genotypes(shared / "data/soynam/genotypes.csv.gz", map=shared / "data/soynam/map.csv")
    assert soy.markers["pos"].notna().all()
