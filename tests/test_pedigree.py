"""Reading pedigrees, their relationships, and their check against genotypes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gptools
from gptools import InputError, read_pedigree
from gptools.pedigree import check_parents, inbreeding, relationship, simulate
from gptools.pedigree.additive import Ancestry
from gptools.pedigree.table import completed

CLEAN = {"007": ("", ""), "1E5": ("", ""), "c": ("007", "1E5"), "d": ("c", "c"), "e": ("d", "")}


def written(tmp_path, text, name="pedigree.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def as_pairs(pedigree):
    return {line: (one, other) for line, one, other in pedigree.fillna("").itertuples()}


def tangled(n=60, seed=0):
    """Overlapping generations with selfing and unknown parents, in a random order."""
    rng = np.random.default_rng(seed)
    rows = {}
    for line in range(5, n):
        one, other = (f"L{number}" for number in rng.integers(max(0, line - 12), line, 2))
        rows[f"L{line}"] = [(one, other), (one, other), (one, one), (None, other)][rng.integers(4)]
    return pd.DataFrame.from_dict(rows, "index", columns=["parent1", "parent2"]).sample(frac=1, random_state=seed)


def by_coancestry(pedigree, ploidy):
    """The tabular method, from the chances that two copies are identical by descent."""
    table, half = completed(pedigree), ploidy / 2
    names = [*table.index, "unknown"]
    coancestry, inbred = np.zeros((len(names), len(names))), np.zeros(len(names))
    for line, pair in enumerate(table.fillna("unknown").to_numpy()):
        one, other = map(names.index, pair)
        pairs_alike = half * (half - 1) * (inbred[one] + inbred[other]) + 2 * half**2 * coancestry[one, other]
        inbred[line] = pairs_alike / (ploidy * (ploidy - 1))
        coancestry[line, :line] = coancestry[:line, line] = (coancestry[one, :line] + coancestry[other, :line]) / 2
        coancestry[line, line] = (1 + (ploidy - 1) * inbred[line]) / ploidy
    return ploidy * coancestry[:-1, :-1], inbred[:-1]


@pytest.mark.parametrize(
    "text",
    [
        "id,sire,dam\ne,d,0\nd,c,c\nc,007,1E5\n",
        "Line;Female parent;Male parent\ne;d;unknown\nd;c;c\nc;007;1E5\n007;NA;\nd;c;c\nc;1E5;007\n",
        "e d 0\nd c c\nc 007 1E5\n",
        "Our crosses\n007,NA,NA\ne,d,NA\nd,c,c\nc,007,1E5\n0,0,0\n",
        "Crosses of 2020\n\nyear,mother,father,clone,note\n1,d,,e,x\n2,c,c,d,\n3,007,1E5,c,y\n",
        '"","Tree","P1","P2"\n"1","e","d",NA\n"2","d","c","c"\n"3","c","007","1E5"\n',
        '"parent1" "parent2"\n"e" "d" NA\n"d" "c" "c"\n"c" "007" "1E5"\n',
        "e,d,0,2003\nd,c,c,2002\nc,007,1E5,2001\n007,0,0,2000\n1E5,0,0,2000\n",
        "id,one,other\ne,d,.\nd,c,c\nc,007,1E5\n",
        "Mutter,Vater,Tier\nd,-,e\nc,Self,d\n007,1E5,c\n",
        "Tag,Born,Sire Tag,Dam Tag\ne,3,d,00000000\nd,2,c,c\nc,1,007,1E5\n007,0,-999,??\n1E5,0,Unknown sire,O.P.\n",
        "Calf,Bull,Cow\ne,d,Polymix\nd,c,c\nc,007,1E5\n1E5,0,0\n007,0,0\n",
        "ID,Name,Sire ID,Sire name,Dam ID,Dam name\ne,E,d,D,,\nd,D,c,C,c,C\nc,C,007,A,1E5,B\n",
        "progeny name,female parent accession,male parent accession,type\ne,d,,open\nd,c,,self\nc,007,1E5,biparental\n",
    ],
)
def test_pedigrees_as_users_write_them(tmp_path, text):
    assert as_pairs(read_pedigree(written(tmp_path, text))) == CLEAN


def test_plink_families_and_workbooks(tmp_path):
    fam = written(tmp_path, "F e d 0 1 -9\nF d c c 1 -9\nF c 007 1E5 2 -9\n", "lines.fam")
    assert as_pairs(read_pedigree(fam)) == CLEAN
    pd.DataFrame({"animal": [3, 4], "sire": [1, 3], "dam": [2, None]}).to_excel(tmp_path / "p.xlsx", index=False)
    assert as_pairs(read_pedigree(tmp_path / "p.xlsx")) == {
        "1": ("", ""),
        "2": ("", ""),
        "3": ("1", "2"),
        "4": ("3", ""),
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("F1,P1,P2\nF2,F1,F1\n", {"F1": ("P1", "P2"), "F2": ("F1", "F1")}),
        (
            "P1,,\nP2,,\nF1,P1,P2\nG1,a,b\nG2,a,b\nG3,a,b\n",
            {"F1": ("P1", "P2"), **dict.fromkeys(["G1", "G2", "G3"], ("a", "b"))},
        ),
        ("id,sire,dam\n1,,\n2,,\n3,1.0,2.0\n", {"3": ("1", "2")}),
        ("id,sire,dam\n0,-1,-1\n1,-1,-1\n2,0,1\n", {"2": ("0", "1")}),
        ("id,sire,dam\nNA,,\nb,NA,\n", {"b": ("NA", "")}),
        ("tree,mother,year\na,m,2020\nb,m,2021\n", {"a": ("m", ""), "b": ("m", "")}),
    ],
)
def test_names_that_look_like_headings_or_codes(tmp_path, text, expected):
    assert as_pairs(read_pedigree(written(tmp_path, text)).dropna(how="all")) == expected


def test_codes_for_unknown_parents_are_shown_and_spare_known_lines(tmp_path):
    path = written(tmp_path, "id,sire,dam\na,Wind,0\nb,U,U\n")
    notes = read_pedigree(path).attrs["notes"]
    assert notes['parents taken as unknown ("Wind")'] == 1
    assert notes['lines taken as selfed from a parent without a row ("U")'] == 1
    assert as_pairs(read_pedigree(path, samples=["Wind"]))["a"] == ("Wind", "")


def test_what_was_left_out_or_assumed_is_counted(tmp_path):
    notes = read_pedigree(written(tmp_path, "id,sire,dam,sex\nA 1,,,m\nb,a1,x,f\nb,a1,x,f\n")).attrs["notes"]
    assert notes == {
        "repeated rows, left out": 1,
        "parents without a row, taken as unrelated founders": 2,
        "of those, spelled nearly like a line with a row, and not joined to it": 1,
        'columns not used ("sex")': 1,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,sire,dam\nx,a,0\na,b,0\nb,c,0\nc,0,a\n", '"a" is its own ancestor: "a" <- "b" <- "c" <- "a"'),
        ("id,sire,dam\na,a,b\n", '"a" is its own ancestor'),
        ("id,sire,dam\na,b,c\nd,0,0\na,b,d\n", '"a" has two pedigrees: "b" x "c" and "b" x "d"'),
        ("id,sire,dam\na,b,b\na,b,0\n", '"a" has two pedigrees'),
        ("id,sire,dam\na,b,c\n,b,c\n", "row 3.*no name for a line"),
        ("id,sire,dam\nNA,b,c\nb,NA,NA\n", "row 3.*may be an unknown parent"),
        ("id,sire,mgs\na,0,0\nb,c,a\n", '"mgs" names lines too'),
        ("id,family,year\na,F1,2020\nb,F1,2021\n", "not clear which columns"),
        ("id,cross\na,b/c\nd,b/c\n", "not clear which columns"),
        ("F1,a,0,0\nF1,b,0,0\nF1,c,a,b\n", "not clear which columns"),
    ],
)
def test_faulty_pedigrees_are_refused_by_name(tmp_path, text, message):
    with pytest.raises(InputError, match=f"pedigree.csv.*{message}"):
        read_pedigree(written(tmp_path, text))


@pytest.mark.parametrize("ploidy", [2, 4, 6])
def test_relationships_equal_the_tabular_method(ploidy):
    pedigree = tangled(seed=ploidy)
    matrix, coefficients = by_coancestry(pedigree, ploidy)
    np.testing.assert_allclose(relationship(pedigree, ploidy), matrix, atol=1e-12)
    np.testing.assert_allclose(inbreeding(pedigree, ploidy), coefficients, atol=1e-12)
    inverse = Ancestry.of(completed(pedigree), ploidy).inverse()
    np.testing.assert_allclose(inverse @ matrix, np.eye(len(matrix)), atol=1e-9)
    some = ["L30", "L7", "L41"]
    pd.testing.assert_frame_equal(
        relationship(pedigree, ploidy, samples=some), relationship(pedigree, ploidy).loc[some, some], check_names=False
    )


def test_inbred_lines_relate_alike_with_their_f1_listed_or_not():
    direct = pd.DataFrame({"parent1": "a", "parent2": "b"}, ["x", "y"])
    through_f1 = pd.DataFrame({"parent1": ["a", "F1", "F1"], "parent2": ["b", "F1", "F1"]}, ["F1", "x", "y"])
    for pedigree in direct, through_f1:
        matrix = relationship(pedigree, samples=["a", "x", "y"], inbred=True)
        np.testing.assert_allclose(matrix, 1 + np.eye(3), atol=1e-5)


def test_thousands_of_generations():
    pedigree = pd.DataFrame({"parent1": np.arange(3000.0), "parent2": np.arange(3000)}, np.arange(1, 3001)) + 10
    coefficients = inbreeding(pedigree.set_axis(pedigree.index + 10)[::-1])
    assert coefficients[["11", "12", "3010"]].tolist() == pytest.approx([0.5, 0.75, 1])


def test_potato_relationships_equal_aghmatrix(shared):
    matrix = relationship(read_pedigree(shared / "data/potato_trials/pedigree.csv"), ploidy=4)
    pairs = pd.read_table(shared / "reference/pedigree/potato_pedigree_pairs.tsv")
    ours = matrix.to_numpy()[matrix.index.get_indexer(pairs["a"]), matrix.index.get_indexer(pairs["b"])]
    np.testing.assert_allclose(ours, pairs["relationship"], atol=1e-6)


@pytest.mark.parametrize("kind", [{}, {"ploidy": 4}, {"inbred": True}])
def test_wrong_parents_are_found_with_the_true_ones(kind):
    made = simulate(per_generation=50, generations=2, n_parents=10, family_size=5, genotyped=1, n_markers=800, **kind)
    calls, rng = made.genotypes.source.copy(), np.random.default_rng(0)
    miscalled = rng.random(calls.shape) < 0.02
    calls[miscalled] = rng.integers(-1, made.genotypes.ploidy + 1, miscalled.sum())
    g, pedigree = replace(made.genotypes, source=calls), made.pedigree.copy()
    assert check_parents(pedigree, g).contradicted.empty

    planted = []
    for line, role in zip(g.samples[[55, 72, 99]], ["parent1", "parent2", "parent2"], strict=True):
        planted.append([line, role, pedigree.loc[line, role]])
        pedigree.loc[line, role] = g.samples[:50].difference(pedigree.loc[line])[0]
    check = check_parents(pedigree, g)
    assert check.n_checked == 100
    assert check.contradicted[["sample", "role", "likelier"]].to_numpy().tolist() == planted


def test_a_line_of_another_family_is_found_without_its_parents_genotypes():
    made = simulate(per_generation=120, generations=2, n_parents=120, family_size=12, genotyped=1, n_markers=800)
    g, pedigree = made.genotypes[120:], made.pedigree.copy()
    pedigree.loc[g.samples[0]] = pedigree.loc[g.samples[-1]]
    wrong = check_parents(pedigree, g).contradicted
    assert wrong["sample"].tolist() == [g.samples[0]] * 2
    assert wrong["evidence"].str.startswith("G against A").all()


def test_a_pedigree_that_the_genotypes_do_not_touch_checks_nothing():
    g = gptools.Genotypes.from_numpy([[0, 1, 2], [2, 1, np.nan]], samples=["x", "y"])
    check = check_parents(tangled(), g)
    assert (check.n_checked, len(check.contradicted)) == (0, 0)
