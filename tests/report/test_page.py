"""report.html, in Chromium."""

import json
import os
import re
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import trustream
from tests.support import about, link, write_events
from trustream.demo import Community

pytestmark = pytest.mark.xdist_group("report")

CHARTS = ["timeline", "distrust", "calibration", "evidence", "map", "labels", "associations"]
LABELS = ["<b>R&amp;D</b>", "</script><!--", "%{x} $$x$$ $title", "<a href='#a'>李雷</a>", "007"]
USER = "<img src=x onerror=alert(1)>"
LOG = "<i>log&lt;.jsonl"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser):
    """Opens a report, and fails the test if it complains or asks for anything else."""
    page, trouble = browser.new_page(offline=True, timezone_id="Asia/Tokyo"), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: trouble.append(error.message))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
    page.on("request", lambda asked: asked.url.startswith("http") and trouble.append(asked.url))

    def opened(path):
        page.goto(path.as_uri())
        page.wait_for_selector("body.drawn")
        assert not re.search(r"\b(NaN|nan|None|null|undefined)\b", page.inner_text("body"))
        return page

    yield opened
    page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A replay in which every name looks like markup."""
    folder = tmp_path_factory.mktemp("private")
    links = Community(120).links(3000).with_columns(pl.col("src", "dst").str.replace("^", USER))
    users = [
        about("user", f"{USER}u{n}", labels=[LABELS[n % 5], *LABELS[:1][: n % 5 == 1]])
        for n in range(100)
    ]
    bad = [{"type": "<h1>like"}, link("trust", "a", "a"), link("trust", "b", "b")]
    log = write_events(folder / LOG, [*bad, *users, *links.to_dicts()])
    return trustream.replay(log, folder / "out"), folder / "out" / "report.html"


def drawn(page):
    return page.eval_on_selector_all("figure:has(.main-svg)", "all => all.map(each => each.id)")


def figures(path):
    return json.loads(re.search(r'application/json">(.*)</script>', path.read_text())[1])


def test_every_chart_is_drawn_and_users_text_stays_text(show, awkward):
    result, path = awkward
    page = show(path)
    assert drawn(page) == [*CHARTS, "rejected"]
    assert page.locator("figcaption").count() == len(CHARTS) + 1
    assert f"{result.summary['auc']:.3f}" in page.inner_text("header")
    assert page.locator("h1").all_inner_texts() == [LOG]
    assert f"{LOG}:1: '<h1>like'" in page.inner_text("#rejected")
    assert str(path.parents[1]) not in path.read_text()
    assert page.locator("#rejected .ytick").all_text_contents() == ["self_link", "unknown_type"]
    for names in ("#map .legendtext", "#labels .ytick", "#associations .xtick"):
        assert sorted(page.locator(names).all_text_contents()) == sorted(LABELS)
    assert page.locator("img, a:not(.modebar-btn)").count() == 0

    for chart, mark, text in [("map", ".trace .point", USER), ("labels", ".bars .point", "F1")]:
        page.locator(f"#{chart} .cartesianlayer {mark}").first.hover(force=True)
        tip = page.locator(f"#{chart} .hovertext")
        expect(tip).to_contain_text(text, timeout=60_000)
        assert any(label in tip.text_content() for label in LABELS)

    page.locator("#timeline .nsewdrag").first.hover(force=True)
    tip = page.locator("#timeline .hoverlayer")
    expect(tip).to_contain_text(re.compile("22:3.*AUC.*Threshold"), timeout=60_000)

    with page.expect_download() as saved:
        page.locator("#labels .modebar-btn").first.click(force=True)
    assert saved.value.path().read_bytes().startswith(b"\x89PNG")

    page.set_viewport_size({"width": 400, "height": 800})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 400, timeout=60_000)


def test_the_label_charts_show_the_refresh(awkward):
    result, path = awkward
    (bars,), (heatmap,) = (figures(path)[key]["data"] for key in ("labels", "associations"))
    hits, decided, held = result.model.refresh.label_tally.T
    assert bars["x"] == pytest.approx(sorted(2 * hits / (decided + held))[::-1], abs=1e-4)
    pairs = zip(np.ravel(heatmap["customdata"]), np.ravel(heatmap["z"]), strict=True)
    together = [names for names, share in pairs if share]
    assert len(together) == 2
    assert all("R&amp;amp;D" in names and "script" in names for names in together)


@pytest.mark.parametrize(
    ("events", "charts", "words"),
    [
        ([link("trust", "a", "b")], ["calibration"], ["no distrust", "A trend", "only 1 "]),
        ([link("query", "a", "b")], [], ["no trust or distrust", "turned off"]),
    ],
)
def test_a_page_with_little_to_show_says_why(show, tmp_path, events, charts, words):
    log = write_events(tmp_path / os.fsdecode(b"caf\xe9.jsonl"), events)
    trustream.replay(log, profiles=False).write_report(tmp_path / "report.html")
    page = show(tmp_path / "report.html")
    assert drawn(page) == charts
    assert [each for each in words if each not in page.inner_text("body")] == []


@pytest.mark.parametrize(("users", "labels"), [(0, 0), (3, 0), (3, 1), (30, 3), (30_000, 5000)])
def test_the_page_stays_small_for_any_users_and_labels(awkward, tmp_path, users, labels):
    result, small = awkward
    names, random = [f"{n:0>200}" for n in range(labels)], np.random.default_rng(0)
    given = pl.Series(
        [names[n % labels :][:1] if labels else [] for n in range(users)], dtype=pl.List(pl.String)
    )
    profiles = result.profiles[np.arange(users) % 120].with_columns(labels=given, given=labels > 0)
    model = trustream.Model()
    model.refresh = replace(
        result.model.refresh,
        labels=names,
        profiles=profiles,
        label_vectors=random.normal(size=(labels, 8)),
        label_tally=np.tile([1, 2, 3], (labels, 1)),
    )
    replace(result, model=model).write_report(path := tmp_path / "report.html")
    shown = figures(path)
    assert ("map" in shown, "labels" in shown) == (users > 0, labels > 0)
    assert ("associations" in shown) == (labels > 1)
    assert path.stat().st_size < small.stat().st_size + 400_000
