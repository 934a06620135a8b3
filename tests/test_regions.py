from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from datasets import dataset
from xgboost import XGBClassifier, XGBRegressor

from gptools import InputError, ld, read_genotypes, read_phenotypes, regions, simulate
from gptools._numerics.folds import draw_held_out
from gptools.io.genes import bed_text, read_genes
from gptools.models import GBLUP, RandomForest, XGBoost, XGBoostClassifier
from gptools.training import Training

SLOW = {"learning_rate": 0.02, "n_estimators": 60, "max_depth": 2, "subsample": 0.8, "colsample_bytree": 0.6}


def gains(chrom, pos, **more):
    table = pd.DataFrame({"chrom": chrom, "pos": pos, **more})
    return table.assign(marker=[f"m{number}" for number in table.index], gain=len(table) - table.index)


def near(table, chrom, start, end):
    return regions.overlaps(table, pd.DataFrame({"chrom": [chrom], "start": start, "end": end}))[:, 0]


def test_the_papers_rule():
    table = gains(list("1112221111"), [1, 100_001, 200_001, 5, 6, 100_007, 900_000, 900_001, 900_002, 300_000])
    assert regions.find_regions(table, top=8).iloc[:, :4].to_numpy().tolist() == [["1", 1, 200_001, 3]]
    assert regions.find_regions(table)["end"].tolist() == [300_000, 900_002]
    assert regions.find_regions(table.assign(chrom=None, pos=np.nan)).empty


def test_each_class_makes_its_own_runs():
    table = gains(list("111111222"), [1, 2, 3, 4, 5, 6, 1, 2, 3], **{"class": list("aaabbbabc")})
    assert regions.find_regions(table)[["chrom", "n_markers", "classes"]].to_numpy().tolist() == [["1", 6, "a, b"]]


def test_a_locus_recurs_and_luck_does_not():
    g = simulate.population(n_samples=300, n_markers=3000, n_chromosomes=3, n_families=30, seed=2).genotypes
    trait, model, gap = (
        simulate.trait(g, h2=0.6, n_qtl=1, seed=2),
        XGBoost(XGBRegressor(**SLOW)),
        regions.gap_from_ld(g),
    )
    chrom, pos = g.markers.loc[trait.effects.index[0], ["chrom", "pos"]]
    training = Training.of(g, trait.phenotype)
    importance = regions.importance(model, training)
    found = regions.find_regions(importance, max_gap=gap)
    found = found[near(found, chrom, pos - gap, pos + gap)]
    assert regions.recurrence(found, model, training, resamples=6, max_gap=gap).max() > 0.5
    permuted = training.replace(y=np.random.default_rng(0).permutation(training.y))
    assert regions.recurrence(found, model, permuted, resamples=6, max_gap=gap).max() < 0.5
    reduced = regions.reduced_markers(g.markers, importance, share=0.05)
    assert len(reduced) == 150
    assert trait.effects.index[0] in reduced
    expected = "higher" if trait.effects.iloc[0] > 0 else "lower"
    assert regions.trait_direction(training, trait.effects.index).tolist() == [expected]


def test_a_model_that_refuses_the_reduced_input_is_named(lines):
    candidates = {"GBLUP": GBLUP(), "RF": RandomForest(n_trees=0)}
    rows, refusals = regions.refit(candidates, dataset(lines.g, lines.y).test, lines.g.markers.index[:30])
    assert set(zip(rows["model"], rows["n_markers"], strict=True)) == {("GBLUP", 30)}
    assert "n_trees" in refusals["RF"]


def test_ld_decays_further_on_a_longer_map(lines):
    stretched = replace(lines.g, markers=lines.g.markers.assign(pos=lines.g.markers["pos"] * 10))
    assert ld.decay_distance(stretched) == pytest.approx(10 * ld.decay_distance(lines.g), rel=1e-3)


def real_importance(shared, folder, phenotypes, trait):
    g = read_genotypes(shared / f"data/{folder}/{folder}.bed")
    y = read_phenotypes(shared / "data" / folder / phenotypes, samples=g.samples)[trait].dropna().astype("str")
    training = Training.of(g, y[~draw_held_out(len(y), 0.2)])
    return regions.importance(XGBoostClassifier(XGBClassifier(**SLOW)), training), regions.gap_from_ld(
        training.genotypes
    )


def test_mouse_coat_colour_has_regions_at_its_three_genes(shared):
    importance, gap = real_importance(shared, "mice", "phenotypes.csv", "CoatColour")
    found = regions.find_regions(importance, max_gap=gap)
    assert all(near(found, *locus).any() for locus in [("7", 87e6, 88e6), ("4", 79e6, 81e6), ("2", 154.5e6, 155.5e6)])


def test_rc_is_among_the_top_markers_for_rice_pericarp(shared):
    top = regions.top_markers(real_importance(shared, "rice", "phenotypes.txt", "Pericarp color")[0])
    assert near(top.assign(start=top["pos"], end=top["pos"]), "7", 5.87e6, 6.27e6).any()


def test_genes_and_bed(tmp_path):
    path = tmp_path / "genes.gff3"
    rows = [
        "1\t.\tgene\t5\t10\t.\t+\t.\tID=g1;Name=a%3Bb",
        "1\t.\tmRNA\t5\t10\t.\t+\t.\tID=t1",
        "1\t.\tgene\t21\t30\t.\t+\t.\tID=g2",
    ]
    path.write_text("\r\n".join(["##gff-version 3", *rows, "##FASTA", ">1", "ACGT"]), newline="")
    region = pd.DataFrame({"chrom": ["1"], "start": 10, "end": 20, "lead_marker": "m"})
    assert regions.genes_within(region, read_genes(path)).to_numpy().tolist() == [["g1", "a;b", "1", 5, 10, "m"]]
    assert bed_text(region) == "1\t9\t20\tm\n"
    path.write_text("1\t5\t10\tg1\n")
    with pytest.raises(InputError, match="row 1"):
        read_genes(path)
