"""The pages of --html, as headless Chromium shows them."""

import json
import os
import re
import shutil

import numpy as np
import onnx
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from mslite_tool import samples
from tests.tui.models import CLASSES, model_of, oracle_scores, write_stripes

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
ODD_NAMES = ['<img src=x onerror="document.title=1">', "</script><b>{{ 7 * 7 }}&amp;", "'\"></title>\u202eabc\x1b"]


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture
def page(cli, browser, tmp_path):
    def opened(*arguments, code):
        result = cli(*arguments, "--html", tmp_path / "page.html")
        assert result.code == code, result.err
        browser.get((tmp_path / "page.html").as_uri())
        assert browser.get_log("browser") == []  # nothing was refused, and the script ran
        assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
        assert browser.execute_script("return [...document.images].every(each => each.naturalWidth > 0)")
        return browser

    return opened


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    return write_stripes(tmp_path_factory.mktemp("stripes"))


def texts(within, selector):
    return [each.text for each in within.find_elements(By.CSS_SELECTOR, selector)]


def section(browser, title):
    return next(x for x in browser.find_elements(By.TAG_NAME, "section") if texts(x, "h2")[0].startswith(title))


def column(table, header):
    rows = "[...arguments[0].querySelectorAll('tbody tr:not([hidden])')]"
    script = f"return {rows}.map(row => row.cells[arguments[1]].textContent)"
    headers = [each.get_property("textContent") for each in table.find_elements(By.TAG_NAME, "th")]
    return table.parent.execute_script(script, table, headers.index(header))


def test_a_faulty_layer_with_its_maps_and_a_table_that_sorts_and_filters(page):
    faulty = samples.FAULTY
    shown = page("calibration-diff", faulty.model, faulty.calibration, "--input", faulty.input, code=1)
    assert re.match(rf"✗ FAIL\s.*{samples.FAULTY_LAYER}", texts(shown, "h1")[0])
    assert len(section(shown, "Culprit").find_elements(By.TAG_NAME, "img")) == 3
    assert len(section(shown, "Error by depth").find_elements(By.CSS_SELECTOR, "circle.bad")) == 1

    table = section(shown, "Tensors")
    layers, header = column(table, "Layer"), table.find_element(By.XPATH, ".//button[.='Own error']")
    for is_descending in (True, False):
        header.click()
        errors = [float(each) for each in column(table, "Own error") if each]
        assert errors == sorted(errors, reverse=is_descending)
        assert (column(table, "Layer")[0] == samples.FAULTY_LAYER) == is_descending
    table.find_element(By.TAG_NAME, "input").send_keys("CONV fail")
    assert (column(table, "Layer"), texts(table, "output")) == ([samples.FAULTY_LAYER], [f"1 of {len(layers)} rows"])


def test_a_ruined_model_shows_its_range_and_its_flipped_samples(page, stripes):
    ours, right = oracle_scores(stripes, "int8.onnx"), oracle_scores(stripes, "float.onnx")
    flipped = {name for name in ours if ours[name].argmax() != right[name].argmax()}
    shown = page("calibration-diff", stripes / "int8.onnx", stripes / "float.onnx", "-i", stripes / "pictures", code=1)
    assert set(texts(section(shown, "Flipped samples"), "figcaption b")) == flipped
    table = section(shown, "Flipped samples")
    assert column(table, "Ours") == [CLASSES[ours[name].argmax()] for name in column(table, "Sample")]
    assert "The scale covers 0 to 255" in section(shown, "Culprit").text
    assert not shown.find_elements(By.CSS_SELECTOR, ".good")


def luminance(colour):
    channels = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    return np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]


def test_it_reads_well_in_light_and_dark_and_on_a_phone(page):
    sample = samples.FAULTY
    shown = page("calibration-diff", sample.model, sample.calibration, "--input", sample.input, code=1)
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        shown.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        behind = luminance(shown.find_element(By.TAG_NAME, "body").value_of_css_property("background-color"))
        assert (behind < 0.1) == (scheme == "dark")
        for selector in ("h2", ".caption", ".note b", "td.good", "td.bad"):
            low, high = sorted(
                [behind, luminance(shown.find_element(By.CSS_SELECTOR, selector).value_of_css_property("color"))]
            )
            assert (high + 0.05) / (low + 0.05) >= 4.5  # WCAG's least contrast for text
    phone = {"width": 380, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    shown.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert shown.execute_script("return document.documentElement.scrollWidth") <= 380
    shown.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_names_stay_text(page, tmp_path):
    sources = ["x", *(f"{name}.out" for name in ODD_NAMES)]
    for file, alpha in (("<i>.onnx", 0.5), ("source.onnx", 0.25)):
        layers = [(name, "LeakyRelu", [x], {"alpha": alpha}) for name, x in zip(ODD_NAMES, sources, strict=False)]
        onnx.save(model_of(layers, [8, 8], {}), tmp_path / file)
    np.save(tmp_path / "x.npy", np.linspace(-1, 1, 64, dtype=np.float32).reshape(8, 8))
    spelled = [*ODD_NAMES[:2], "'\"></title>\\u202eabc\\x1b"]
    for command, title, code in (
        (["calibration-diff", tmp_path / "<i>.onnx", tmp_path / "source.onnx"], "Tensors", 1),
        (["benchmark", tmp_path / "<i>.onnx", "--loops", "3", "--no-fuse"], "Layers", 0),
    ):
        shown = page(*command, "--input", tmp_path / "x.npy", code=code)
        assert set(spelled) <= set(column(section(shown, title), "Layer"))
        assert "<i>.onnx" in shown.title
        assert (len(texts(shown, "script")), texts(shown, "[onerror], td *, h1 b")) == (1, [])


def test_a_benchmark_has_the_figures_of_its_json_and_the_baselines_verdict(page, tmp_path):
    timed = ["benchmark", samples.ONNX.model, "--loops", "5", "--json"]
    shown = page(*timed, tmp_path / "old.json", "--threads", "1", code=0)
    rows = sorted(json.loads((tmp_path / "old.json").read_text())["layers"], key=lambda row: -row["ms"])
    assert column(section(shown, "Layers"), "Layer") == [row["name"] for row in rows]
    more = ["--threads", "1,2", "--baseline", tmp_path / "old.json", "--max-regression", "1000000%"]
    shown = page(*timed, tmp_path / "new.json", *more, code=0)
    assert texts(shown, ".badge") == ["✓ PASS"]
    assert column(section(shown, "Side by side"), "#") == ["#1", "#2"]


def test_a_repair_lists_its_changes(page, stripes, tmp_path):
    models = stripes / "int8.onnx", stripes / "float.onnx"
    shown = page("repair", *models, "--input", stripes / "pictures", "--json", tmp_path / "repair.json", code=0)
    report = json.loads((tmp_path / "repair.json").read_text())
    assert texts(shown, "h1 span") == ["✓ REPAIRED", report["summary"]]
    assert len(column(section(shown, "Steps"), "Remedy")) == len(report["steps"]) > 0


def test_the_page_needs_a_file_of_its_own(cli, stripes, tmp_path):
    model, source = stripes / "int8.onnx", stripes / "float.onnx"
    kept = model.read_bytes()
    for command in (["calibration-diff", model, source], ["benchmark", model], ["repair", model, source]):
        for flags in (["--html", "-"], ["--html", model], ["--html", tmp_path / "a", "--json", tmp_path / "a"]):
            assert cli(*command, "--input", stripes / "pictures", *flags).code == 2
    assert (model.read_bytes(), list(tmp_path.iterdir())) == (kept, [])
