import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gptools import InputError, io
from gptools.trials import adjust_means


def trial(seed=1, n_lines=60, n_sites=4, kept=0.7, block_size=6, error=1.0):
    """Incomplete blocks at several sites, with plots lost at random; and the lines' true values."""
    rng = np.random.default_rng(seed)
    truth = pd.Series(rng.normal(size=n_lines), [f"L{n}" for n in range(n_lines)])
    sites = []
    for site in range(n_sites):
        lines, block = truth.iloc[rng.permutation(n_lines)], np.arange(n_lines) // block_size
        y = lines + 10 * site + rng.normal(size=n_lines)[block] + rng.normal(0, error, n_lines)
        sites.append(pd.DataFrame({"y": y, "site": f"S{site}", "block": block, "column": np.arange(n_lines) % 3}))
    return pd.concat(sites).sample(frac=kept, random_state=seed), truth


@pytest.mark.parametrize("blocks", [[], ["block"], ["block", "column"]])
def test_means_equal_plain_least_squares(blocks):
    records, _ = trial()
    lines = pd.get_dummies(records.index)
    factors = [records["site"], *(records["site"] + records[block].astype("str") for block in blocks)]
    design = np.hstack([lines, *map(pd.get_dummies, factors)]).astype(float)
    expected = pd.Series(np.linalg.lstsq(design, records["y"])[0][: lines.shape[1]], lines.columns)
    result = adjust_means(records, "y", environment="site", blocks=blocks)
    assert_allclose(result.means[expected.index] - result.means.mean(), expected - expected.mean(), atol=1e-9)
    assert result.disconnected == []


def test_a_balanced_trial_gives_plain_means_and_the_anova_heritability():
    records, _ = trial(kept=1)
    table = records.pivot(columns="site", values="y")
    residuals = table.sub(table.mean(axis=1), axis=0) - table.mean() + table.mean(axis=None)
    error = (residuals**2).sum(axis=None) / (59 * 3)
    result = adjust_means(records, "y", environment="site")
    assert_allclose(result.means[table.index], table.mean(axis=1))
    assert result.heritability == pytest.approx(1 - error / (4 * table.mean(axis=1).var()))
    assert_allclose(result.weights, 1)


def test_heritability_is_the_squared_accuracy_even_in_small_blocks():
    records, truth = trial(n_lines=900, kept=0.9, block_size=3)
    result = adjust_means(records, "y", environment="site", blocks=["block"])
    assert result.heritability == pytest.approx(result.means.corr(truth) ** 2, abs=0.05)
    assert result.weights.groupby(result.n_plots).mean().is_monotonic_increasing
    assert result.weights.mean() == pytest.approx(1)


def test_without_environments_replicates_are_averaged():
    records = pd.DataFrame({"y": [1, 3, 7, np.nan, 4]}, index=list("aabcd"))
    assert adjust_means(records, "y").means.to_dict() == {"a": 2, "b": 7, "d": 4}
    single = adjust_means(records.iloc[[0, 2, 4]], "y")
    assert np.isnan(single.heritability) and single.outliers.empty and (single.weights == 1).all()


def test_held_out_plots_influence_nothing_else():
    records, truth = trial()
    test = truth.index[:15]
    options = {"environment": "site", "blocks": ["block"]}
    alone = adjust_means(records.drop(test, errors="ignore"), "y", **options)
    before = adjust_means(records, "y", held_out=test, **options)
    after = adjust_means(records.assign(y=records["y"] + 50 * records.index.isin(test)), "y", held_out=test, **options)
    for result in before, after:
        assert_allclose(result.means[alone.means.index], alone.means, rtol=1e-12)
        assert_allclose(result.weights[alone.means.index], alone.weights, rtol=1e-12)
        assert result.heritability == alone.heritability
    assert_allclose((after.means - before.means).drop(alone.means.index), 50)


def test_an_environment_of_held_out_lines_only():
    records, truth = trial(kept=1)
    new = pd.DataFrame({"y": [101.0, 103, 500], "site": "new"}, index=["N1", "N2", "L0"])
    result = adjust_means(pd.concat([records, new]), "y", environment="site", held_out=new.index)
    assert_allclose(result.means[["N1", "N2"]], result.means[truth.index[1:]].mean() + np.array([-1, 1]))
    assert result.n_plots["L0"] == 4
    assert '"new"' in result.disconnected[0]


def test_environments_that_share_no_lines_are_reported_and_centred():
    records, _ = trial(kept=1)
    other = records.assign(y=records["y"] + 100, site=records["site"] + "b").rename(lambda name: f"{name}b")
    result = adjust_means(pd.concat([records, other]), "y", environment="site")
    assert_allclose(result.means[other.index], result.means[records.index])
    assert "2 sets that share no lines" in result.disconnected[0]


def test_blocks_nested_in_families_keep_the_family_differences():
    records, _ = trial(kept=1)
    records["family"] = records.index.str[1:].astype(int) // 20
    records["y"] += 5 * records["family"]
    result = adjust_means(records, "y", environment="site", blocks=["family"])
    assert_allclose(result.means, records["y"].groupby(level=0).mean()[result.means.index])
    assert "3 groups" in result.disconnected[0]


def test_several_columns_can_name_one_level():
    records, _ = trial()
    records = records.assign(year=records["site"] > "S1", farm=records["site"].isin(["S0", "S2"]))
    records = records.assign(rep=records["block"] // 5, within=records["block"] % 5)
    joined = adjust_means(records, "y", environment=["year", "farm"], blocks=[("rep", "within")])
    assert_allclose(joined.means, adjust_means(records, "y", environment="site", blocks=["block"]).means)


def test_a_mistyped_plot_is_the_worst_outlier():
    records, _ = trial(kept=1)
    assert adjust_means(records, "y", environment="site", blocks=["block"]).outliers.empty
    records.iloc[7, 0] += 12
    worst = adjust_means(records, "y", environment="site", blocks=["block"]).outliers.iloc[0]
    assert (worst.name, worst["site"], worst["value"]) == (records.index[7], *records.iloc[7][["site", "y"]])


@pytest.mark.parametrize("classes", [("red", "white"), (0.0, 1.0)])
def test_classes_are_voted_on(classes):
    one, other = classes
    records = pd.DataFrame({"y": [one, other, other, one, other, one], "site": list("xyzxyx")}, index=list("aaabbc"))
    result = adjust_means(records, "y", environment="site")
    assert result.means.to_dict() == {"a": other, "c": one}
    assert '"b"' in result.disconnected[0]


def test_faults_are_named():
    records, truth = trial()
    with pytest.raises(InputError, match='no column "place"'):
        adjust_means(records, "y", environment="place")
    with pytest.raises(InputError, match="Fill in their environment"):
        adjust_means(records.replace("S1", None), "y", environment="site")
    with pytest.raises(InputError, match="No training line"):
        adjust_means(records, "y", held_out=truth.index)


def test_soynam_sets_do_not_erase_its_families(shared):
    records = io.read_records(shared / "data/soynam/plots.csv.gz")
    family = records["family"].groupby("sample").first()
    plain, blocked = (adjust_means(records, "yield", environment="environ", blocks=blocks) for blocks in ([], ["set"]))
    families = plain.means.groupby(family).mean()
    assert_allclose(blocked.means.groupby(family).mean(), families, atol=0.1 * families.std())  # A few share sets.
    assert "nested in families" in blocked.disconnected[0]
