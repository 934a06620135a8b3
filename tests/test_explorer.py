import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from gptools import InputError, explorer, formulas
from gptools.explorer.description import SLIDERS
from gptools.explorer.tracing import trace

START = {name: slider.value for name, slider in SLIDERS.items()}
ONE_POPULATION = [formula for formula in formulas.FORMULAS.values() if formula is not formulas.wientjes]


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    """Open HTML as a file in an offline Chromium. A script error or a request for anything else is a failure."""
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    faults = []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        context = browser.new_context(offline=True, viewport={"width": 1100, "height": 1000})

        def open_page(text, address=""):
            path = tmp_path_factory.mktemp("page") / "page.html"
            path.write_text(text, encoding="utf-8")
            tab = context.new_page()
            tab.on("pageerror", faults.append)
            tab.on("request", lambda sent: sent.url.startswith((path.as_uri(), "blob:")) or faults.append(sent.url))
            tab.goto(path.as_uri() + address)
            return tab

        yield open_page
        browser.close()
    assert not faults


@pytest.fixture(scope="module")
def loaded(visit):
    return ready(visit(explorer.page()))


def ready(tab):
    """The explorer's own frame, or its page, once it has drawn."""
    frame = tab.query_selector("iframe")
    inner = frame.content_frame() if frame else tab
    inner.wait_for_selector("#plot .main-svg", state="attached")
    return inner


def framed(shown, head=""):
    sections = '<a href="#end">End</a><p style="height: 2000px"></p>'
    return f'<!DOCTYPE html><meta charset=utf-8>{head}{sections}{shown._repr_html_()}<h2 id="end">End</h2>'


@pytest.fixture
def page(loaded):
    loaded.set_viewport_size({"width": 1100, "height": 1000})
    loaded.click("#tab-daetwyler")
    loaded.click("#restore")
    return loaded


def plotted(page):
    return json.loads(page.evaluate("JSON.stringify(document.getElementById('plot').data)"))


def choose(page, **choices):
    for name, value in choices.items():
        page.check(f"input[name={name}][value={value}]")


def enter(page, **values):
    for name, value in values.items():
        page.fill(f"#{name}", str(value))


def expected(formula, *, scale=None, **changes):
    return formula(scale=scale, **{name: (START | changes)[name] for name in formula.parameters})


def test_reference_values_are_plotted(page, shared):
    cases = json.loads((shared / "reference/formulas.json").read_text())
    for name in formulas.FORMULAS:
        page.click(f"#tab-{name}")
        if name == "wientjes":
            choose(page, form="contour")  # The same numbers, without waiting for a software-drawn surface
        for case in (case for case in cases if case["formula"] == name):
            enter(page, **case["arguments"])
            line, now = plotted(page)
            column = line["x"].index(now["x"][0])
            r = line["z"][line["y"].index(now["y"][0])][column] if name == "wientjes" else line["y"][column]
            assert r == pytest.approx(case["r"], abs=1e-6 if name == "wientjes" else 1e-9)
            assert f"r = {case['r']:.3f}" in page.inner_text("#answer")


@pytest.mark.parametrize("formula", ONE_POPULATION, ids=lambda formula: formula.name)
def test_every_slider_and_axis_follows_python_out_to_the_limits(page, formula):
    page.click(f"#tab-{formula.name}")
    assert page.locator("#notes .equation:visible").count() == 1
    assert [link.get_attribute("href") for link in page.locator("#sources a").all()] == list(formula.sources.values())
    if "n" in formula.parameters:
        choose(page, spacing="linear")
    moved = {}
    for name in formula.parameters:
        page.fill(f"#{name}-slider", "0.7")
        moved[name] = float(page.input_value(f"#{name}"))
        assert moved[name] != START[name]
        choose(page, x=name)
        line = plotted(page)[0]
        assert (line["x"][0], line["x"][-1]) == (SLIDERS[name].min, SLIDERS[name].max)
        assert line["y"] == pytest.approx(expected(formula, **moved | {name: line["x"]}), abs=1e-9)


