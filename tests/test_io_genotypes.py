"""Genotype files as users bring them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gptools import InputError, io, simulate
from gptools.io import cells

NA = np.nan
HAPMAP = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode"


@pytest.fixture
def read(tmp_path):
    def read_text(text, map=None, **options):
        (tmp_path / "g.txt").write_text(text, encoding="utf-8")
        if map:
            (tmp_path / "map.csv").write_text(map)
        return io.read_genotypes(tmp_path / "g.txt", map and tmp_path / "map.csv", **options)

    return read_text


def vcf(*records):
    header = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c"
    return "##fileformat=VCFv4.2\n" + "".join(f"{line}\n".replace(" ", "\t") for line in (header, *records))


def hapmap(*records):
    rows = (f"snp{n} {alleles} 1 {n + 1} + {'NA ' * 6}{calls}" for n, (alleles, calls) in enumerate(records))
    return "\n".join([f"{HAPMAP} a b c", *rows, ""])


def noted(g, words):
    return sum(count for note, count in g.notes.items() if words in note)


def test_vcf_records_of_every_kind(read):
    g = read(
        vcf(
            "1 10 . A G . PASS . GT 0|1 ./1 .",
            "1 10 . A AT . q10 . GT:AD:DP 1/1:0,9:9 ./.:. 0/0",
            "1 20 rs1 A G,T . . . GT 0/2 1/2 0/0",
            "X 30 rs2 C T . . . GT 1 0 0/1",
            "1 5 rs2 C T . . . GT:GQ:DS 0/1:9:0.8 1/1:9:. ./.",
            "1 40 rs3 C . . . . GT 0/0 0/0 0/0",
            "1 50 rs4 C T . . . DP 3 4 5",
        )
    )
    assert_allclose(g.dosages(), [[1, NA, NA], [2, NA, 0], [2, 0, 1], [0.8, 2, NA], [0, 0, 0]])
    assert g.markers.index.tolist() == ["1:10:A:G", "1:10:A:AT", "rs2:C:T", "rs2:C:T#2", "rs3"]
    assert g.markers["chrom"].tolist() == ["1", "1", "X", "1", "1"]
    counts = {"more than two": 1, "neither GT": 1, "half-missing": 1, "lower ploidy": 2, "FILTER": 1, "(DS)": 1}
    assert {words: noted(g, words) for words in counts} == counts


def test_a_late_ploidy_or_fraction_holds_for_the_whole_file(read, monkeypatch):
    monkeypatch.setattr(cells, "CHUNK_BYTES", 16)
    g = read(vcf("1 1 a A G . . . GT 1 0 .", "1 2 b A G . . . GT 0/1 0/0 1/1", "1 3 c A G . . . DS 0.5 1 2"))
    assert g.ploidy == 2
    assert_array_equal(g.dosages(), [[2, 0, NA], [1, 0, 2], [0.5, 1, 2]])


def test_dosages_take_their_ploidy_from_the_first_record_with_calls(read):
    assert read(vcf("1 1 a A G . . . GT:DS .:1 .:1 .:1", "1 2 b A G . . . GT:DS 0/0/0/1:1 .:0.5 .:2")).ploidy == 4


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        ("1 1 a A G . . . GT 0/0 0/2 0/0", {}, r'row 3, column 11: "0/2" is not a genotype'),
        ("1 1 a A G . . . GT 0/0 0/1", {}, "row 3 has 2 calls where 3"),
        ("1 1 a A G . . . GT 0/0 0/1 0/0 0/0", {}, "row 3 has 4 calls where 3"),
        ("1 x a A G . . . GT 0/0 0/1 0/0", {}, 'row 3: "x" in column "POS"'),
        ("1 1 a A G . . . GT 0/0/1/1 0/0/0/0 .", {"ploidy": 2}, "ploidy of 2"),
        ("1 1 a A G . . . DS 3.5 1 0", {}, "Set `ploidy`"),
        ("1 1 a A G,T . . . GT 0/0 0/1 0/2", {}, "no usable markers: 1 markers with more than two"),
        ("", {}, "no variants"),
    ],
)
def test_faulty_vcfs_are_refused_with_the_place(read, record, options, message):
    with pytest.raises(InputError, match=message):
        read(vcf(record), **options)


def test_hapmap_counts_the_second_listed_allele_whatever_the_calls(read):
    g = read(hapmap(("G/A", "AA AA AA"), ("C/T", "T Y C"), ("A/G", "NN -- N"), ("G/T", "GG CC GT"), ("NA", "TT CT CC")))
    assert_array_equal(g.dosages(), [[2, 2, 2], [2, 1, 0], [NA, NA, NA], [0, NA, 1], [2, 1, 0]])
    assert g.markers["alt"].tolist() == ["A", "T", "G", "T", "T"]
    assert noted(g, "does not list") == 1


def test_markers_that_have_no_dosage_are_left_out_and_counted(read):
    g = read(hapmap(("A/C/G", "AA CC GG"), ("A/-", "AA -- AA"), ("NA", "AA CC GG"), ("A/C", "AA AC CA")))
    assert (g.markers.index.tolist(), noted(g, "more than two"), noted(g, "deletions")) == (["snp3"], 2, 1)
    assert_array_equal(g.dosages(), [[0, 1, 1]])


def test_many_distinct_indels(read):
    rows = "".join(f"1\t{n}\tA\tA/A\tA/A{'T' * n}\tA{'T' * n}/\n" for n in range(1, 100))
    assert_array_equal(read(f"#CHROM\tPOS\tREF\ta\tb\tc\n{rows}").dosages(), [[0, 1, 2]] * 99)


@pytest.mark.parametrize("calls", ["A,H,B,-", "AA,AB,BB,--", "0/0,0/1,1/1,./.", "a:a,a:g,g:g,?", "0,1,2,9", "0,1,2,5"])
def test_other_spellings_of_calls(read, calls):
    assert_array_equal(read(f"marker,a,b,c,d\nm1,{calls}\n").dosages(), [[0, 1, 2, NA]])


@pytest.mark.parametrize("code", ["./.", "NN", "N", "--", "-1", "-9", "NA", "NaN", ".", "", "#N/A"])
@pytest.mark.parametrize("calls", ["0,{},1,2", "AA,{},AG,GG"])
def test_missing_calls_are_never_dosages(read, code, calls):
    assert_array_equal(read(f"marker,a,b,c,d\nm1,{calls.format(code)}\n").dosages(), [[0, NA, 1, 2]])


@pytest.mark.parametrize("inbred", [True, False])
def test_rrblup_coding_is_recognised(read, inbred):
    g = simulate.population(n_samples=60, n_markers=100, inbred=inbred).genotypes
    table = pd.DataFrame(g.to_numpy().astype(int) - 1, index=g.samples.rename("line")).add_prefix("snp")
    assert_array_equal(read(table.to_csv()).to_numpy(), g.to_numpy())


def test_an_ambiguous_minus_one_is_asked_about(read):
    rng = np.random.default_rng(1)
    values = np.where(rng.random((50, 40)) < 0.2, -1, rng.random((50, 40)) < rng.random((50, 1)))
    text = pd.DataFrame(values).add_prefix("x").rename_axis("marker").to_csv()
    with pytest.raises(InputError, match="Set `coding`"):
        read(text)
    assert_array_equal(read(text, coding="-1/0/1").dosages(), values + 1)
    assert_array_equal(read(text, coding="0/1/2").dosages(), np.where(values < 0, NA, values))
    assert_array_equal(read("marker,a,b,c,d\nm1,-1,0,1,NA\n").dosages(), [[0, 1, 2, NA]])


def test_fractions_survive_and_ploidy_follows_the_values(read):
    g = read("marker;a;b;c\nm1;0,25;-1;1,999\n")
    assert (g.calls().dtype, g.ploidy) == (np.float32, 2)
    assert_allclose(g.dosages(), [[0.25, NA, 1.999]])
    assert read("marker,a,b,c\nm1,0,3,4\n").ploidy == 4
    assert read("marker,a,b,c\nm1,0,1,1\n").ploidy == 1
    assert read("marker,a,b,c\nm1,0,1,1\n", ploidy=2).ploidy == 2
    with pytest.raises(InputError, match="if 3 means missing"):
        read("marker,a,b,c\nm1,0,2,3\n")


@pytest.mark.parametrize("corner", ["id\t", "\t", ""])
def test_orientation_comes_from_the_names(read, corner):
    text = f"{corner}x\ty\tz\np\t0\t1\t2\nq\t2\t2\t0\n"
    with pytest.raises(InputError, match="samples or markers"):
        read(text)
    assert read(text, samples={"q", "12.5"}).samples.tolist() == ["p", "q"]
    assert read(text, samples={"x", "y"}).samples.tolist() == ["x", "y", "z"]
    assert read(text, map="name,chr,bp\nx,1,5\ny,1,6\n").samples.tolist() == ["p", "q"]
    assert read(text.replace("p", "rs1").replace("q", "rs2")).samples.tolist() == ["x", "y", "z"]


def test_titles_quotes_and_workbooks(read, tmp_path):
    g = read('\ufeffExported calls\n\n"sample","m1","m2","m3",\n"Line, 1",0,1,2,\n,,,\n"007", 2 ,"NA",0,\n')
    assert g.samples.tolist() == ["Line, 1", "007"]
    assert_array_equal(g.to_numpy(), [[0, 1, 2], [2, NA, 0]])
    pd.DataFrame(g.to_numpy(), g.samples, g.markers.index).to_excel(tmp_path / "g.xlsx")
    assert_array_equal(io.read_genotypes(tmp_path / "g.xlsx").select(samples=g.samples).to_numpy(), g.to_numpy())


def test_descriptions_of_markers_are_told_from_samples(read):
    assert read('"",snp,chr,pos,MAF,a,b\n1,x,1,5,0.25,0,2\n').samples.tolist() == ["a", "b"]
    assert read("marker,Hybrid,B73\nm1,1,2\n").samples.tolist() == ["Hybrid", "B73"]
    with pytest.raises(InputError, match="rename it"):
        read("marker,Ref,B73\nm1,0,2\n")


def test_a_sample_twice_is_refused_with_the_concordance(read):
    with pytest.raises(InputError, match=r'"a" agree at 66\.7% of 3 calls'):
        read("sample,m1,m2,m3,m4\na,0,1,2,NA\nb,0,0,0,0\na,0,1,1,2\n")


def test_maps(read):
    text = "marker,a,b,c\nm1,0,1,2\nm2,2,1,0\nm3,2,2,0\n"
    g = read(text, map='SNP,Chromosome,Position\nm2,Gm01,"1,500"\nm1,0,1e+05\nother,X,3\n')
    assert g.markers["chrom"].fillna("").tolist() == ["0", "Gm01", ""]
    assert g.markers["pos"].fillna(0).tolist() == [100_000, 1500, 0]
    assert noted(g, "map does not list") == 1
    assert read(text, map="marker,LG,cM\nm1,1,0\nm2,1,0.25\nm3,1,0.4\n").markers["pos"].tolist() == [
        0,
        250_000,
        400_000,
    ]
    assert not read(text).has_map
    with pytest.raises(InputError, match="names none"):
        read(text, map="marker,chrom,pos\nx,1,1\n")
    with pytest.raises(InputError, match="more than one place"):
        read(text, map="marker,chrom,pos\nm1,1,1\nm1,2,1\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("0,1,2,2,0,1\n1,1,0,2,2,0\n", "names no samples"),
        ("a,b,c\n0,1,2\n0,1,1\n2,0,0\n2,1,0\n", "names no samples"),
        ("marker,a,b\nm1,0,1\nm2,1,x\n", r'row 3, column 3: "x" is not a dosage'),
        ("marker,a,b\nm1,AA,AG\nm2,AA,hello\n", "row 3, column 3"),
        ("marker,a,b\nm1,-1.5,1.2\n", "negative"),
    ],
)
def test_faulty_matrices_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_wrong_paths_and_options_are_refused(tmp_path):
    for path, options, message in [
        (tmp_path / "absent*.vcf", {}, "does not exist"),
        (tmp_path, {}, "is a folder"),
        (tmp_path / "g.bgen", {}, "plink2 --bgen"),
        ([], {}, "is empty"),
        (tmp_path, {"coding": "012"}, "must be one of"),
        (tmp_path, {"ploidy": 0}, "whole number"),
    ]:
        with pytest.raises(InputError, match=message):
            io.read_genotypes(path, **options)


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        (["0/0:2 0/1:0.9 1/1:0", "0/1:0.8 ./.:2 0/1:1"], [[0, 1.1, 2], [1.2, 0, 1]]),
        (["0/0:0 0/1:0.9 1/1:2"] * 2 + ["0/0:0 0/1:0 1/1:0"], [[0, 0.9, 2]] * 2 + [[0, 1, 2]]),
        (["0:0.1 1:1 1:.", "0/0:0 1:0.9 1/1:2"], [[0.2, 2, 2], [0, 1.8, 2]]),
        (["0:0.1 1:2 0/1:1"], [[0.1, 2, 1]]),
    ],
    ids=["counts REF", "one record contradicts", "haploid", "haploid up to 2"],
)
def test_ds_is_checked_against_gt(read, records, expected):
    g = read(vcf(*(f"1 {n + 1} . A G . . . GT:DS {calls}" for n, calls in enumerate(records))))
    assert_allclose(g.dosages(), expected, rtol=1e-6)


@pytest.mark.parametrize("inbred", [True, False])
def test_darts_heterozygote_is_no_dosage(read, inbred):
    x = simulate.population(n_samples=60, n_markers=100, inbred=inbred).genotypes.dosages().astype(int)
    names = pd.Index([f"{n}|F|0-5:C>T-5:C>T" for n in range(100)], name="AlleleID")
    dart, recoded = (pd.DataFrame(calls, names).add_prefix("L").to_csv() for calls in (np.choose(x, [0, 2, 1]), x))
    g = read(dart)
    assert_array_equal(g.dosages(), x)
    assert set(g.markers["alt"]) == {"T"}
    with pytest.raises(InputError, match="2 is the heterozygote"):
        read(recoded)
    assert_array_equal(read(recoded, coding="0/1/2").dosages(), x)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("snp1,0.12,1.9,1.01\nsnp2,0.3,0.2,2\n", "names no samples"),
        ("snp1,0,1,2\nsnp2,2,1,1\n", "names no samples"),
        ("marker,a,b\n" + "snp,0,2\n" * 60 + "x,3,1\ny,0,4\n", '3 for "a" at "x", 4 for "b" at "y"'),
        ("marker,a,b\n" + "snp,-1,1\n" * 60 + "x,0,2\n", '2 for "b" at "x"'),
    ],
)
def test_look_alikes_of_a_matrix_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_laboratories_codes(read):
    assert_array_equal(read("marker,a,b,c,d\nm1,A:G,Uncallable,Bad,G:G\n").dosages(), [[1, NA, NA, 2]])
    assert_allclose(read("marker,a,b,c\nm1,-1,0.5,1.08\nm2,-1.2,0,1\n").dosages(), [[0, 1.5, 2], [0, 1, 2]])
    g = read("#%cel=x\n" * 500 + "probeset_id\ta.CEL\tb.CEL\nAX-1\t-1\t2\n")
    assert g.samples.tolist() == ["a", "b"]
    assert_array_equal(g.dosages(), [[NA, 2]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows-1252"])
def test_long_headers_and_excels_encodings(tmp_path, encoding):
    header = "##SAMPLE=<ID=Béa,Note=x y>\n" * 300
    files = {
        "g.txt": hapmap(("A/G", "AA AG GG")).replace(" a b", " Béa b").replace(" ", "\t"),
        "map.txt": "marker\tchrom\tcM\nsnp0\tÉ1\t12\n",
        "gwas.txt": "marker\tp\nsnpé\t0.5\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(header + text, encoding, newline="\r\n")
    g = io.read_genotypes(tmp_path / "g.txt", tmp_path / "map.txt")
    assert (g.samples[0], g.dosages().tolist()) == ("Béa", [[0, 1, 2]])
    assert g.markers.iloc[0].tolist() == ["É1", 12_000_000, "A", "G", 12]
    assert io.read_gwas(tmp_path / "gwas.txt")["marker"].tolist() == ["snpé"]


@pytest.mark.parametrize(
    "map", ["m1,1,5\nm2,1,7\n", "1 m1 5\n1 m2 7\n", "Index,Name,Chr,Position,SNP\n1,m1,1,5,[A/G]\n2,m2,1,7,[A/C]\n"]
)
def test_maps_keep_their_first_row_and_find_their_names(read, map):
    assert read("marker,a,b,c\nm1,0,1,2\nm2,2,1,0\n", map=map).markers["pos"].tolist() == [5, 7]


@pytest.mark.parametrize(
    ("calls", "alleles", "expected"),
    [(["A A", "A -", "- -"], ["-", "A"], [2, 1, 0]), (["A A", "G G", "- -"], ["A", "G"], [0, 2, NA])],
)
def test_plinks_ids_and_dashes(tmp_path, calls, alleles, expected):
    (tmp_path / "g.map").write_text("1 x|y 0 10\n")
    ids = ["F1 a|1", "F1 b|1", "F2 a|1"]
    (tmp_path / "g.ped").write_text("".join(f"{x} 0 0 0 -9 {call}\n" for x, call in zip(ids, calls, strict=True)))
    g = io.read_genotypes(tmp_path / "g.ped")
    assert g.samples.tolist() == ["F1_a|1", "F1_b|1", "F2_a|1"]
    assert g.markers.loc["x|y", ["ref", "alt"]].tolist() == alleles
    assert_array_equal(g.dosages(), [expected])


def test_a_raw_files_monomorphic_marker_needs_its_allele(read):
    text = "Made by PLINK\nFID IID PAT MAT SEX PHENOTYPE m1_A m2_0\nf a 0 0 0 -9 1 0\nf b 0 0 0 -9 2 0\n"
    assert read(text).markers.index.tolist() == ["m1"]
    assert read(text, map="marker,ref,alt\nm1,G,A\nm2,T,\n").markers["ref"].tolist() == ["G", "T"]
