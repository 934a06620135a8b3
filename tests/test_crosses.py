from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import gptools
from gptools import Genotypes, InputError, crosses, simulate
from gptools.crosses import ImpossiblePlan, Mating, Rules
from gptools.crosses.progeny import _selfing_chains
from gptools.genotypes import marker_table

MARKERS = marker_table(
    [f"m{n}" for n in range(16)], chrom=np.repeat(["1", "2"], 8), cm=np.tile([0, 2, 2, 9, 20, 35, 60, 90], 2)
)
EFFECTS = np.random.default_rng(0).normal(0.5, 1, 16)


def lines(n=40, **options):
    g = simulate.population(n_samples=n, n_markers=200, n_families=max(2, n // 8), **options).genotypes
    return g, pd.Series(np.random.default_rng(n).normal(size=200), g.markers.index)


def heterozygosity(g, uses):
    p = np.average(g.select(samples=uses.index).to_numpy(), 0, uses) / g.ploidy
    return (p * (1 - p)).sum()


@pytest.mark.parametrize("kind", ["dh", "ril", "outbred"])
@pytest.mark.parametrize(("ploidy", "mixed"), [(2, 0), (2, 0.3), (2, 1), (4, 0), (4, 1), (6, 1)])
def test_sds_are_those_of_simulated_progeny(kind, ploidy, mixed):
    rng, n = np.random.default_rng(1), 3000 if kind == "ril" and ploidy > 2 else 12_000
    dosages = np.where(rng.random((2, 16)) < mixed, rng.integers(ploidy + 1, size=(2, 16)), 0)
    dosages = np.where(dosages, dosages, ploidy * (rng.random((2, 16)) < [[0.8], [0.2]]))
    alleles = np.arange(ploidy)[:, None] < dosages[:, None]
    pairs = rng.permuted(np.broadcast_to(alleles, (n, 2, ploidy, 16)), axis=2)
    values = simulate.progeny(pairs, crosses.genetic_map(MARKERS).gaps, kind, rng).sum(axis=1) @ EFFECTS
    sd = crosses.progeny_sd(Genotypes.from_numpy(dosages, markers=MARKERS, ploidy=ploidy), EFFECTS, kind)
    assert sd.iloc[0, 1] == pytest.approx(values.std(), rel=0.03, abs=1e-6)


@pytest.mark.parametrize(("kind", "tolerance"), [("dh", 1e-6), ("ril", 2e-3)])
def test_variances_are_the_quadratic_form_in_any_order_of_markers_and_blocks(kind, tolerance, monkeypatch):
    monkeypatch.setattr("gptools.genotypes.matrix.BLOCK_CALLS", 1)
    monkeypatch.setattr("gptools.genotypes.matrix.MIN_BLOCK_MARKERS", 33)
    monkeypatch.setattr("gptools.kinship.products.TILE_SAMPLES", 5)
    g, effects = lines(12)
    g = g.take(markers=np.random.default_rng(0).permutation(200))
    morgans, chrom = g.markers["pos"].to_numpy(float) * 3e-8, g.markers["chrom"].to_numpy(object)
    c = np.exp(-2 * np.abs(morgans[:, None] - morgans)) * (chrom[:, None] == chrom)
    u = g.to_numpy() * effects[g.markers.index].to_numpy() / 2
    differences = u[:, None] - u
    expected = ((differences @ (c if kind == "dh" else c / (2 - c))) * differences).sum(axis=2)
    sd = crosses.progeny_sd(g, effects, kind, crosses.genetic_map(g.markers, 3))
    np.testing.assert_allclose(sd**2, expected, rtol=tolerance, atol=1e-8)


@pytest.mark.parametrize("ploidy", [2, 4, 6, 8])
def test_chains_add_up_to_the_correlation_after_selfing(ploidy):
    c = np.exp(-2 * np.linspace(0, 3, 3000))
    added = sum(weight * c**rate for weight, rate in zip(*_selfing_chains(ploidy), strict=True))
    assert np.abs(added - c / (ploidy - (ploidy - 1) * c)).max() < 0.001


@pytest.mark.parametrize("unsure", [np.nan, 0.5, 0.0625])
def test_an_unsure_call_does_not_make_an_inbred_heterozygous(unsure):
    def variance(call, kind):
        dosages = 2.0 * np.random.default_rng(2).integers(2, size=(5, 16))
        dosages[:, 3] = call, 2, 0, 0, 0
        return crosses.progeny_sd(Genotypes.from_numpy(dosages, markers=MARKERS), EFFECTS, kind).iloc[0, 1] ** 2

    alt = np.nan_to_num(unsure, nan=0.5) / 2
    assert variance(unsure, "dh") == pytest.approx((1 - alt) * variance(0, "dh") + alt * variance(2, "dh"))
    assert variance(unsure, "outbred") == 0


def test_effects_and_crosses_come_in_the_usual_containers():
    g, effects = lines(12)
    forced = pd.DataFrame({"female": g.samples[[5]], "male": g.samples[[2]]})
    plan = gptools.plan_crosses(g, effects.to_dict(), 1, None, forced=forced)
    pd.testing.assert_frame_equal(plan, gptools.plan_crosses(g, effects, 1, None, forced=[g.samples[[5, 2]]]))
    with pytest.raises(InputError, match="one column"):
        gptools.plan_crosses(g, effects.reset_index())


def test_outbred_sibs_are_not_crossed_for_a_trifle():
    dosages = np.random.default_rng(0).binomial(2, 0.5, (20, 400)).astype(float)
    dosages[1, :220] = dosages[0, :220]
    g, merit = Genotypes.from_numpy(dosages), pd.Series([2, 2, 1.9] + [0] * 17, [str(n) for n in range(20)])
    plan = gptools.plan_crosses(g, np.zeros(400), 1, 1, merit=merit)
    assert plan["parent2"].tolist() == ["2"] and "full sibs:" not in plan.attrs["notes"][-1]
    plan = gptools.plan_crosses(g, np.zeros(400), 1, 1, merit=merit, forced=[("0", "1")])
    assert 'full sibs: "0 x 1"' in plan.attrs["notes"][-1]


def test_inbreds_coded_0_and_1_give_the_same_plan():
    g, effects = lines()
    halved = Genotypes.from_numpy(g.to_numpy() / 2, samples=g.samples, markers=g.markers, ploidy=1)
    pd.testing.assert_frame_equal(gptools.plan_crosses(halved, 2 * effects), gptools.plan_crosses(g, effects))


@pytest.mark.parametrize(
    ("columns", "gaps", "said"),
    [
        ({"pos": [1e6, 11e6, 31e6, 61e6]}, [0.2, 0.4, 0.6], "2 cM per Mb was assumed"),
        ({"pos": [1e6, 11e6, 31e6, 61e6], "cm": [0, np.nan, 30, 40]}, [0.1, 0.2, 0.1], "map's centimorgans"),
        ({"pos": [1e6, 11e6, 31e6, 61e6], "cm": [0, 10, 0, 60]}, [0.1, 0.2, 0.3], "map's centimorgans"),
        ({"pos": [1e6, 11e6, 31e6, 61e6], "cm": [0, 0.3, 0.5, 1.2]}, [0.3, 0.2, 0.7], "read as Morgans"),
        ({"cm": [0, 1, 5, np.nan]}, [0.01, 0.04, np.inf], "unlinked: 1"),
        ({"pos": [1, 2, 3, 4]}, [2e-8] * 3, "set `cm_per_mb`"),
        ({"pos": [0, 0, 0, 0]}, [np.inf] * 3, "no map"),
        ({"pos": [1, 2, 3, 4], "chrom": ["chrUn", "chrUn", "0", "0"]}, [np.inf] * 3, "no map"),
        ({"chrom": None}, [np.inf] * 3, "no map"),
    ],
)
def test_a_map_is_used_as_far_as_it_goes(columns, gaps, said):
    linkage = crosses.genetic_map(marker_table(list("abcd"), **{"chrom": ["1"] * 4} | columns), 2)
    assert linkage.gaps.tolist() == pytest.approx([*gaps, np.inf])
    assert said in linkage.note


def test_very_many_markers_share_places(monkeypatch):
    g, effects = lines(6)
    exact = crosses.progeny_sd(g, effects, "dh", crosses.genetic_map(g.markers, 0.3))
    monkeypatch.setattr("gptools.crosses.linkage.MOST_PLACES", 100)
    coarse = crosses.genetic_map(g.markers, 0.3)
    assert (coarse.gaps == 0).sum() > 20
    np.testing.assert_allclose(crosses.progeny_sd(g, effects, "dh", coarse), exact, rtol=0.02, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"inbred": False}, {"inbred": False, "ploidy": 4}])