def test_hover_zoom_and_downloads(page):
    choose(page, x="h2")
    area = page.locator(".nsewdrag").bounding_box()
    x, y = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2
    page.mouse.move(x, y)
    assert "r = 0.5774" in page.text_content(".hovertext")
    page.mouse.down()
    page.mouse.move(x + 150, y + 80, steps=3)
    page.mouse.up()
    enter(page, n=2000)
    assert page.evaluate("document.getElementById('plot').layout.xaxis.range[0]") == pytest.approx(0.5, abs=0.01)

    with page.expect_download() as values:
        page.click("#download")
    table = pd.read_csv(values.value.path())
    assert table["r"].to_numpy() == pytest.approx(formulas.daetwyler(table["n"], table["h2"], table["me"]))
    assumed = table.drop(columns=["h2", "r"]).drop_duplicates().to_dict("records")
    assert assumed == [{"n": 2000, "me": 1000, "formula": "Daetwyler", "quantity": formulas.SCALES["genetic"]}]

    page.evaluate("""() => {
        const save = Plotly.downloadImage;
        Plotly.downloadImage = (figure, options) => (window.saved = figure.layout.title, save(figure, options));
    }""")
    with page.expect_download() as picture:
        page.click("#picture")
    assert picture.value.path().read_bytes().startswith(b"\x89PNG")
    assert page.evaluate("saved.subtitle.text") == "With N = 2000, h² = 0.5, M<sub>e</sub> = 1000"


def test_the_surface_turns_and_takes_each_pair_of_axes(page):
    page.click("#tab-wientjes")
    choose(page, form="surface")
    for a, b in [("b_ac", "b_bc"), ("h2_a", "h2_b"), ("me_ac", "me_bc"), ("n_a", "n_b")]:
        choose(page, pair=a)
        surface = plotted(page)[0]
        x, y = np.meshgrid(surface["x"], surface["y"])
        assert surface["type"] == "surface"
        assert np.array(surface["z"]) == pytest.approx(expected(formulas.wientjes, **{a: x, b: y}))
    eye = "document.getElementById('plot')._fullLayout.scene._scene.getCamera().eye.x"
    before = page.evaluate(eye)
    page.wait_for_timeout(600)  # After a redraw, plotly holds the camera for half a second.
    area = page.locator("#plot").bounding_box()
    page.mouse.move(area["x"] + 300, area["y"] + 250)
    page.mouse.down()
    page.mouse.move(area["x"] + 420, area["y"] + 250, steps=4)
    page.wait_for_function(f"Math.abs({eye} - ({before})) > 0.1")  # The camera eases after the mouse.
    page.mouse.up()
    enter(page, rg_ac=0.6)  # The turn must outlast a change of value.
    assert abs(page.evaluate(eye) - before) > 0.1


def test_impossible_values_are_explained(page):
    enter(page, h2=7)
    assert "from 0 to 1." in page.inner_text("#warning")
    assert "0.577" in page.inner_text("#answer")
    page.click("#tab-wientjes")
    choose(page, form="contour", pair="rg_ac")
    enter(page, rg_ab=0, rg_ac=1, rg_bc=1, b_ac=1, b_bc=1)
    assert "No three populations" in page.inner_text("#warning")
    enter(page, n_a=30_000)
    assert "exceed 1" in page.inner_text("#warning")
    assert plotted(page)[0]["z"][-1][-1] is None


@pytest.mark.parametrize("scale", formulas.SCALES)
def test_all_formulas_share_a_scale(page, scale):
    page.click("#tab-all")
    choose(page, scale=scale)
    enter(page, h2=0.3)
    *lines, two = plotted(page)
    for formula, line in zip(ONE_POPULATION, lines, strict=True):
        assert line["name"] == formula.label
        assert np.array(line["y"]) == pytest.approx(expected(formula, scale=scale, n=line["x"], h2=0.3))
    assert two["y"] == pytest.approx(lines[0]["y"])


