"""GWAS results of other programs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gptools import InputError, io
from gptools.genotypes import marker_table


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "gwas.txt").write_text(text)
        return io.read_gwas(tmp_path / "gwas.txt", **options)

    return read_text


@pytest.mark.parametrize(
    ("program", "text"),
    [
        ("GAPIT", "SNP,Chr,Pos,P.value,MAF,nobs,H&B.P.Value,Effect\nm1,2,30,0.01,0.2,9,0.5,1\n"),
        ("rMVP", '"SNP","CHROM","POS","REF","ALT","Effect","SE","y.MLM"\n"m1"," 2","  30","A","G",1,1,0.01\n'),
        ("TASSEL", "Trait\tMarker\tChr\tPos\tF\tp\tadd_p\ny\tNone\t\t\tNaN\tNaN\tNaN\ny\tm1\t2\t30\t1\t0.01\t0.5\n"),
        ("GEMMA", "chr\trs\tps\tn_miss\tp_wald\tp_lrt\n2\tm1\t30\t0\t1e-2\t0.5\n"),
        ("PLINK 1.9", " CHR SNP  BP A1 TEST NMISS OR  P\n 2 m1 30 A ADD 9 2 0.01\n 2 m1 30 A COV1 9 2 1e-9\n"),
        ("PLINK 2", "#CHROM\tPOS\tID\tTEST\tOBS_CT\tLOG10_P\n2\t30\tm1\tPC1\t9\t8\n2\t30\tm1\tADD\t9\t2\n"),
        ("GCTA", "Chr\tSNP\tbp\tA1\tA2\tFreq\tb\tse\tp\n2\tm1\t30\tA\tG\t0.2\t1\t1\t0.01\n"),
        ("regenie", "CHROM GENPOS ID N TEST LOG10P EXTRA\n2 30 m1 9 ADD 2 NA\n"),
        (
            "GWAS-SSF",
            "chromosome\tbase_pair_location\teffect_allele\tp_value\tvariant_id\trsid\n2\t30\tA\t0.01\tm1\t#NA\n",
        ),
        ("GMStool", "SNPID\tChromosome\tPosition\tP.value\nm1\t2\t30\t1.00E-02\n"),
    ],
)
def test_programs_are_recognised(read, program, text):
    table = read(text)
    assert table.attrs["program"] == program
    assert table.iloc[:, :5].to_dict("records") == [
        {"marker": "m1", "chrom": "2", "pos": 30, "p": 0.01, "neg_log10_p": 2}
    ]
    assert "n" not in table or table["n"].tolist() == [9]


def test_extreme_p_values_rank_rightly(read):
    table = read("snp,p\na,1e-400\nb,NA\nc,0\nd,2.5e-320\ne,1\nf,5E-401\n")
    assert table.sort_values("neg_log10_p", ascending=False)["marker"].tolist() == list("cfadeb")
    assert_allclose(table["neg_log10_p"][[0, 3, 4]], [400, 320 - np.log10(2.5), 0])
    assert np.isfinite(table["neg_log10_p"][2])


def test_other_programs_need_their_columns_named(read):
    text = "probe,score,P\na,7.5,12\nb,0.2,3\n"
    for columns, message in [
        (None, "names the markers"),
        ({"marker": "probe"}, r'row 2: "12" in column "P" is not a p-value'),
        ({"marker": "Probe"}, "no column"),
        ({"pvalue": "P"}, "unknown"),
    ]:
        with pytest.raises(InputError, match=message):
            read(text, columns=columns)
    assert_allclose(read(text, columns={"marker": "probe", "neg_log10_p": "score"})["p"], [10**-7.5, 10**-0.2])


@pytest.mark.parametrize("text", ["Trait,Marker,p\nx,m1,0.5\ny,m1,0.1\n", "SNP,x.MLM,y.MLM\nm1,0.5,0.1\n"])
def test_several_traits_are_never_mixed(read, text):
    assert read(text, trait="y")["p"].tolist() == [0.1]
    for trait in None, "z":
        with pytest.raises(InputError, match='"x'):
            read(text, trait=trait)


def test_markers_match_by_name_and_else_by_a_unique_position(read):
    markers = marker_table(["a", "b", "c", "d", "7", "e"], chrom=["Gm01"] * 5 + ["0"], pos=[10, 20, 30, 30, 50, 0])
    gwas = read("snp,chr,pos,p\na,9,99,.1\nx,chr1,20,.2\ny,1,30,.3\nz,1,10,.001\nw,0,0,.4\n7,1,20,.01\n")
    table, description = io.match_gwas(gwas, markers)
    assert table[["marker", "chrom", "pos", "p"]].to_numpy().tolist() == [
        ["a", "Gm01", 10, 0.1],
        ["b", "Gm01", 20, 0.01],
    ]
    assert "2 of the 6 GWAS rows (33.3%) match a marker: 1 by name and 1 by position" in description
    assert io.match_gwas(gwas, marker_table(["a"]))[0]["pos"].tolist() == [99]
    with pytest.raises(InputError, match="by name or by position"):
        io.match_gwas(gwas, marker_table(["q"]))


def test_real_files(shared):
    folder = shared / "data/formats/gwas"
    tables = {path.name: io.read_gwas(path) for path in folder.iterdir()}
    assert len({table.attrs["program"] for table in tables.values()} - {"another program"}) == len(tables) == 10
    for table in tables.values():
        assert table[["marker", "chrom", "pos"]].notna().all(axis=None)
        assert_allclose(10 ** -table["neg_log10_p"], table["p"])
    gemma = pd.read_csv(folder / "gemma_rice_height.assoc.txt", sep="\t")
    assert_allclose(tables["gemma_rice_height.assoc.txt"][["p", "effect", "se"]], gemma[["p_wald", "beta", "se"]])
    plink = tables["plink2_rice.height.glm.linear"]
    assert_allclose(tables["plink19_rice_height.assoc.linear"]["p"], plink["p"], rtol=1e-3)
    renamed = plink.assign(marker="x" + plink["marker"], chrom="chr" + plink["chrom"])
    matched, _ = io.match_gwas(renamed, io.read_genotypes(shared / "data/rice/rice.bed").markers)
    assert matched["marker"].equals(plink["marker"])


@pytest.mark.parametrize("text", ["Trait,Marker,p\nplant.height,m1,0.5\n", "SNP,plant.height.MLM\nm1,0.5\n"])
def test_another_traits_result_is_refused(read, text):
    assert read(text, trait="Plant height")["p"].tolist() == [0.5]
    with pytest.raises(InputError, match=r'"plant\.height", but not "Yield"'):
        read(text, trait="Yield")


def test_a_result_without_a_header_is_refused(read):
    with pytest.raises(InputError, match="starts with values"):
        read("m1,1,10,0.01\nm2,1,20,0.5\n", columns={"marker": "m1", "p": "0.01"})
