import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from studies import demo_phenotypes, write_study

from gptools import Genotypes, InputError, io
from gptools.study import Study
from gptools.study.inputs.phenotypes import trait_phenotypes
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
@pytest.mark.parametrize("replicated", [False, True])
def test_means_equal_generalised_least_squares(blocks, replicated):
    records, _ = trial()
    if replicated:
        again = records.sample(60, random_state=1)
        records = pd.concat([records, again.assign(y=again["y"] + np.random.default_rng(2).normal(0, 0.5, 60))])
    result = adjust_means(records, "y", environment="site", blocks=blocks)
    assert list(result.variances) == [*blocks, *["line x environment"] * replicated, "plot"]
    levels = {name: records["site"] + records[name].astype("str") for name in blocks}
    levels |= {"line x environment": records["site"] + records.index, "plot": np.arange(len(records))}
    covariance = sum(size * np.equal.outer(*[np.asarray(levels[name])] * 2) for name, size in result.variances.items())
    whiten, lines = np.linalg.inv(np.linalg.cholesky(covariance)), pd.get_dummies(records.index)
    design = whiten @ np.hstack([lines, pd.get_dummies(records["site"])])
    expected = pd.Series(np.linalg.lstsq(design, whiten @ records["y"])[0][: lines.shape[1]], lines.columns)
    assert_allclose(result.means[expected.index] - result.means.mean(), expected - expected.mean(), atol=1e-8)
    errors = np.linalg.pinv(design.T @ design)[: len(expected), : len(expected)]
    among_lines = (np.trace(errors) - errors.sum() / len(errors)) / (len(errors) - 1)
    assert result.error_variances.mean() + result.link_error**2 == pytest.approx(among_lines, rel=0.04)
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


def two_years(truth, later, checks, check_error=0.0):
    """One plot a line. The checks grow in both years, and do better than they should in the second."""
    is_check = truth.index.isin(checks)
    plots = pd.concat(truth[(later == year) | is_check].to_frame("y").assign(year=year) for year in (0, 1))
    noise = np.random.default_rng(1).normal(0, 0.6, len(plots)) * ~plots.index.isin(checks[:2])
    return plots.assign(y=plots["y"] + noise + plots["year"] * (5 + check_error * plots.index.isin(checks)))


def gain(values, later):
    return values[later].mean() - values[~later].mean()


def test_two_checks_give_cohorts_no_false_difference(lines):
    truth = lines.trait.genetic_value
    later = pd.Series(np.arange(len(truth)) % 2 == 1, truth.index)
    plots = two_years(truth, later, truth.index[:2], check_error=1)
    alone, linked = (adjust_means(plots, "y", environment="year", genotypes=g) for g in (None, lines.g[10:]))
    assert gain(alone.means - truth, later) < -0.8
    assert abs(gain(linked.means - truth, later)) < 0.25
    assert linked.linked_by_kinship and 0 < linked.link_error < 0.25 and len(linked.means) == len(truth)
    assert linked.environments["shared_lines"].tolist() == [2, 2]
    assert np.isnan(alone.heritability) and not alone.error_variances.any()  # One degree of freedom
    first_year = truth.index[2::2]
    assert np.ptp(linked.means[first_year] - plots["y"][first_year]) < 1e-9  # Only whole cohorts move.


@pytest.mark.parametrize(("n_checks", "share"), [(0, 0.5), (2, 0.6)])
def test_most_of_a_gain_from_selection_survives(lines, n_checks, share):
    truth = lines.trait.genetic_value
    later = lines.y + np.random.default_rng(5).normal(size=len(truth)) > lines.y.median()
    plots = two_years(truth, later, truth.index[:n_checks])
    result = adjust_means(plots, "y", environment="year", genotypes=lines.g)
    assert gain(truth, later) > 0.8 and gain(result.means, later) > share * gain(truth, later)
    assert any("Only the kinship links" in sentence for sentence in result.disconnected) == (n_checks == 0)


def test_carrying_over_the_best_lines_gives_no_false_gain(lines):
    truth, rng = lines.trait.genetic_value, np.random.default_rng(4)
    later = pd.Series(np.arange(len(truth)) % 2 == 1, truth.index)
    errors = []
    for _ in range(6):
        first, second = (truth + rng.normal(size=len(truth)) for _ in range(2))
        again = later | truth.index.isin(first[~later].nlargest(16).index)
        plots = pd.concat([first[~later].to_frame("y").assign(year=0), second[again].to_frame("y").assign(year=1)])
        fits = (adjust_means(plots, "y", environment="year", genotypes=g) for g in (None, lines.g))
        errors.append([gain(fit.means - truth, later) for fit in fits])
    alone, linked = np.mean(errors, axis=0)
    assert alone > 0.6 and abs(linked) < 0.35


def test_a_gain_that_only_the_checks_show_survives(lines):
    later = pd.Series(np.arange(len(lines.y)) % 2 == 1, lines.y.index)
    truth = lines.trait.genetic_value + 2 * later
    result = adjust_means(two_years(truth, later, truth.index[:12]), "y", environment="year", genotypes=lines.g)
    assert gain(result.means, later) == pytest.approx(gain(truth, later), abs=0.4)
    assert "the kinship does not explain" in result.disconnected[0]