def test_wientjes_s_sliders_change_no_other_tab(page):
    def others():
        for tab in ("all", "needs"):
            page.click(f"#tab-{tab}")
            yield page.inner_text("main"), plotted(page)

    before = list(others())
    page.click("#tab-wientjes")
    choose(page, form="contour")
    enter(page, rg_ab=0, rg_ac=1, rg_bc=1, b_ac=1, b_bc=1, n_b=30_000)
    assert list(others()) == before


def test_inverse_questions(page):
    page.click("#tab-needs")
    choose(page, scale="genetic")
    enter(page, target=0.5)
    line = plotted(page)[2]
    needed = formulas.lines_needed(formulas.goddard_2011, line["x"], h2=0.5, me=1000, n_markers=50_000)
    assert [np.inf if count is None else count for count in line["y"]] == needed.tolist()
    cells = page.locator("tr:has-text('Goddard 2011') td").all_inner_texts()
    assert cells[2:] == [f"{needed[50]:,.0f}", f"{formulas.markers_needed(0.5, n=1000, h2=0.5, me=1000):,.0f}"]
    choose(page, scale="phenotype")
    with page.expect_download() as values:
        page.click("#download")
    row = pd.read_csv(values.value.path()).iloc[50]
    assert row["quantity"] == "training lines needed for a target correlation with the phenotype"
    assert "n" not in row
    lines = formulas.lines_needed(formulas.daetwyler, row["target"], h2=row["h2"], me=row["me"], scale="phenotype")
    assert row["daetwyler"] == lines
    assert page.inner_text("#answer").startswith(f"{lines:,.0f} lines for r = 0.500 with the phenotype")
    enter(page, target=0.8)
    assert "Out of reach" in page.inner_text("#answer")
    assert "limit 0.707" in page.inner_text("tr:has-text('Daetwyler')")


def test_a_notebook_output_works_in_a_static_report(visit):
    output = explorer.show({"n": 45_000, "h2": np.float32(0.25), "me": 61.237})._repr_html_()
    report = visit(f"<!DOCTYPE html><meta charset=utf-8><details><summary>Open</summary>{output}</details>")
    report.click("summary")
    frame = ready(report)
    assert plotted(frame)[1]["y"] == pytest.approx([formulas.daetwyler(45_000, 0.25, 61.237)])
    frame.press("#n-slider", "Home")
    assert "r = 0.000" in frame.inner_text("#answer")
    frame.click("#tab-needs")
    frame.wait_for_function("Math.abs(innerHeight - document.body.offsetHeight) < 5")
    assert (
        frame.locator("#plot .main-svg").first.bounding_box()["width"] == frame.locator("#plot").bounding_box()["width"]
    )


def test_arrow_keys_take_small_steps(page):
    for name, keys, value in [("h2", "Up", "0.51"), ("n", "Up", "1100"), ("me", "Down Down", "890")]:
        for key in keys.split():
            page.press(f"#{name}", f"Arrow{key}")
        assert page.input_value(f"#{name}") == value
    assert f"r = {formulas.daetwyler(1100, 0.51, 890):.3f}" in page.inner_text("#answer")
    enter(page, h2=0.537)  # Between two steps
    assert not page.inner_text("#warning")


def test_a_phone_shows_the_message_and_the_whole_surface(page):
    page.set_viewport_size({"width": 390, "height": 700})
    page.click("#tab-wientjes")
    choose(page, form="surface", pair="rg_ac")
    page.wait_for_function("document.getElementById('plot').layout.width < 390")
    page.wait_for_timeout(600)
    picture = np.array(Image.open(io.BytesIO(page.locator("#plot").screenshot())).convert("L"))[40:]
    assert picture.min() < 100
    assert picture[:, [0, 1, -2, -1]].min() > 250
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    choose(page, form="contour")
    page.locator("#h2_b").evaluate("box => box.scrollIntoView({block: 'end'})")
    enter(page, h2_b=7)
    message = page.locator("#warning").bounding_box()
    assert 0 < message["y"] < 701 - message["height"]


