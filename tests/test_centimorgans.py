import numpy as np
import pytest

import gptools
from gptools.genotypes.alleles import harmonise
from gptools.io import open_genotypes, store_genotypes
from gptools.models import GBLUP, load_model, save_model

MATRIX = "marker,a,b,c,d\nm1,0,1,2,0\nm2,2,1,0,0\nm3,2,2,0,1\n"


def with_map(folder, name, text):
    (folder / "calls.csv").write_text(MATRIX)
    (folder / name).write_text(text)
    return gptools.read_genotypes(folder / "calls.csv", map=folder / name)


@pytest.mark.parametrize(
    ("name", "text", "pos"),
    [
        ("map.csv", "marker,chr,cM,bp\nm1,1,0,10\nm2,1,2.5,20\nm3,1,40,30\n", [10, 20, 30]),
        ("map.csv", "marker;chr;Position (cM);pos\nm3;1;40;30\nm1;1;0;10\nm2;1;2,5;20\n", [10, 20, 30]),
        ("map.csv", "marker,LG,cM\nm1,1,0\nm2,1,2.5\nm3,1,40\n", [0, 2_500_000, 40_000_000]),
        ("x.map", "1 m1 0 10\n1 m2 2.5 20\n1 m3 40 30\n", [10, 20, 30]),
        ("x.map", "1 m1 0 0\n1 m2 2.5 0\n1 m3 40 0\n", [0, 2_500_000, 40_000_000]),
    ],
)
def test_a_map_keeps_its_centimorgans(tmp_path, name, text, pos):
    markers = with_map(tmp_path, name, text).markers
    assert markers["cm"].tolist() == [0, 2.5, 40]
    assert markers["pos"].tolist() == pos


@pytest.mark.parametrize("zero", ["0", "0.0"])
def test_zeros_are_no_genetic_map(tmp_path, zero):
    assert "cm" not in with_map(tmp_path, "x.map", "".join(f"1 m{n} {zero} {n}\n" for n in (1, 2, 3))).markers


def test_centimorgans_survive_files_stores_and_models(tmp_path):
    g = with_map(tmp_path, "map.csv", "marker,chr,cM,bp\nm1,1,0.1,10\nm2,1,NA,20\nm3,1,40,30\n")
    store_genotypes(g, tmp_path / "store")
    assert open_genotypes(tmp_path / "store").markers.equals(g.markers)
    save_model(GBLUP().fit(g, [1.0, 2.0, 4.0, 0.0]), tmp_path / "model")
    saved = load_model(tmp_path / "model").markers_
    assert saved.equals(g.markers)
    bare = gptools.read_genotypes(tmp_path / "calls.csv")
    np.testing.assert_array_equal(harmonise(bare, saved, 2).genotypes.markers["cm"], [0.1, np.nan, 40])
    gptools.io.write_genotypes(g, tmp_path / "out.bed")
    assert gptools.read_genotypes(tmp_path / "out.bed").markers["cm"].tolist() == [0.1, 0, 40]
