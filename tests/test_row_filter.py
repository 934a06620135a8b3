import pandas as pd
import pytest
from numpy.testing import assert_allclose
from studies import demo_phenotypes, write_study

from gptools import InputError, io
from gptools.study import Study
from gptools.study.inputs.phenotypes import trait_phenotypes


@pytest.fixture
def plots(tmp_path):
    rows = ["a,2025,Dry,1", "b,2025.0,dry ,2", "007,2025,Wet,3", "7,2025,Wet,4", "a,2026,Dry,5..1", "b,2026,,6"]
    (tmp_path / "p.csv").write_text("\n".join(["id,year,water,y", *rows]))
    return tmp_path / "p.csv"


@pytest.mark.parametrize(
    ("rules", "values"),
    [
        ({"keep_rows": {"year": 2025}}, [1, 2, 3, 4]),
        ({"keep_rows": {"year": ["2025"], "water": "DRY"}}, [1, 2]),
        ({"keep_rows": {"year": 2025}, "drop_rows": {"id": ["7", "a"]}}, [2, 3]),
        ({"drop_rows": {"water": "dry", "id": "007"}}, [4, 6]),
    ],
)
def test_rows_are_chosen_and_the_others_counted(plots, rules, values):
    records = io.read_records(plots, "id", **rules)
    assert records["y"].tolist() == values
    assert sum(n for note, n in records.attrs["notes"].items() if "rows left out by" in note) == 6 - len(values)


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ({"Years": 2025}, 'no column "Years". Did you mean "year"'),
        ({"water": "Wett"}, 'no "Wett" in the column "water". Did you mean "Wet"'),
        ({"year": ">2025"}, "Give plain values"),
        ({"year": 2026, "water": "wet"}, "leave no row"),
    ],
)
def test_a_filter_that_cannot_hold_is_named(plots, keep, message):
    with pytest.raises(InputError, match=message):
        io.read_records(plots, "id", keep_rows=keep)


def test_a_filtered_study_equals_one_of_the_smaller_file(tmp_path):
    lines = demo_phenotypes()[["family", "Yield"]]
    both = pd.concat([lines.assign(year=2025), lines.assign(year=2026, Yield=-lines["Yield"])])
    study = Study.open(write_study(tmp_path, both, keep_rows={"year": 2025}))
    assert study.records.traits == ["Yield"]
    found = trait_phenotypes(study, "Yield").samples["phenotype"]
    assert_allclose(found, lines["Yield"][found.index])


def test_columns_can_be_the_environments_of_one_trait(tmp_path):
    lines = demo_phenotypes()
    wide = lines[["family"]].assign(north=lines["Yield"] + 5, south=lines["Yield"].iloc[::2] - 5)
    path = write_study(tmp_path, wide, environment_columns={"Yield": ["north", "south"]})
    assert Study.open(path).records.traits == ["Yield"]
    found = trait_phenotypes(Study.open(path), "Yield").samples["phenotype"]
    assert_allclose(found, lines["Yield"][found.index], atol=1e-6)
    for columns, message in [({"Yield": ["north", "suth"]}, 'mean "south"'), ({"north": ["a", "b"]}, "another name")]:
        with pytest.raises(InputError, match=message):
            Study.open(path, {"environment_columns": columns}).records.check_trait("Yield")
