"""The report and the index, mostly on made-up results and in a browser."""

import csv
import shutil
from types import SimpleNamespace

import made_up
import numpy as np
import openpyxl
import pandas as pd
import pytest
from studies import command, demo_phenotypes, until, write_study

from gptools import InputError, Predictor, models
from gptools.study.config.stages import STAGES
from gptools.study.inputs.study import Study
from gptools.study.output import failures
from gptools.study.output.findings import DO_NOT_SELECT, SELECT, Verdict
from gptools.study.output.pages import notebook_blocks, render
from gptools.study.output.report import Summary, publish_index
from gptools.study.output.scoring import across_traits, candidates, candidates_across
from gptools.training import Training

NAMES = ["<b>x</b>", "=SUM(1)", "007", "1.10", "中国春", "</script><img src=x onerror=fail()>&amp;", "Long_" * 20]
PRINTED_WIDTH = 688  # A4 without its margins, in pixels
SVG = '<?xml version="1.0"?><svg xmlns="http://www.w3.org/2000/svg" width="900" viewBox="0 0 900 90"></svg>'


def prose(text, *tags):
    return {"cell_type": "markdown", "source": text, "metadata": {"tags": tags}}


def code(*outputs, tags=()):
    return {
        "cell_type": "code",
        "source": "",
        "metadata": {"tags": tags},
        "outputs": [{"data": one} for one in outputs],
    }


def report(count=60):
    wide = pd.DataFrame(np.full((3, 18), 12768.25), NAMES[-3:], [f"a_long_column_name_{n}" for n in range(18)])
    lead, body = notebook_blocks(
        [code({"image/svg+xml": SVG}, tags=["first-screen"]), code({"text/html": wide.to_html()})]
    )
    return render(
        "report.html",
        study="study",
        summary=Summary(NAMES[-1], Verdict(SELECT, "It works."), {"Predictive ability": "r = 0.6 · GBLUP"}, ["Doubt."]),
        lead=lead,
        lines=candidates(made_up.lines(count, NAMES), "Yield"),
        sections=[(STAGES["predict"], body)],
        skipped={},
        of_hybrids=False,
        files=["predictions.tsv"],
        parameters={"recipe": "standard", "seed": 1},
        versions={},
        hashes={"lines.vcf": "f" * 64},
    )