@pytest.mark.parametrize("in_report", [False, True])
def test_a_reload_restores_the_view(visit, in_report):
    shown = explorer.show({"me": 80}, tab="needs", scale="phenotype", note="From <b>here</b>")
    tab = visit(framed(shown) if in_report else shown.page)
    inner = ready(tab)
    assert "with the phenotype" in inner.inner_text("#answer")
    assert inner.inner_text("#origin") == "From <b>here</b>"
    assert "?" not in tab.url
    inner.click("#tab-all")
    choose(inner, x="h2", scale="genetic")
    enter(inner, n=45_000)
    inner.fill("#h2-slider", "0.3")
    inner.locator("#plot").scroll_into_view_if_needed()
    area = inner.locator(".nsewdrag").bounding_box()
    tab.mouse.move(area["x"] + area["width"] / 2, area["y"] + 100)
    tab.mouse.down()
    tab.mouse.move(area["x"] + area["width"] / 2 + 150, area["y"] + 200, steps=3)
    tab.mouse.up()
    tab.wait_for_function("location.search.includes('xrange')")
    before = inner.inner_text("#answer"), plotted(inner)
    if in_report:
        tab.click("a[href='#end']")
    tab.reload()
    inner = ready(tab)
    assert (inner.inner_text("#answer"), plotted(inner)) == before
    assert inner.evaluate("document.getElementById('plot').layout.xaxis.range[0]") == pytest.approx(0.5, abs=0.01)
    inner.click("#restore")
    assert "h2=0.3" not in tab.url
    assert tab.url.endswith("#end") == in_report


def test_a_link_arrives_at_the_explorer_and_keeps_the_reports_own_query(visit):
    tab = visit(framed(explorer.show()), "?tab=own&explorer.tab=rabier&explorer.n=70")
    inner = ready(tab)
    assert f"r = {formulas.rabier(70, 0.5, 1000):.3f}" in inner.inner_text("#answer")
    assert tab.evaluate("scrollY") > 1000
    inner.click("#tab-karaman")
    assert "?tab=own&explorer.tab=karaman" in tab.url

    tab.evaluate("frames[0].dispatchEvent(new Event('beforeprint'))")
    assert inner.inner_text("#assumptions") == "With N = 70, h² = 0.5, Me = 1000."
    assert inner.locator("#plot .main-svg").first.bounding_box()["width"] == 640
    assert not inner.is_visible("form")


def test_jupyters_address_is_left_alone(visit):
    tab = visit(framed(explorer.show(), '<script id="jupyter-config-data" type="application/json">{}</script>'))
    inner = ready(tab)
    enter(inner, n=3000)
    assert "r = 0.775" in inner.inner_text("#answer")
    assert "?" not in tab.url


def test_an_address_gives_only_known_names_and_possible_numbers(visit):
    tab = ready(visit(explorer.page(), "?tab=<b>x</b>&x=constructor&h2=7&n=&ne=1e999&eye=1_2&xrange=a_b&me=500"))
    assert f"r = {formulas.daetwyler(1000, 0.5, 500):.3f}" in tab.inner_text("#answer")
    assert "no usable value for tab, x, " in tab.inner_text("#warning")
    assert tab.inner_text("#warning").count(",") == 7


@pytest.mark.parametrize("opening", [{"tab": "lines"}, {"scale": "observed"}])
def test_an_unknown_opening_is_refused(opening):
    with pytest.raises(InputError, match="The explorer has no"):
        explorer.page(**opening)


@pytest.mark.parametrize(
    ("defaults", "message"),
    [({"N": 5}, 'no slider for "N"'), ({"h2": 2}, "0 to 1"), ({"n": np.inf}, "finite"), ({"n": [1, 2]}, "one finite")],
)
def test_wrong_defaults_are_refused(defaults, message):
    with pytest.raises(InputError, match=message):
        explorer.page(defaults)


@pytest.mark.parametrize("function", [lambda values: np.sin(values["n"]), lambda values: 1 if values["n"] else 0])
def test_what_the_page_could_not_repeat_is_not_traced(function):
    with pytest.raises(NotImplementedError):
        trace(function, ["n"])