@pytest.mark.parametrize("rate", [0.02, 0.05])
def test_the_limit_is_on_lost_heterozygosity(options, rate):
    g, effects = lines(**options)
    plan = gptools.plan_crosses(g, effects, inbreeding_rate=rate)
    lost = 1 - heterozygosity(g, crosses.parent_uses(plan)) / heterozygosity(g, pd.Series(1, g.samples))
    assert plan.attrs["loss"] == pytest.approx(lost, abs=1e-6)
    assert rate - 0.01 < plan.attrs["loss"] <= rate + 1e-9
    assert plan.attrs["progeny"] == ("outbred" if options else "dh")
    assert any("expectation over phases" in note for note in plan.attrs["notes"]) == bool(options)
    values = pd.Series(g.to_numpy() @ effects.to_numpy(), g.samples)
    np.testing.assert_allclose(plan["mean"], (values[plan["parent1"]].to_numpy() + values[plan["parent2"]]) / 2)
    np.testing.assert_allclose(plan["usefulness"], plan["mean"] + 1.755 * plan["sd"], atol=1e-3)


@pytest.mark.parametrize("seed", range(24))
def test_the_search_finds_what_enumeration_finds(seed):
    rng = np.random.default_rng(seed)
    g, effects = lines(8, seed=seed, inbred=seed % 2)
    names, count = g.samples, 3 + seed % 2
    options = {
        "max_uses": [None, 1, 2][seed % 3],
        "females": names[:5] if seed % 4 == 0 else None,
        "males": names[3:] if seed % 8 == 0 else None,
        "forced": [(names[0], names[7])] if seed % 5 == 0 else [],
        "forbidden": [(names[1], names[6]), (names[5], names[2])],
    }
    kinship = crosses.coancestry(g)
    usefulness = crosses.midparent(pd.Series(g.to_numpy() @ effects.to_numpy(), names))
    usefulness += 1.755 * crosses.progeny_sd(g, effects)
    plans = np.array(list(combinations(np.argwhere(np.triu(Rules(**options).allowed(names))).tolist(), count)))
    uses = (plans[..., None] == np.arange(8)).sum(axis=(1, 2))
    fits = uses.max(axis=1) <= (options["max_uses"] or count)
    fits &= (plans == [0, 7]).all(axis=2).any(axis=1) | (not options["forced"])
    losses = ((uses @ kinship.to_numpy()) * uses).sum(axis=1) / (2 * count) ** 2
    rate = max(0, np.quantile(losses[fits], rng.uniform(0, 0.6)))
    scores = usefulness.to_numpy()[plans[..., 0], plans[..., 1]].sum(axis=1)

    mating = Mating.of(kinship, Rules(count, rate, **options))
    plan = crosses.cross_table(crosses.best_crosses(usefulness, mating), mating, usefulness=usefulness)
    assert plan["usefulness"].sum() == pytest.approx(scores[fits & (losses <= rate + 1e-10)].max())
    assert mating.loss(pd.Series(1, names[mating.most_diverse.ravel()])) == pytest.approx(losses[fits].min(), abs=1e-9)


