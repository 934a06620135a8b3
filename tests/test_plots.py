import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from test_explorer import visit  # noqa: F401

from gptools import plots
from gptools.plots.genome import GenomeAxis
from gptools.plots.style import FONT_SIZE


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


NAMES = ["春小麦十七号", "$x$", "<b>y</b>\x01", *(f"{'Nursery_' * 8}{n}{'_row' * 3}" for n in (1, 2))]


def texts(picture):
    """The text that a browser draws."""
    images = (ElementTree.fromstring(base64.b64decode(svg)) for svg in re.findall('base64,([^"]+)', picture.html))
    return ["".join(text.itertext()) for image in images for text in image.iterfind(".//{*}text")]


@pytest.fixture
def lines():
    values = 12_770 - np.arange(5.0)
    table = pd.DataFrame({"sample": NAMES, "prediction": values, "low": values - 1, "high": values + 1})
    return table.assign(far_from_training=[False, True, False, False, False])


def test_names_stay_text_and_distinct_and_numbers_stay_plain(lines):
    picture = plots.ranked_lines(lines)
    shown = texts(picture)
    assert {"春小麦十七号", "$x$ (far)", "<b>y</b> ", "12,770.0", "12770"} <= set(shown)
    assert len({text for text in shown if "…" in text}) == 2
    assert picture.figures[0].axes[0].get_position().width > 0.4


def test_the_wanted_class_is_shown_alone(lines):
    table = lines[["sample"]].assign(prediction="red", probability_red=0.75, probability_white=0.25)
    picture = plots.ranked_lines(table, "white", most=3)
    assert [bar.get_width() for bar in picture.figures[0].axes[0].patches] == [0.25] * 3
    assert "Probability of white" in texts(picture)
    assert {"red", "white"} <= set(texts(plots.ranked_lines(table)))


def test_shaps_plots_get_the_same_care_and_many_points_stay_light():
    import shap

    values = np.random.default_rng(0).normal(size=(400, 5))
    explanation = shap.Explanation(values, data=values, feature_names=NAMES)
    picture = plots.shap_panels(shap.plots.beeswarm, {"红": explanation}, "SHAP value", plot_size=None)
    assert {"红", "$x$", "春小麦十七号"} <= set(texts(picture))
    assert picture.figures[0].axes[0].get_position().width > 0.35
    assert len(picture.html) < 150_000


def test_scores_without_intervals_are_drawn():
    scores = pd.DataFrame({"metric": ["r", "r_minus_gblup"], "value": [0.5, 0], "low": np.nan, "high": np.nan})
    picture = plots.accuracy_intervals(
        scores.assign(model="GBLUP", marker_set="all", split="cv", score_kind="accuracy")
    )
    assert picture.figures[0].axes[0].lines[0].get_xdata().tolist() == [0.5]
    assert "Cross-validation" in texts(picture)


def test_text_is_legible_on_a_phone_and_the_page_does_not_scroll_sideways(visit, lines, untidy):  # noqa: F811
    pictures = [plots.ranked_lines(lines), plots.manhattan(untidy, untidy[:1], 1e-5)]
    tab = visit("".join(picture.html for picture in pictures))
    tab.set_viewport_size({"width": 390, "height": 800})
    scales = tab.evaluate("[...document.images].map((image) => image.width / image.naturalWidth)")
    assert min(scales) * FONT_SIZE * 96 / 72 >= 9.9
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