def unreplicated(truth, order):
    rng, (row, column) = np.random.default_rng(3), np.divmod(np.arange(len(truth)), 20)
    y = truth[order] + rng.normal(size=20)[row] + rng.normal(size=20)[column] + rng.normal(0, 0.4, len(truth))
    return pd.DataFrame({"y": y, "row": row, "column": column, "site": "A"})


def test_rows_and_columns_of_an_unreplicated_trial_are_learned_unless_they_hold_families(lines):
    truth, options = lines.trait.genetic_value, {"blocks": ["row", "column"], "genotypes": lines.g}
    plots = unreplicated(truth, truth.sample(frac=1, random_state=1).index)
    means = adjust_means(plots, "y", environment="site", **options).means
    assert means.corr(truth) > 0.8 > 0.65 > plots["y"].corr(truth)
    assert means.cov(truth) / truth.var() == pytest.approx(1, abs=0.12)
    plots = unreplicated(truth, lines.family.sort_values().index)
    assert_allclose(adjust_means(plots, "y", environment="site", **options).means, plots["y"])


def test_families_that_the_markers_hardly_show_keep_their_differences():
    """Coded by parent of origin, all families have allele frequencies near one half."""
    rng, family = np.random.default_rng(1), np.arange(300) // 30
    g = Genotypes.from_numpy(2 * (rng.random((300, 200)) < rng.normal(0.5, 0.07, (10, 200))[family]))
    plots = pd.DataFrame({"y": 3 * rng.normal(size=10)[family] + rng.normal(size=300), "block": family}, g.samples)
    assert_allclose(adjust_means(plots, "y", blocks=["block"], genotypes=g).means, plots["y"])


def test_held_out_lines_neither_give_nor_borrow_through_the_kinship(lines):
    truth, test = lines.trait.genetic_value, lines.y.index[5::7]
    plots = two_years(truth, pd.Series(np.arange(len(truth)) % 2 == 1, truth.index), truth.index[:2])
    plots["block"] = np.random.default_rng(0).integers(6, size=len(plots))
    options = {"environment": "year", "blocks": ["block"], "genotypes": lines.g}
    alone = adjust_means(plots.drop(test), "y", **options)
    changed = plots.assign(y=plots["y"] + 50 * plots.index.isin(test))
    result = adjust_means(changed, "y", held_out=test, **options)
    assert result.linked_by_kinship
    for name in "means", "weights", "error_variances":
        assert_allclose(getattr(result, name).drop(test), getattr(alone, name), rtol=1e-12)
    corrections = changed.loc[test].assign(by=changed["y"][test] - result.means[test])
    assert corrections.groupby(["year", "block"])["by"].agg(np.ptp).max() < 1e-9


@pytest.mark.parametrize("seed", range(25))
def test_no_design_gives_a_crash_or_a_negative_variance(lines, seed):
    rng = np.random.default_rng(seed)
    n, sizes = rng.choice([3, 12, 60, 200]), rng.choice([1, 2, 5, 40], 3)
    names = rng.choice(lines.y.index[: rng.choice([2, 30, 160])], n)
    plots = pd.DataFrame(rng.integers(sizes, size=(n, 3)), names, ["site", "row", "column"])
    plots["y"] = lines.y[names] * (seed % 5 > 0) + plots["site"] * (seed % 2) + rng.normal(size=n) * (seed % 3 > 0)
    held_out = set(names[1::4]) - {names[0]}
    result = adjust_means(
        plots, "y", environment="site", blocks=["row", "column"], held_out=held_out, genotypes=lines.g
    )
    assert np.isfinite(result.means).all() and (result.weights > 0).all() and (result.error_variances >= 0).all()
    assert not result.heritability < 0 and not result.heritability > 1


def test_a_study_adjusts_a_trait_once(tmp_path, monkeypatch):
    plots = pd.concat(demo_phenotypes().sample(200, random_state=site).assign(site=site) for site in range(2))
    path = write_study(tmp_path, plots.assign(Yield=plots["Yield"] + np.arange(400) % 3), environment="site")
    first = trait_phenotypes(Study.open(path), "Yield")
    monkeypatch.setattr("gptools.trials.adjust_means", lambda *_, **__: 1 / 0)
    pd.testing.assert_frame_equal(trait_phenotypes(Study.open(path, {"gwas.n_pcs": 1}), "Yield").samples, first.samples)
    with pytest.raises(ZeroDivisionError):
        trait_phenotypes(Study.open(path, {"seed": 2}), "Yield")


@pytest.mark.parametrize("spread", [0, 1])
def test_plots_that_agree_exactly_give_exact_means_and_no_link_error(lines, spread):
    g, truth = lines.g, spread * lines.y
    years = [truth[:100], truth[70:] + 10.1, truth[70:100] + 0.3]
    plots = pd.concat(values.to_frame("y").assign(year=year) for year, values in enumerate(years))
    trial = adjust_means(plots, "y", environment="year", genotypes=g)
    assert_allclose(trial.means, truth + 10.4 / 3, atol=1e-8)
    assert (trial.link_error, trial.disconnected) == (0, [])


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
