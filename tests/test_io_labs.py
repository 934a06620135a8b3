"""Genotypes as laboratories deliver them, and as users trim them and save them again."""

import csv
import gzip
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gptools import InputError, read_genotypes
from gptools.genotypes import marker_table
from gptools.genotypes.alleles import harmonise
from gptools.genotypes.coding import check_coding
from gptools.io import write_genotypes
from gptools.io.labs import long

NA = np.nan
SAMPLES = [f"Oat-{n}" for n in range(24)]
MARKERS = [f"k{n}" for n in range(20)]
ALLELES = [("A", "G"), ("C", "T"), ("A", "C"), ("G", "T")] * 5
DART = [f"{500 + n}|F|0-9:{a}>{b}-9:{a}>{b}" for n, (a, b) in enumerate(ALLELES)]
_rng = np.random.default_rng(5)
X = np.where(_rng.random((20, 24)) < 0.05, -1, _rng.binomial(2, _rng.uniform(0.3, 0.7, (20, 1)), (20, 24)))
DOSAGES = np.where(X < 0, NA, X)


def spelled(*spellings):
    """Markers x samples, from the spellings of 0, 1, 2 and a missing call. {0} and {1} are the marker's alleles."""
    return [[spellings[call].format(*pair) for call in calls] for calls, pair in zip(X, ALLELES, strict=True)]


def beside(*parts):
    return [
        [cell for part in row for cell in (part if isinstance(part, list) else [part])]
        for row in zip(*parts, strict=True)
    ]


def turned(rows):
    return list(map(list, zip(*rows, strict=True)))


def by_call(*columns):
    return [[SAMPLES[s], MARKERS[m], *(column[m][s] for column in columns)] for s in range(24) for m in range(20)]


