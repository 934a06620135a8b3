import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gptools import Genotypes, InputError, ld, qc, read_genotypes, simulate, split
from gptools._numerics.folds import draw_folds, draw_held_out

NAN = np.nan


def test_summaries_and_verdicts():
    g = Genotypes.from_numpy([[0, 2, NAN, 1], [0, 2, NAN, 1], [0, 0, NAN, 1], [0, NAN, 2, 0.4]])
    summary = qc.marker_summary(g)
    np.testing.assert_allclose(summary["maf"], [0, 1 / 3, 0, 0.425], atol=1e-6)
    assert summary[["missing", "heterozygosity", "most_frequent"]].T.to_numpy().tolist() == [
        [0, 0.25, 0.75, 0],
        [0, 0, 0, 0.75],
        [0, 2, 2, 1],
    ]
    assert qc.screen(summary, max_missing=0.5, max_heterozygosity=0.5).tolist() == [
        "only one allele seen",
        "kept",
        "over 50% of calls missing",
        "heterozygosity over 0.5",
    ]
    assert qc.sample_summary(g)["missing"].tolist() == [0.25] * 4
    with pytest.raises(InputError, match="leave no markers"):
        qc.screen(summary, min_maf=0.5)


def test_thinning_follows_the_genome_and_pruning_leaves_no_linked_neighbours(lines):
    g = lines.g.take(markers=np.random.default_rng(0).permutation(400))
    everything = pd.Series(qc.KEPT, g.markers.index)
    assert set(qc.kept(qc.thin(g, everything, keep_one_in=20))) == set(lines.g.markers.index[::20])
    kept = lines.g.take(markers=(qc.thin(g, everything, max_r2=0.3) == qc.KEPT)[lines.g.markers.index].to_numpy())
    unit, same = ld.standardised(kept, slice(None)), kept.markers["chrom"].eq(kept.markers["chrom"].shift()).to_numpy()
    assert 20 < len(unit) < 400
    assert np.square((unit[1:] * unit[:-1]).sum(axis=1))[same[1:]].max() <= 0.3001


@given(st.lists(st.integers(0, 12), min_size=20, max_size=80).filter(lambda g: len(set(g)) >= 4), st.integers(0, 99))
def test_groups_stay_whole(groups, seed):
    fold = pd.Series(draw_folds(len(groups), 4, groups=groups, seed=seed))
    held = pd.Series(draw_held_out(len(groups), 0.2, groups=groups, seed=seed))
    assert set(fold) == {1, 2, 3, 4}
    assert set(held) == {True, False}
    assert fold.groupby(np.array(groups)).nunique().max() == held.groupby(np.array(groups)).nunique().max() == 1


def test_twins_are_found_and_kept_together():
    x = simulate.population(n_samples=60, n_markers=3000, n_chromosomes=20, missing=0.1).genotypes.to_numpy().copy()
    x[59], x[58] = x[0], x[1]
    x[59, :15], x[58, :150] = 2 - x[59, :15], 2 - x[58, :150]
    g = Genotypes.from_numpy(x)
    twins = split.near_identical(g)
    assert twins[["sample", "twin"]].to_numpy().tolist() == [["0", "59"]]
    family = pd.Series(np.arange(60) // 3, g.samples)
    for seed in range(10):
        drawn = split.draw_split(g.samples, groups=family, twins=twins, seed=seed)
        assert drawn.loc[["0", "1", "2", "57", "58", "59"], "fold"].nunique() == 1
        assert drawn["fold"].groupby(family).nunique().max() == 1
    pd.testing.assert_frame_equal(drawn, split.draw_split(g.samples[::-1], groups=family, twins=twins, seed=seed))


def test_rare_variants_do_not_make_everyone_a_twin():
    x = 2.0 * (np.random.default_rng(0).random((50, 5000)) < 0.004)
    assert split.near_identical(Genotypes.from_numpy(x)).empty


def test_the_rice_panel_has_its_known_twins(shared):
    twins = split.near_identical(read_genotypes(shared / "data/rice/rice.bed"))
    assert len({*twins["sample"], *twins["twin"]}) == 67