def test_every_rule_holds_among_a_shortlist():
    g, effects = lines(120)
    names = g.samples
    forbidden = gptools.plan_crosses(g, effects, females=names[:90])
    rules = {"females": names[:90], "available": names[10:], "max_uses": 2, "forbidden": forbidden}
    plan = gptools.plan_crosses(g, effects, 12, forced=[(names[100], names[20])], **rules)
    pairs = set(zip(plan["parent1"], plan["parent2"], strict=True))
    assert len(pairs) == 12 and (names[20], names[100]) in pairs
    assert plan["parent1"].isin(names[10:90]).all() and plan["parent2"].isin(names[90:]).all()
    assert crosses.parent_uses(plan).max() == 2 and plan.merge(forbidden, on=["parent1", "parent2"]).empty

    merit, mating = pd.Series(g.sample_sums(effects.to_numpy()), names), Mating.of(crosses.coancestry(g), Rules(5))
    optimum, mean = crosses.optimal_contributions(merit, mating), crosses.midparent(merit)
    few = crosses.shortlist(optimum, mating, 30)
    among_few, among_all = (crosses.best_crosses(mean.loc[some, some], mating) for some in (few, optimum.index))
    assert len(few) <= 45 and crosses.parent_uses(among_few).to_dict() == crosses.parent_uses(among_all).to_dict()


