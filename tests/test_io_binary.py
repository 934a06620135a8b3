"""pgen and BCF, as plink2 and bcftools write them."""

import shutil
import subprocess

import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from gptools import InputError, io

HEADER = """##fileformat=VCFv4.2
##contig=<ID=1>
##FILTER=<ID=low,Description="Low quality">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Call">
##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">
"""
RECORDS = """#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT 007 NA c
1 10 rs1 A G . PASS . GT 0|1 ./. 1/1
1 30 . AT A . low . GT 1/1 0/0 0/1
"""
MULTIALLELIC = "1 40 rs2 A G,T . PASS . GT 0/2 1/2 0/0\n1 50 rs3 A G . PASS . GT 0/0 0/1 1/1\n"
DOSED = "1 40 rs4 C T . PASS . GT:DS 0/1:0.75 ./.:. 1/1:1.95\n"


def converted(folder, program, *arguments, dosed=False):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    (folder / "in.vcf").write_text(HEADER + (RECORDS + (DOSED if dosed else MULTIALLELIC)).replace(" ", "\t"))
    subprocess.run([program, *arguments], cwd=folder, check=True, capture_output=True)
    return io.read_genotypes(folder / "in.vcf")


def assert_same(g, expected):
    assert g.samples.equals(expected.samples)
    assert_frame_equal(g.markers, expected.markers)
    assert_allclose(g.dosages(), expected.dosages(), atol=1e-4)
    assert g.has_whole_calls == expected.has_whole_calls
    assert g.notes == {note: count for note, count in expected.notes.items() if "(DS)" not in note or note in g.notes}


@pytest.mark.parametrize(
    ("dosed", "zipped", "name"), [(False, False, "g"), (False, True, "g.pvar.zst"), (True, True, "g.pgen")]
)
def test_pgen_equals_its_vcf(tmp_path, dosed, zipped, name):
    arguments = ["--vcf", "in.vcf", *["dosage=DS"] * dosed, "--make-pgen", *["vzs"] * zipped, "--out", "g"]
    expected = converted(tmp_path, "plink2", *arguments, "--threads", "1", "--memory", "700", dosed=dosed)
    assert_same(io.read_genotypes(tmp_path / name), expected)
    assert len(io.genotype_files(tmp_path / name)) == 3
    whole = (tmp_path / "g.pgen").read_bytes()
    (tmp_path / "g.pgen").write_bytes(whole[:-1])
    with pytest.raises(InputError, match="cut short"):
        io.read_genotypes(tmp_path / name)
    (tmp_path / "g.pgen").write_bytes(whole)
    (tmp_path / "g.psam").write_text("#IID\na\nb\n")
    with pytest.raises(InputError, match="belong together"):
        io.read_genotypes(tmp_path / name)


@pytest.mark.parametrize("kind", ["-Ob", "-Ou"])
def test_bcf_equals_its_vcf(tmp_path, kind):
    expected, path = (
        converted(tmp_path, "bcftools", "view", kind, "-o", "g.bcf", "in.vcf", dosed=True),
        tmp_path / "g.bcf",
    )
    assert_same(io.read_genotypes(path), expected)
    plain = subprocess.run(["bcftools", "view", "-Ou", path], check=True, capture_output=True).stdout
    for cut in path.read_bytes()[:-30], plain[:-5], plain[:50]:
        path.write_bytes(cut)
        with pytest.raises(InputError, match="cut short"):
            io.read_genotypes(path)
