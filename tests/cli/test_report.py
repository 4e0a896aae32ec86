"""The HTML page of `explain`."""

import numpy as np
import pytest

import bitgrove as bg
from bitgrove.program.report.changes import changes
from tests.cli.browser import CHROMIUM, Browser
from tests.cli.support import regressor

SHOWN = "document.querySelector('main').innerText"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


def visit(browser, tmp_path, page):
    (path := tmp_path / "page.html").write_text(page, encoding="utf-8")
    browser.open(path)
    return path


def follow(browser, name):
    links = "[...document.querySelectorAll('nav a')]"
    browser.evaluate(f"{links}.find(a => a.firstChild.data == '{name}').click()")
    return browser.evaluate(SHOWN)


def test_a_models_page_shows_one_stage_at_a_time_and_loads_nothing(browser, tmp_path):
    model = bg.compile(regressor(), options=bg.Options(strategy="walk"))
    path = visit(browser, tmp_path, model.explain("html"))
    overview = browser.evaluate(SHOWN)
    assert model.explain("plan") in overview
    assert "loops vectorised: " in overview
    assert "\xa0ms" in overview

    assembly = follow(browser, "Assembly")
    assert model.explain("asm").strip() in assembly
    assert "estimated cycles" not in assembly

    whole = follow(browser, "vectorise")
    assert "after vectorise" in whole
    assert "\n+ " in whole
    browser.evaluate("document.querySelector('#brief').click()")
    assert len(browser.evaluate(SHOWN)) < len(whole)
    assert follow(browser, "Plan and passes") == overview

    requests = browser.seen("Network.requestWillBeSent")
    assert [each["request"]["url"] for each in requests] == [path.as_uri()]
    assert browser.seen("Log.entryAdded") == []


def test_a_kernels_page_keeps_the_users_text_as_text(browser, tmp_path):
    name = "<img src=x><script>1</script>"

    @bg.kernel
    def share(sales):
        return sales[name] * 1 / sales[name].sum()

    visit(browser, tmp_path, share.explain("html", {name: np.ones(3)}))
    assert "phase 1" in browser.evaluate(SHOWN)
    assert name in follow(browser, "start")
    assert browser.evaluate("document.querySelectorAll('img, script').length") == 0


@pytest.mark.parametrize(("target", "listing"), [("vliw", "vload"), ("cuda", ".entry")])
def test_every_target_has_a_page(target, listing):
    double, x = bg.kernel(lambda x: x + x, target=target), np.ones(8, np.uint32)
    if target == "vliw":
        double(x)  # which fixes its sizes
    assert listing in double.explain("html", x)


def test_renumbered_values_are_no_change():
    runs = changes("%0 = a\n%1 = b\n%2 = c(%1)", "%0 = b\n%1 = c(%0)")
    assert runs == [("removed", ["%0 = a"]), ("same", ["%0 = b", "%1 = c(%0)"])]
