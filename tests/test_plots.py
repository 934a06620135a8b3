import numpy as np
import pandas as pd
import pytest

from gptools import plots
from gptools.plots.genome import GenomeAxis


@pytest.fixture
def untidy():
    """Unsorted markers on named chromosomes, on 3,000 scaffolds, and nowhere."""
    rng = np.random.default_rng(0)
    names = [
        *np.repeat(["chr10", "chr2", "chrX", "chr$1$"], 500),
        *(f"scaffold{n}" for n in range(3000)),
        *[None] * 100,
    ]
    pos = pd.array([*rng.integers(1, 10**7, 2000), *rng.integers(1, 3000, 3000), *[None] * 100], dtype="Int64")
    table = pd.DataFrame({"chrom": names, "pos": pos, "neg_log10_p": -np.log10(rng.random(5100))})
    return table.assign(marker=table.index.astype("str")).sample(frac=1, random_state=0)


def labels(picture):
    return [label.get_text() for label in picture.figures[0].axes[0].get_xticklabels()]


def test_the_genome_is_drawn_in_natural_order_with_few_labels(untidy):
    assert labels(plots.manhattan(untidy, untidy[:1], 1e-5)) == ["chr$1$", "chr2", "chr10", "chrX", "no position"]
    x = pd.Series(GenomeAxis(untidy).of(untidy), untidy.index)
    assert x.notna().all()
    assert x[untidy["chrom"] == "chr2"].max() < x[untidy["chrom"] == "chr10"].min()


def test_scaffolds_are_pooled_in_the_bars_and_no_marker_is_lost(untidy):
    picture = plots.markers_per_chromosome({"all": untidy})
    assert labels(picture)[-1] == "others"
    assert len(picture.figures[0].axes[0].patches) == 41
    assert sum(bar.get_height() for bar in picture.figures[0].axes[0].patches) == len(untidy)