def test_lower_is_better_mirrors_the_plan():
    g, effects = lines()
    low, high = gptools.plan_crosses(g, -effects, lower_is_better=True), gptools.plan_crosses(g, effects)
    pd.testing.assert_frame_equal(low, high.assign(mean=-high["mean"], usefulness=-high["usefulness"]))


@pytest.mark.parametrize(
    ("rules", "limit", "step"),
    [
        ({"n_crosses": 67}, "n_crosses", 1),
        ({"n_crosses": 10, "max_uses": 1}, "max_uses", -1),
        ({"n_crosses": 7, "max_uses": 2, "males": ["L0001", "L0002"]}, "max_uses", -1),
        ({"n_crosses": 1, "inbreeding_rate": 0.001}, "inbreeding_rate", -0.001),
        ({"n_crosses": 1, "forced": [("L0001", "L0002"), ("L0001", "L0003")]}, "n_crosses", -1),
        ({"max_uses": 1, "forced": [("L0001", "L0002"), ("L0001", "L0003")]}, "max_uses", -1),
    ],
)
def test_an_impossible_plan_names_the_nearest_value_that_works(rules, limit, step):
    g, effects = lines(12)
    rules = {"inbreeding_rate": 1} | rules
    with pytest.raises(ImpossiblePlan, match=f"`{limit}` to") as raised:
        gptools.plan_crosses(g, effects, **rules)
    assert raised.value.limit == limit
    assert len(gptools.plan_crosses(g, effects, **rules | {limit: raised.value.nearest}))
    with pytest.raises(InputError):
        gptools.plan_crosses(g, effects, **rules | {limit: raised.value.nearest + step})


def test_a_plan_that_greed_would_miss_is_found():
    g, _ = lines(8)
    names, rng = g.samples, np.random.default_rng(0)
    for _ in range(40):
        hidden = {frozenset(pair) for pair in rng.permutation(names).reshape(-1, 2)}
        forbidden = [pair for pair in combinations(names, 2) if frozenset(pair) not in hidden and rng.random() < 0.75]
        assert len(crosses.rules.first_plan(Rules(4, max_uses=1, forbidden=forbidden), names)[1]) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forced": [("L0001", "L0001")]}, "with itself"),
        ({"forced": [("L0001", "L0002")], "forbidden": [("L0002", "L0001")]}, "also among the `forbidden`"),
        ({"forced": [("L0001", "L0002")], "males": ["L0003"]}, "one parent among the `females`"),
        ({"forced": [("L0001", "L0002")], "available": ["L0001", "L0003"]}, 'candidates, "L0002"'),
        ({"forced": ("L0001", "L0002")}, "list of pairs"),
        ({"available": ["L0001", "nobody"]}, 'lack: "nobody"'),
        ({"available": ["L0001"]}, "at least two"),
        ({"available": []}, "at least two"),
        ({"males": []}, "No cross is possible"),
        ({"n_crosses": 0}, "whole number"),
        ({"inbreeding_rate": 10}, "share from 0 to 1"),
        ({"progeny": "f2"}, "must be one of"),
        ({"effects": pd.Series({"nowhere": 1.0})}, 'effects: "nowhere"'),
        ({"effects": np.full(200, np.nan)}, "missing or infinite"),
    ],
)
def test_bad_rules_are_named(options, message):
    g, effects = lines(12)
    with pytest.raises(InputError, match=message):
        gptools.plan_crosses(g, **{"effects": effects} | options)


@pytest.mark.parametrize(("n", "count"), [(2, 1), (3, 1), (9, 4), (40, 10)])
def test_defaults_suit_few_candidates_and_no_effects(n, count):
    g, effects = lines(n, missing=0.2)
    for some in (effects, 0 * effects):
        plan = gptools.plan_crosses(g, some, None, None)
        assert len(plan) == count and plan.attrs["loss"] <= plan.attrs["limit"] + 1e-9


