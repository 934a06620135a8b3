import json

import numpy as np
import pandas as pd
import pytest
from test_explorer import visit  # noqa: F401

from gptools import plots

ODD_NAMES = ["<b>x</b>", "</script><script>throw 1</script>", "a&lt;b %{x} 标记"]


def made_up(n=300, chromosomes=3):
    """The arguments of `genome_tracks`. Marker 150 has the peak, where G raises the trait by 13,000."""
    rng = np.random.default_rng(0)
    names = pd.Index([*ODD_NAMES, *(f"m{i}" for i in range(3, n))], name="marker")
    chrom, step = np.divmod(np.arange(n), n // chromosomes)
    places = {"chrom": pd.array((chrom + 1).astype(str), "str"), "pos": pd.array(10_000 * (step + 1), "Int64")}
    markers = pd.DataFrame(places | {"ref": "A", "alt": "G"}, names)
    table = markers[["chrom", "pos"]].reset_index()
    gwas = table.assign(neg_log10_p=-np.log10(rng.random(n)), effect=0.1, effect_allele="G")
    gwas.loc[150, ["neg_log10_p", "effect"]] = 12, 13_000
    return {
        "markers": markers,
        "gwas": gwas,
        "loci": gwas.loc[[150]],
        "threshold": 1e-5,
        "gains": table.loc[[1, 149, 150, 151]].assign(gain=[1.0, 2, 9, 3]),
        "shap": table.assign(shap=rng.random(n) + 2 * (table.index == 150)),
        "regions": table.loc[[150]].assign(start=table.pos[149], end=table.pos[151], lead_marker="m150"),
    }


def points(**arguments):
    data = json.loads(plots.genome_tracks(**arguments).data)
    return pd.DataFrame(data["data"], columns=data["columns"]).set_index("marker")


@pytest.mark.parametrize(
    ("test", "options", "expected"),
    [
        ({}, {}, ["+13000", "G", "G"]),
        ({}, {"lower_is_better": True}, ["+13000", "G", "A"]),
        ({"effect": -0.5}, {}, ["-0.5", "G", "A"]),
        ({"effect": -0.5, "effect_allele": "a"}, {}, ["-0.5", "A", "G"]),
        ({"effect": -0.5, "effect_allele": "A"}, {"lower_is_better": True}, ["-0.5", "A", "A"]),
        ({"effect": -0.5, "effect_allele": "T"}, {}, ["-0.5", "T", "not T"]),
        ({"effect": np.nan}, {}, ["", "G", ""]),
        ({"effect_allele": None}, {}, ["+13000", "", ""]),
        ({"effect_allele": "NA"}, {}, ["+13000", "", ""]),
        ({"effect": -0.5, "class": "red"}, {"has_classes": True}, ["-0.5", "G", "A", "red"]),
        ({"effect": -0.5}, {"has_classes": True}, ["-0.5", "G", "", ""]),
    ],
)
def test_the_favourable_allele_follows_the_effect_allele(test, options, expected):
    arguments = made_up()
    arguments["gwas"] = arguments["gwas"].assign(**test)
    assert points(**arguments, **options).loc["m150", "effect"] == expected


def test_without_letters_only_our_own_gwas_gives_a_direction():
    arguments = made_up()
    arguments["markers"] = arguments["markers"].assign(ref=None, alt=None)
    arguments["gwas"]["effect_allele"] = None
    assert points(**arguments).loc["m150", "effect"][2] == "the counted allele"
    del arguments["gwas"]["effect_allele"]
    assert points(**arguments).loc["m150", "effect"][2] == ""


def test_thinning_keeps_every_peak_and_top_marker():
    arguments = made_up(200_000, 4000)
    gwas, shap = arguments["gwas"], arguments["shap"]
    gwas.loc[5000:9000, "neg_log10_p"] += 20  # A broad peak must not crowd out the lesser ones.
    gwas.loc[20_000::3000, "neg_log10_p"] = 7
    kept = points(**arguments).index
    assert len(plots.genome_tracks(**arguments).data) < 500_000
    for wanted in (gwas[20_000::3000], gwas.nlargest(300, "neg_log10_p"), shap.nlargest(300, "shap"), gwas[149:152]):
        assert wanted["marker"].isin(kept).all()


def opened(visit, arguments):  # noqa: F811
    tab = visit("<meta charset=utf-8>" + plots.genome_tracks(**arguments)._repr_html_())
    frame = tab.frames[1]
    frame.wait_for_selector(".point")
    return tab, frame


def middle(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def peaks(frame):
    """Where marker 150 is drawn in each track: the last point of the even chromosomes."""
    traces = (frame.locator(f".subplot.{name} .trace").nth(1) for name in ("xy", "xy2", "xy3"))
    return [middle(trace.locator(".point").last) for trace in traces]


def test_hover_names_the_marker_and_zoom_moves_all_tracks(visit):  # noqa: F811
    tab, frame = opened(visit, made_up() | {"lower_is_better": True})
    before = peaks(frame)
    x, y = before[1]
    tab.mouse.move(x, y)
    assert frame.wait_for_selector(".hovertext").text_content() == (
        "m1502:510,000Alleles: A/GEffect: +13000 per copy of GFavourable allele: AXGBoost gain: 9"
    )
    tab.mouse.move(x - 20, y)
    tab.mouse.down()
    tab.mouse.move(x + 100, y, steps=4)
    tab.mouse.up()
    frame.wait_for_selector("text=Chromosome 2, Mb")
    after = [x for x, _ in peaks(frame)]
    assert np.ptp([x for x, _ in before]) < 1
    assert np.ptp(after) < 1
    assert after[0] < x - 200
    assert "Regions are shaded" in frame.inner_text("#note")
    assert "Thinned" not in frame.inner_text("#note")


def test_names_stay_text_without_a_map(visit):  # noqa: F811
    arguments = made_up()
    for name in ("markers", "gwas"):
        arguments[name] = arguments[name].assign(chrom=None, pos=pd.NA).astype({"chrom": "str", "pos": "Int64"})
    arguments["gwas"].loc[:2, "neg_log10_p"] = [20, 30, 40]
    tab, frame = opened(visit, arguments | {"loci": arguments["gwas"][:0], "regions": arguments["regions"][:0]})
    for number, name in enumerate(ODD_NAMES):
        tab.mouse.move(*middle(frame.locator(".subplot.xy .point").nth(number - 3)))
        frame.wait_for_function("name => document.querySelector('.hovertext')?.textContent.startsWith(name)", arg=name)
        assert frame.inner_text("#marker").startswith(f"{name} · No position")
    assert not {"Regions", "Diamonds"} & set(frame.inner_text("#note").split())


def test_a_phone_zooms_by_the_list_and_names_a_marker_by_a_tap(visit):  # noqa: F811
    browser = visit("").context.browser
    with browser.new_context(offline=True, viewport={"width": 390, "height": 660}, has_touch=True) as phone:
        tab = phone.new_page()
        tab.set_content(plots.genome_tracks(**made_up()).page)
        tab.wait_for_selector(".point")
        tab.select_option("#place", label="Region 2:500,000")
        tab.wait_for_selector("text=Chromosome 2, Mb")
        tab.touchscreen.tap(*middle(tab.locator(".subplot.xy2 .trace").nth(1).locator(".point").first))
        tab.wait_for_selector("#marker:has-text('m149 · 2:500,000')")
        assert tab.evaluate("document.documentElement.scrollWidth") == 390