def stars(n, names=None):
    rows = [["ORD"] * 24, ["9E+11"] * 24, list("ABCDEFGH" * 3), [1 + s // 8 for s in range(24)]]
    return [["*"] * n + row for row in [*rows, *([names] if names else [])]]


ILLUMINA = [["[Header]"], ["GSGT Version", "2.0.5"], ["Content", "", "x.bpm"], ["Num SNPs", 20], ["[Data]"]]
AB = spelled("A", "A", "B", "-"), spelled("A", "B", "B", "-")
TOP = spelled("{0}", "{0}", "{1}", "-"), spelled("{0}", "{1}", "{1}", "-")
KASP = spelled("{0}:{0}", "{1}:{0}", "{1}:{1}", "Uncallable")
ONE_ROW = spelled("0", "2", "1", "-")
CHANGES = [f"9:{a}>{b}" for a, b in ALLELES]
TWO_ROWS = [
    *beside([f"{500 + n}|F|0--{change}" for n, change in enumerate(CHANGES)], [""] * 20, spelled("1", "1", "0", "-")),
    *beside(DART, CHANGES, spelled("0", "1", "1", "-")),
]
LGC = [
    *(["KBiosciences genotyping report"], ["Project number", 12.001], [], ["Statistics"], *[["plate", 1, 2]] * 100),
    *([], ["SNPs"], ["SNPID", "SNPNum", "AlleleY", "AlleleX"]),
    *([name, 1, b, a] for name, (a, b) in zip(MARKERS, ALLELES, strict=True)),
    *([], ["Data"], ["SubjectID", "SNPID", "Call", "MasterWell"]),
    *[["NTC", "k0", "NTC", "H12"], ["", "k0", "?", "H11"]],
]
WELLS = [["A01"] * 24] * 20
CELS = [f"{name}.CEL_call_code" for name in SAMPLES]
LAYOUTS = {  # The rows, and whether they give the alleles.
    "FinalReport, AB and Top": (
        [
            *ILLUMINA,
            ["Sample ID", "SNP Name", "Allele1 - Top", "Allele2 - Top", "Allele1 - AB", "Allele2 - AB", "GC Score"],
            *by_call(*TOP, *AB, [["0.91"] * 24] * 20),
        ],
        True,
    ),
    "FinalReport, no header block": (
        [["Sample.Name", "SNP.Name", "Allele1...Forward", "Allele2...Forward"], *by_call(*TOP)],
        True,
    ),
    "FinalReport, matrix": (
        [*ILLUMINA, ["", *SAMPLES], *beside(MARKERS, spelled("AA|0.81", "AB|0.7", "BB|0.93", "--|0.0000"))],
        False,
    ),
    "full data table": (
        [
            ["Index", "Name", *(f"{name}.GType" for name in SAMPLES), *(f"{name}.Score" for name in SAMPLES)],
            *beside(range(20), MARKERS, spelled("AA", "AB", "BB", "NC"), [["0.8"] * 24] * 20),
        ],
        False,
    ),
    "DArTseq": (
        [*stars(3), ["AlleleID", "Mine", "RepAvg", *SAMPLES], *beside(DART, [1] * 20, [1] * 20, ONE_ROW)],
        True,
    ),
    "DArTseq, columns moved": (
        [
            ["CallRate", *SAMPLES, "AlleleID", "Remark"],
            *beside([1] * 20, ONE_ROW, DART, ["fine, I think"] * 20),
        ],
        True,
    ),
    "DArTseq, no AlleleID": ([["CloneID", "SNP", *SAMPLES], *beside(range(500, 520), CHANGES, ONE_ROW)], True),
    "DArTseq, turned": (turned([["id", *SAMPLES], *beside(DART, ONE_ROW)]), True),
    "DArTseq, through R": (
        turned([["id", *SAMPLES], *beside([re.sub(r"\W", ".", f"X{name}") for name in DART], ONE_ROW)]),
        True,
    ),
    "FinalReport, through R": (
        [
            ["id", "SNP", "Allele1...Top", "Allele2...Top"],
            *([cell.replace("-", "NA") if len(cell) == 1 else cell for cell in row] for row in by_call(*TOP)),
        ],
        True,
    ),
    "DArTseq, two rows, sorted": ([*stars(2), ["AlleleID", "SNP", *SAMPLES], *TWO_ROWS], True),
    "DArTseq, two rows, no AlleleID": (
        [["CloneID", "SNP", *SAMPLES], *([row[0][:3], *row[1:]] for row in TWO_ROWS)],
        True,
    ),
    "DArTag": (
        [
            *stars(3, SAMPLES),
            ["MarkerID", "Chrom", "ChromPos", *range(330000, 330024)],
            *beside(MARKERS, ["chr01"] * 20, range(1, 21), spelled("2", "1", "0", "NA")),
        ],
        False,
    ),
    "KASP grid": (
        [
            *(["KBiosciences grid report"], ["Grid version", 1.03], [], ["DNA \\ Assay", *MARKERS]),
            *(["NTC"] * 21, *beside(SAMPLES, turned(KASP)), ["NTC"] * 21, [SAMPLES[0], *["Dupe"] * 20]),
        ],
        True,
    ),
    "KASP grid, with wells": (
        [["Plate", "Well", "SubjectID", *MARKERS], *beside([1] * 24, WELLS[0], SAMPLES, turned(KASP))],
        True,
    ),
    "KASP grid, names last": ([[*MARKERS, "SubjectID"], *beside(turned(KASP), SAMPLES)], True),
    "DArTag, renamed and with remarks": (
        [
            *stars(2, SAMPLES),
            ["marker", "AvgCountRef", *range(330000, 330024), "Remarks"],
            *beside(MARKERS, [50.5] * 20, spelled("2", "1", "0", "NA"), ["check", *[""] * 19]),
        ],
        False,
    ),
    "a matrix under a title": (
        [["SNP genotype by sample"], ["marker", *SAMPLES], *beside(MARKERS, spelled("0", "1", "2", "NA"))],
        False,
    ),
    "KASP report": ([*LGC, *by_call(KASP, WELLS), *by_call(KASP, WELLS)[:30]], True),
    "KASP report, X and Y": ([*LGC, *by_call(spelled("X:X", "Y:X", "Y:Y", "?"), WELLS)], True),
    "a row for each dosage": ([["line", "marker", "dosage"], *by_call(spelled("0", "1", "2", "NA"))], False),
    "Axiom calls": (
        [["#%cel=a,b"], ["probeset_id", *SAMPLES], *beside(MARKERS, spelled("0", "1", "2", "-2"))],
        False,
    ),
    "Axiom export": (
        [
            ["##batch=1"],
            ["probeset_id", *CELS, "Chr_id", "Start", "Allele_A", "Allele_B", "ConversionType"],
            *beside(MARKERS, spelled("AA", "AB", "BB", "NoCall"), [[1, 5, *pair, "PolyHigh"] for pair in ALLELES]),
        ],
        True,
    ),
    "Flapjack, 0 and 1": ([["line", *MARKERS], *beside(SAMPLES, turned(spelled("0", "0/1", "1", "-")))], False),
    "Flapjack, 1 and 2": ([["line", *MARKERS], *beside(SAMPLES, turned(spelled("1", "2/1", "2", "-")))], False),
    "a matrix behind its wells": (
        [
            ["Plate name", "Well", "Sample_ID", "Batch", *MARKERS],
            *beside([1] * 24, WELLS[0], SAMPLES, [1] * 24, turned(spelled("{0}", "{1} / {0}", "{1}", "FAIL"))),
        ],
        True,
    ),
    "Flapjack": (
        [["# fjFile = GENOTYPE"], ["", *MARKERS], *beside(SAMPLES, turned(spelled("{0}", "{0}/{1}", "{1}", "-")))],
        True,
    ),
}


def save(folder, rows, how="tabs"):
    path = folder / {"tabs": "g.txt", "commas, gzipped": "g.csv.gz", "Excel's CSV": "g.csv", "xlsx": "g.xlsx"}[how]
    if how == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([int(cell) if str(cell).isdigit() else cell for cell in row])
        book.save(path)
        return path
    if how == "Excel's CSV":
        width = max(map(len, rows))
        rows = [[*row, *[""] * (width - len(row))] for row in [*rows, []]]
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
        csv.writer(file, delimiter={"tabs": "\t", "Excel's CSV": ";"}.get(how, ",")).writerows(rows)
    return path


@pytest.fixture
def read(tmp_path):
    def read_rows(rows, map=None, **options):
        if map:
            (tmp_path / "map.txt").write_text(map)
        rows = [line.split(",") for line in rows.splitlines()] if isinstance(rows, str) else rows
        return read_genotypes(save(tmp_path, rows), map and tmp_path / "map.txt", **options)

    return read_rows


def noted(g, words):
    return sum(count for note, count in g.notes.items() if words in note)


@pytest.mark.parametrize("how", ["tabs", "commas, gzipped", "Excel's CSV", "xlsx"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_calls(tmp_path, monkeypatch, layout, how):
    monkeypatch.setattr(long, "CHUNK_BYTES", 4000)
    rows, has_alleles = LAYOUTS[layout]
    g = read_genotypes(save(tmp_path, rows, how))
    assert g.samples.tolist() == SAMPLES
    assert_array_equal(g.dosages(), DOSAGES)
    if has_alleles:
        assert list(g.markers[["ref", "alt"]].itertuples(index=False, name=None)) == ALLELES


@pytest.mark.parametrize(
    "case",
    [
        *("axiom_calls", "blupf90", "dart_one_row", "dart_one_row_trimmed", "dart_two_row", "dartag_dose"),
        *("finalreport_long", "flapjack_map", "illumina_snp_map", "kasp_grid", "kasp_long", "silicodart"),
    ],
)
def test_the_reference_exports(shared, case):
    folder = shared / "cases/exports" / case
    settings = dict(line.split(": ") for line in (folder / "study.yaml").read_text().splitlines())
    g = read_genotypes(folder / settings["genotypes"], folder / settings["map"] if "map" in settings else None)
    expected = pd.read_csv(folder / "expected.csv", index_col=0)
    assert (g.samples.tolist(), g.markers.index.tolist()) == (expected.index.tolist(), expected.columns.tolist())
    assert_array_equal(g.to_numpy(), expected)


def test_a_and_b_take_their_nucleotides_from_the_snp_map(read):
    rows = [["Sample ID", "SNP Name", "Allele1 - AB", "Allele2 - AB"], *by_call(*AB)]
    assert set(read(rows).markers["alt"]) == {"B"}
    bottom = str.maketrans("ACGT", "TGCA")
    lines = [f"{n},k{n},1,{n + 1},[{f'{a}/{b}'.translate(bottom)}],BOT" for n, (a, b) in enumerate(ALLELES)]
    g = read(rows, map="\n".join(["Index,Name,Chromosome,Position,SNP,ILMN Strand", *lines]))
    swapped = marker_table(MARKERS, ref=[b for _, b in ALLELES], alt=[a for a, _ in ALLELES])
    assert_array_equal(harmonise(g, swapped, 2).genotypes.dosages(), 2 - DOSAGES)


def test_a_manifest_gives_the_plus_strand(read):
    manifest = "Illumina, Inc.\n[Heading]\nLoci Count ,2\n[Assay]\nIlmnID,Name,IlmnStrand,SNP,Chr,MapInfo,RefStrand\n"
    manifest += (
        "m-0_T,m,TOP,[A/T],1,5,-\nn-0_B,n,BOT,[T/C],1,9,+\no,o,,,1,11,\n[Controls]\n0027:0027,Staining,Red,DNP (High)\n"
    )
    g = read("marker,a,b\nm,AA,AB\nn,BB,--", map=manifest)
    assert g.markers.to_numpy().tolist() == [["1", 5, "T", "A"], ["1", 9, "T", "C"]]
    assert_array_equal(g.dosages(), [[0, 1], [2, NA]])


def test_a_cut_dartag_report_is_never_taken_for_dosages_of_alt(read, tmp_path):
    cut = [["MarkerID", *SAMPLES], *beside(MARKERS, spelled("2", "1", "0", "NA"))]
    alleles = "marker,ref,alt\n" + "".join(f"{name},A,G\n" for name in MARKERS)
    with pytest.raises(InputError, match="doses are of REF"):
        read(cut, map=alleles)
    assert_array_equal(read(cut, map=alleles, coding="0/1/2").dosages(), 2 - DOSAGES)

    whole, cut = read(LAYOUTS["DArTag"][0]), read(cut)  # Frequencies near one half cannot show the mirror.
    check_coding(harmonise(whole, whole.markers, 2), whole.means)
    for trained, new in (whole, cut), (cut, whole):
        with pytest.raises(InputError, match="as they were delivered"):
            check_coding(harmonise(new, trained.markers, 2), trained.means)
    write_genotypes(whole, tmp_path / "g.vcf")
    assert read_genotypes(tmp_path / "g.vcf").markers["alt"].isna().all()


def test_flapjacks_zeros_and_ones_are_not_guessed_beside_diploids(read):
    with pytest.raises(InputError, match="a single allele is a homozygote"):
        read("# fjFile = GENOTYPE\n,m,n\na,0,1\nb,1,1", ploidy=2)


def test_lgcs_samples_may_go_by_the_customers_names(read):
    g = read("SubjectID,CustomerID,SNPID,Call\nL_1,Ada,m,A:A\nL_2,Bo,m,A:G", samples=["Ada", "Bo"])
    assert g.samples.tolist() == ["Ada", "Bo"]


def test_axiom_counts_b_whichever_allele_is_the_reference(read):
    annotation = "#%chip=x\nProbe Set ID,Chromosome,Physical Position,Allele A,Allele B,Ref Allele,Alt Allele\n"
    annotation += "AX-1,1,5,A,G,G,A\nAX-2,---,---,C,T,C,T\n"
    codes = "".join(f"#%call-code-{n}={code}:2\n" for n, code in enumerate(["NoCall:-1", "AA:0", "BB:2", "ZeroCN:3"]))
    g = read(codes + "probeset_id,a.CEL,b.CEL\nAX-1,2,3\nAX-2,0,-1", map=annotation)
    assert_array_equal(g.dosages(), [[2, NA], [0, NA]])
    assert (g.markers["alt"].tolist(), noted(g, "ZeroCN")) == (["G", "T"], 1)


def test_a_report_names_its_samples_as_the_records_do_and_counts_low_scores(read):
    rows = "Sample ID,Sample Name,SNP Name,Allele1 - Top,Allele2 - Top,GC Score,Chr,Position\n"
    rows += "1,Ada,m,A,G,0.1,2,70\n2,Bo,m,-,-,0.0,2,70\n3,Cy,m,G,G,0.9,2,70"
    g = read(rows, samples=["Ada", "Bo", "1", "2", "3"])
    assert (g.samples.tolist(), noted(g, "GC score"), g.markers["pos"].tolist()) == (["Ada", "Bo", "Cy"], 1, [70])


def test_repeated_wells_are_joined(read):
    wells = ["a,m,A:A", "a,m,?", "b,m,Bad", "b,m,G:A", "b,m,A:G", "c,m,G:G", "c,m,A:A", "c,m,G:G", "a,n,-:T", "b,n,-:-"]
    g = read("\n".join(["SubjectID,SNPID,Call", *wells]))
    assert_array_equal(g.dosages(), [[0, 1, NA], [1, 0, NA]])
    assert (noted(g, "disagree"), noted(g, "no row"), g.markers.loc["n", "ref"]) == (1, 1, "-")
    g = read("DNA \\ Assay,m,n\na,A:A,?\nb,G:G,C:C\na,G:G,C:T")
    assert_array_equal(g.dosages(), [[NA, 2], [1, 0]])


@pytest.mark.parametrize("layout", ["KASP report", "KASP grid", "DArTseq"])
def test_two_lines_under_one_name_are_refused(read, layout):
    rows = [[SAMPLES[1] if cell == SAMPLES[2] else cell for cell in row] for row in LAYOUTS[layout][0]]
    with pytest.raises(InputError, match=r'"Oat-1" agree at .*concordance'):
        read(rows)


def test_darts_places_and_strands(read):
    header = "AlleleID,Chrom_Oat_v2,ChromPosTag_Oat_v2,ChromPosSnp_Oat_v2,Strand_Oat_v2,FreqHets,a,b\n"
    g = read(header + f"{DART[0]},3A,100,109,Minus,0.5,2,1\n{DART[1]},,0,0,,0,0,1")
    assert g.markers.iloc[0].tolist() == ["3A", 109, "T", "C"]
    assert g.markers.iloc[1].isna().tolist() == [True, True, False, False]
    assert_array_equal(g.dosages(), [[1, 2], [0, 2]])


def test_dartag_with_its_columns_reversed(read):
    g = read([row[::-1] for row in LAYOUTS["DArTag"][0]])
    assert_array_equal(g.select(samples=SAMPLES).dosages(), DOSAGES)


def test_clones_may_be_samples(read):
    assert read("CloneID,m1,m2\nAtlantic,0,2\nLamoka,1,2", samples=["Lamoka"]).samples.tolist() == [
        "Atlantic",
        "Lamoka",
    ]


def test_presence_is_homozygous_beside_diploid_calls(read):
    rows = "CloneID,Reproducibility,a,b,c\n71,1,1,0,-\n72,1,1,0,1"
    assert read(rows).ploidy == 1
    assert_array_equal(read(rows, ploidy=2).dosages(), [[2, 0, NA], [2, 0, 2]])


@pytest.mark.parametrize("gap", ["  ", "\t", ","])
def test_blupf90(tmp_path, gap):
    path, map = tmp_path / "snp.dat", tmp_path / "map.txt"
    path.write_text(f"007{gap}01255\n12{gap}22100\n")
    assert_array_equal(read_genotypes(path).to_numpy(), [[0, 1, 2, NA, NA], [2, 2, 1, 0, 0]])
    for text in (
        "SNP_ID CHR POS\n" + "".join(f"s{n} 1 {n}0\n" for n in range(1, 6)),
        "".join(f"{n} 1 {n}0 s{n}\n" for n in range(1, 6)),
    ):
        map.write_text(text)
        g = read_genotypes(path, map)
        assert (g.samples.tolist(), g.markers["pos"].to_dict()) == (
            ["007", "12"],
            {f"s{n}": 10 * n for n in range(1, 6)},
        )
    path.write_text(f"a{gap}0.501.125.00\nb{gap}2.000.001.99\n")
    assert_allclose(read_genotypes(path).to_numpy(), [[0.5, 1.12, NA], [2, 0, 1.99]], rtol=1e-6)
    with pytest.raises(InputError, match=r"3 calls for each sample, but .* lists 5"):
        read_genotypes(path, map)


def test_flapjacks_map_keeps_its_centimorgans(read):
    g = read(LAYOUTS["Flapjack"][0], map="# fjFile = MAP\n1H\t150\nk0\t1H\t0\nk1\t1H\t12\n")
    assert g.markers["cm"].tolist()[:2] == [0, 12]


def test_a_laboratorys_sheet_is_found_behind_its_cover(tmp_path):
    book = openpyxl.load_workbook(save(tmp_path, LAYOUTS["DArTseq"][0], "xlsx"))
    cover = book.create_sheet("Order", 0)
    for row in ["Client", "Date"], ["someone", "May"], ["another", "June"]:
        cover.append(row)
    book.save(tmp_path / "g.xlsx")
    g = read_genotypes(tmp_path / "g.xlsx")
    assert (g.shape, noted(g, '"Order"')) == ((24, 20), 1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (LAYOUTS["FinalReport, AB and Top"][0][:-3], "17 rows for its last sample"),
        ([*LAYOUTS["FinalReport, AB and Top"][0], ["Oat-1", "k"]], "cut short"),
        ("SNP Name,Allele1 - AB,Allele2 - AB\nm,A,B", "no column that names the samples"),
        ("SNP Name,Sample ID,X,Y\nrs1,L7,0.5,0.2\nrs2,L7,0.4,0.1", "none of its columns"),
        ("SubjectID,SNPID,Call\na,m,A:G\nb,m,maybe", '"maybe", for the sample "b" at the marker "m"'),
        ("AlleleID,CloneID,a,b\nc1_5|Ref,c1_5,40,2\nc1_5|Alt,c1_5,0,1", "counts of reads"),
        ([["AlleleID", "SNP", *SAMPLES], *TWO_ROWS[:20]], "one of the two rows"),
        (
            [["AlleleID", "FreqHets", *SAMPLES], *beside(DART, (X == 1).mean(axis=1), spelled("0", "1", "2", "-"))],
            "2 is the heterozygote",
        ),
        ("probeset_id,a.CEL,b.CEL\nAX-1,0.0012,0.31\nAX-2,0.04,0.002", "confidences"),
        ("Sample,m,n\nAlleles,A/G,C/T\na,A:G,C:C\nb,G:G,C:T\nc,A:A,T:T", "row 2 stands between"),
        (by_call(KASP), "headings that are not known"),
        ("a,01201\nb,1201\nc,22222", "row 2 has 4 calls"),
        ("a,2.21121E+11\nb,1.21001E+11", "spreadsheet"),
        ("id,yield,m1,m2,m3\n,,1,1,2\n,,0,5.5,0\nL1,3.2,A,H,B\nL2,4.1,B,B,-", "R/qtl"),
        ("id,,,L1,L2\nm1,1,0,A,B\nm2,1,5,H,B", "R/qtl"),
        ("1,rs1,0,500,A,A,A,G\n1,rs2,0,900,C,T,0,0", "plink --tfile"),
        ("ID,Chip,Calls\na,1,01234501\nb,2,01234501", "FImpute"),
    ],
)
def test_what_cannot_be_read_is_named(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(rows)
