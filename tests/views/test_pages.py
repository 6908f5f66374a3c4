"""The pages, in a real browser."""

import io
import os
import shutil

import numpy as np
import pytest
from matplotlib.image import imread
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

import davnet
from davnet import Scene
from tests.tiny import tiny_recipe
from tests.training.runs import scenes, train

NAMES = "</script><script>document.title = 'ran'</script>", "<b>[red] $\\frac$ &amp; Tür"
FLAGS = "headless enable-unsafe-swiftshader disable-background-networking disable-component-update disable-sync"


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("install Chromium and chromedriver")
    options = webdriver.ChromeOptions()
    for flag in [*FLAGS.split(), "window-size=1200,1000", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = [Scene(each.scan + 5e6, each.boxes + np.pad([5e6] * 3, (0, 4)), NAMES, f"<i>{each.id}") for each in scenes()]
    out = tmp_path_factory.mktemp("run")
    unfindable = Scene(data[0].scan, data[0].boxes + np.eye(7)[0], NAMES, "<i>moved")
    return (
        out,
        data[0],
        train(out, tiny_recipe(davnet.data.derive_task(data)), data, val=[*data, unfindable], steps=150),
    )


def text_of(browser, selector):
    found = WebDriverWait(browser, 30).until(lambda _: browser.find_elements(By.CSS_SELECTOR, selector))
    return [each.get_attribute("textContent") for each in found]


def assert_sound(browser):
    assert browser.title != "ran"
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def pixels_near(picture, colour):
    return (np.abs(picture[..., :3] - np.array(colour) / 255).max(axis=-1) < 0.12).sum()


def test_a_view_draws_its_layers_offline_and_names_stay_text(browser, run, tmp_path):
    _, scene, detector = run
    davnet.show(scene, detector, min_score=0.1).save(tmp_path / "view.html")
    browser.get((tmp_path / "view.html").as_uri())
    legend = text_of(browser, ".space .legendtext")
    assert {"points", "labels", "detections", "votes", "1. FarthestPoint, 128 points"} <= set(legend)
    expected = detector.predict(scene.scan).above(0.1)
    assert text_of(browser, "tbody td:nth-child(2)") == expected.names
    assert (
        set(expected.names) == set(NAMES) == {each.rpartition(" ")[0] for each in text_of(browser, ".annotation-text")}
    )
    assert (
        text_of(browser, "tbody td:nth-child(4)")[0] == f"{expected.boxes[0, 0]:.3f} ± {expected.uncertainty[0, 0]:.3f}"
    )
    picture = imread(io.BytesIO(browser.find_element(By.CSS_SELECTOR, ".space").screenshot_as_png))
    assert pixels_near(picture, (0x1A, 0x98, 0x50)) > 1000, "the labels are drawn"

    bars = "return document.querySelector('.curves').data[0].y"
    first = browser.execute_script(bars)
    browser.find_elements(By.CSS_SELECTOR, "tbody tr")[1].click()
    assert first != browser.execute_script(bars)
    assert sum(first) == pytest.approx(1, abs=0.01)
    assert_sound(browser)


def test_a_view_works_inside_a_notebooks_page(browser, run, tmp_path):
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{davnet.show(run[1])._repr_html_()}", "utf-8")
    browser.get((tmp_path / "notebook.html").as_uri())
    browser.switch_to.frame(0)
    assert text_of(browser, ".annotation-text") == list(NAMES)
    assert_sound(browser)


def test_a_runs_report_has_its_curves_and_its_worst_scene(browser, run):
    browser.get((run[0] / "report.html").as_uri())
    legend = text_of(browser, ".chart .legendtext")
    assert {"loss", "vote", "mAP@0.25"} <= set(legend)
    assert {each.partition(": AP")[0] for each in legend if ": AP" in each} == set(NAMES)
    assert text_of(browser, "h3")[0].startswith("<i>moved: 2 missed")
    assert_sound(browser)


def test_a_picture_shows_labels_detections_and_votes(run, tmp_path):
    davnet.show(run[1], run[2], min_score=0.1).save(tmp_path / "view.PNG")
    picture = imread(tmp_path / "view.PNG", format="png")
    assert (
        min(pixels_near(picture, colour) for colour in ((0x1A, 0x98, 0x50), (0xD7, 0x30, 0x27), (0xE0, 0x82, 0x14)))
        > 100
    )


@pytest.mark.parametrize("count", [0, 1])
def test_a_scan_of_almost_nothing_can_be_shown(run, tmp_path, count):
    view = davnet.show(np.ones((count, 3)), run[2])
    view.save(tmp_path / "view.png")
    assert f"{count} points" in view.html()