def index():
    traits = [f"A trait with a long name {number}" for number in range(12)]
    joined = across_traits(dict.fromkeys(traits, SimpleNamespace(table=lambda _: made_up.lines(60, NAMES))), {}, {})
    rows = [Summary(NAMES[-1], Verdict(DO_NOT_SELECT, "Noise.")), Summary("Typo", failure="A cause.")]
    lines = candidates_across(joined, traits, "study")
    settings = {"index": [], "awaited": [], "index_faults": [], "merit": None, "of_hybrids": False}
    return render("index.html", study="study", rows=rows, files=["predictions.tsv"], lines=lines, **settings)


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    """Open a page in an offline browser. A script error is a failure."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    faults = []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)

        def open_page(text, width=1280, scripts=True):
            for earlier in browser.contexts:
                earlier.close()
            path = tmp_path_factory.mktemp("page") / "page.html"
            path.write_text(text, encoding="utf-8")
            tab = browser.new_page(offline=True, java_script_enabled=scripts, viewport={"width": width, "height": 800})
            tab.on("pageerror", lambda error: faults.append(str(error)[:300]))
            tab.goto(path.as_uri())
            if scripts:
                tab.wait_for_selector("#lines td")
            return tab

        yield open_page
        browser.close()
    assert not faults


def column(page, number=1):
    return page.locator(f"#lines tbody td:nth-child({number})").all_text_contents()


def test_names_stay_text_and_can_be_searched(visit):
    page = visit(report())
    assert column(page)[: len(NAMES)] == NAMES
    assert column(page, 4)[0] == f"{made_up.lines()['prediction'][0]:,.0f}"
    for name in ("<b>", "中国", "&amp;"):
        page.fill(".dt-search input", name)
        page.wait_for_function("document.querySelectorAll('#lines tbody tr').length == 1")
        assert column(page) == [one for one in NAMES if name in one]


def test_sorting_and_filters(visit):
    page, lines = visit(report()), made_up.lines(60, NAMES).sort_values("reliability")
    page.click("#lines th:has-text('Reliability')")
    page.wait_for_selector("#lines th[aria-sort]")
    assert column(page) == lines["sample"].head(15).tolist()
    page.select_option("[name=Status]", "new")
    page.select_option("[name=Family]", "F1")
    page.fill("[name=Reliability]", "0.5")
    assert column(page) == lines.query("not phenotyped and group == 'F1' and reliability >= 0.5")["sample"].tolist()


def downloaded(page, kind, path):
    with page.expect_download() as download:
        page.click(f"text=Download {kind}")
    download.value.save_as(path)
    return path


def test_downloads_hold_the_filtered_lines_with_names_as_text(visit, tmp_path):
    page = visit(report())
    page.select_option("[name=Status]", "new")
    with downloaded(page, "CSV", tmp_path / "lines.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["Line"] for row in rows[: len(NAMES)]] == [name.replace("=SUM", "'=SUM") for name in NAMES]
    np.testing.assert_allclose(
        [float(row["Breeding value"]) for row in rows], made_up.lines()["breeding_value"][:30], atol=0.5
    )
    sheet = openpyxl.load_workbook(downloaded(page, "Excel", tmp_path / "lines.xlsx")).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1 : len(NAMES) + 1]] == [(name, "s") for name in NAMES]
    assert (sheet.max_row, sheet["B2"].value) == (31, 1)


def test_twenty_thousand_lines_stay_light_and_can_be_sorted_and_searched(visit):
    text = report(20_000)
    assert len(text.encode()) < 3_000_000
    page = visit(text)
    page.click("#lines th:has-text('Prediction')")
    page.wait_for_selector("#lines tbody tr:first-child:has-text('L19999')")
    page.fill(".dt-search input", "L12345")
    assert "L12345" in page.wait_for_selector("#lines tbody tr:only-child").inner_text()


@pytest.mark.parametrize("make", [report, index])
def test_nothing_is_wider_than_a_phone_or_a_printed_page(visit, make):
    page = visit(make(), width=390)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.set_viewport_size({"width": PRINTED_WIDTH, "height": 1000})
    page.emulate_media(media="print")
    edges = page.evaluate("[...document.querySelectorAll('table, svg')].map(one => one.getBoundingClientRect().right)")
    assert 0 < max(edges) <= PRINTED_WIDTH
    assert set(page.locator("#first-rows th:visible").all_text_contents()) == set(
        page.locator("#lines th").all_text_contents()
    )


def test_without_scripts_the_first_rows_are_there(visit):
    page = visit(report(), scripts=False)
    assert page.locator("#first-rows td:first-child:visible").all_text_contents()[: len(NAMES)] == NAMES


def test_the_decision_and_the_sections_are_in_view(visit):
    page = visit(report())
    assert all(page.locator(part).bounding_box()["y"] < 500 for part in (".verdict", ".doubts", ".lead .figure svg"))
    page.click("nav >> text=Files and record")
    assert 0 <= page.locator("nav >> text=All traits").bounding_box()["y"] < 100


@pytest.mark.filterwarnings("ignore")  # Those of Mozilla's driver
def test_the_table_works_in_firefox(tmp_path):
    """Playwright drives only its own build of Firefox, so this goes through Marionette."""
    if not (firefox := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on PATH")
    marionette = pytest.importorskip("marionette_driver.marionette")
    (tmp_path / "page.html").write_text(report(20_000), encoding="utf-8")
    settings = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    browser = marionette.Marionette(bin=firefox, headless=True, port=0, gecko_log=str(tmp_path / "log"), prefs=settings)

    def names():
        return browser.execute_script(
            "return [...document.querySelectorAll('#lines td:first-child')].map(cell => cell.textContent)"
        )

    try:
        browser.start_session()
        browser.navigate((tmp_path / "page.html").as_uri())
        assert until(names, 60)[: len(NAMES)] == NAMES
        browser.find_element("xpath", "//table[@id='lines']//th[contains(., 'Prediction')]").click()
        until(lambda: names()[0] == "L19999", 60)
        browser.find_element("css selector", "[name=Status] [value=new]").click()
        new = made_up.lines(20_000).query("not phenotyped").set_index("sample")
        assert names()[0] == new["prediction"].round().idxmin()
        browser.find_element("css selector", ".dt-search input").send_keys("=SUM")
        until(lambda: names() == ["=SUM(1)"], 60)
        browser.find_element("css selector", ".buttons-csv").click()
        until(lambda: any(b'"\'=SUM(1)"' in path.read_bytes() for path in tmp_path.glob("*.csv")), 60)
    finally:
        browser.quit(in_app=False)
        browser.cleanup()


def test_a_caption_goes_with_what_it_describes():
    picture = {"image/svg+xml": SVG, "image/png": "AAAA"}
    lead, body = notebook_blocks(
        [
            *(prose("Method"), code()),
            *(prose("Absent", "caption"), code({"text/plain": "None was fitted."})),
            *(prose("Present", "caption"), code(), code({"image/png": "AAAA"})),
            *(prose("Best", "caption"), code(picture, tags=["first-screen"]), code(picture, tags=["not-in-report"])),
        ]
    )
    assert [kind for kind, _ in lead] == ["figure", "prose"]
    assert [text.striptags() for kind, text in body if kind == "prose"] == ["Method", "Present"]
    assert [kind for kind, _ in body if kind not in ("prose", "code")] == ["text", "image/png"]


def test_a_failure_stays_until_it_no_longer_holds(tmp_path):
    phenotypes = demo_phenotypes().assign(Typo=lambda table: table["Yield"].astype(object))
    mistyped = phenotypes.copy()
    mistyped.loc["L0005", "Typo"] = "12..5"

    def failed_after(table, **settings):
        publish_index(Study.open(write_study(tmp_path, table, **settings)), ["Yield"], {})
        return (tmp_path / "out/index.html").read_text(encoding="utf-8").count(">Failed<")

    assert command("run", write_study(tmp_path, mistyped), "--trait", "Typo").exit_code == 1
    assert [failed_after(mistyped), failed_after(mistyped, seed=2), failed_after(phenotypes)] == [1, 1, 0]

    study = Study.open(tmp_path / "study.yaml")
    failures.keep(study, "Yield", {"panel": "It broke."}, ["panel"])
    assert failures.keep(study, "Yield", {}, ["preprocess"]) == "It broke."
    assert failed_after(phenotypes, gwas={"n_pcs": 3}) == 1
    assert failures.keep(study, "Yield", {}, ["panel"]) == ""


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"Rust": "Resistent"}, 'Did you mean "resistant"'),
        ({"Yield": "high"}, "quantitative"),
        ({"Rost": "a"}, '"Rust"'),
    ],
)
def test_a_wrong_wanted_class_is_explained(tmp_path, wanted, message):
    with pytest.raises(InputError, match=message):
        Study.open(write_study(tmp_path, wanted_class=wanted)).records.check_trait(*wanted)


def test_a_saved_model_ranks_by_the_wanted_class(lines, tmp_path):
    model = models.GBLUPClassifier().fit(lines.g, (lines.y > lines.y.median()).map({True: "tall", False: "short"}))
    assert "rank" not in Predictor(model).predict(lines.g).table
    Predictor(model, {"wanted_class": "tall"}).save(tmp_path / "model")
    table = Predictor.load(tmp_path / "model").predict(lines.g).table
    assert table.sort_values("rank")["probability_tall"].is_monotonic_decreasing


def test_marker_effects_and_pev_agree_with_the_model(lines):
    model = models.GBLUP().fit_training(Training.of(lines.g, lines.y))
    predictor = Predictor(model, {"lower_is_better": True}, model, reference_kinship=np.ones(len(lines.g)))
    table, effects = predictor.predict(lines.g).table, predictor.marker_effects()
    np.testing.assert_allclose(table["pev"], model.prediction_error_variance(lines.g), rtol=1e-5)
    dosages = model.view(lines.g).dosages(centre=model.means_)
    np.testing.assert_allclose(effects["effect"] @ dosages, table["breeding_value"], atol=1e-4)
    assert ((effects["favourable_allele"] == effects["alt"]) == (effects["effect"] < 0)).all()