def test_optimal_contributions_agree_with_another_solver_and_bound_the_plan():
    g, effects = lines(90)
    merit, kinship = pd.Series(g.sample_sums(effects.to_numpy()), g.samples), crosses.coancestry(g)
    mating = Mating.of(kinship, Rules(10, 0.03, max_uses=3, males=g.samples[:30]))
    matrix, values, male = kinship.to_numpy(), merit.to_numpy() / merit.std(), np.arange(90) < 30
    constraints = [
        optimize.LinearConstraint(np.array([male, ~male], float), 0.5, 0.5),
        optimize.NonlinearConstraint(lambda c: c @ matrix @ c, -np.inf, 0.03, lambda c: 2 * matrix @ c),
    ]
    other = optimize.minimize(
        lambda c: (-c @ values, -values),
        np.full(90, 1 / 90),
        jac=True,
        method="SLSQP",
        bounds=[(0, 0.15)] * 90,
        constraints=constraints,
        tol=1e-10,
    )
    found = crosses.optimal_contributions(merit, mating)["contribution"][g.samples]
    np.testing.assert_allclose(found, other.x, atol=2e-4)
    curve = crosses.frontier(merit, mating).set_index("loss")["gain"]
    assert curve[0.03] == pytest.approx(found @ merit - merit.mean(), rel=1e-4) and curve.diff().min() > -1e-4
    plan = gptools.plan_crosses(g, effects, 10, 0.03, max_uses=3, males=g.samples[:30])
    assert plan["mean"].mean() - merit.mean() < curve[0.03]


@pytest.mark.parametrize("genotyped", [True, False])
def test_the_best_lines_are_seen_to_be_offspring_of_one_tree(genotyped):
    rng = np.random.default_rng(0)
    trees = rng.random((60, 2, 2000)) < rng.uniform(0.1, 0.9, 2000)
    mothers = np.r_[np.zeros(17, int), rng.integers(1, 30, 183)]
    fathers = np.r_[np.arange(30, 47), rng.integers(30, 60, 183)]
    offspring = simulate.progeny(trees[np.c_[mothers, fathers]], np.full(2000, np.inf), "outbred", rng)
    g = Genotypes.from_numpy(np.vstack([offspring, trees[:1]])[: 200 + genotyped].sum(axis=1))
    merit, kinship = pd.Series(-np.arange(len(g)), g.samples), crosses.coancestry(g)
    best = crosses.best_lines(merit, kinship)
    assert abs(best.largest_family - 17) <= (not genotyped)
    assert ('as close to "200"' if genotyped else "half sibs") in best.note
    pedigree = pd.DataFrame({"parent1": mothers, "parent2": fathers}, g.samples[:200]).map("T{}".format)
    assert 'Of the best 20 lines, 17 are offspring of "T0"' in crosses.best_lines(merit, kinship, parents=pedigree).note
    assert crosses.best_lines(-merit, kinship).largest_family < 8


def test_phases_that_follow_ld_come_near_the_real_ones():
    rng, founders = np.random.default_rng(0), lines(40, n_chromosomes=2)[0]
    linkage = crosses.genetic_map(founders.markers)
    parents = rng.permutation(founders.to_numpy() > 0).reshape(20, 2, -1)
    g = Genotypes.from_numpy(parents.sum(axis=1), markers=founders.markers)
    effects = g.filled().marker_sums(rng.normal(size=20))  # As a model's are
    real = (simulate.gametes(np.repeat(parents, 300, axis=0), linkage.gaps, rng) @ effects).reshape(20, -1).var(axis=1)
    coupling = crosses.ld_coupling(g, effects)
    sd = crosses.progeny_sd(g, effects, "outbred", coupling=coupling)
    assert coupling > 3
    assert np.sqrt(np.mean(sd.to_numpy() ** 2)) == pytest.approx(np.sqrt(2 * real.mean()), rel=0.2)


def test_outbred_sibs_are_not_crossed_by_chance():
    g, effects = lines(80, inbred=False)
    plan = gptools.plan_crosses(g, effects, 12, max_uses=2)
    mating = Mating.of(crosses.coancestry(g), Rules(12, 0.1, 2))
    usefulness = crosses.midparent(pd.Series(g.sample_sums(effects.to_numpy()), g.samples))
    usefulness += 1.755 * crosses.progeny_sd(g, effects, "outbred")
    unpaired = crosses.cross_table(crosses.best_crosses(usefulness, mating), mating, usefulness=usefulness)
    assert plan["usefulness"].mean() == pytest.approx(unpaired["usefulness"].mean(), abs=0.005 * plan["sd"].mean())
    assert plan["inbreeding"].max() < 0.03 < unpaired["inbreeding"].max()
