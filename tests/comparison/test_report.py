import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import ternplug
from ternplug.comparison import text
from ternplug.comparison.report import render_html

HOSTILE = "<script>document.title='ran'</script><b id=x>$\\frac{$"


@pytest.fixture(scope="module")
def hostile_page(config, loans, tmp_path_factory):
    X, y, _ = loans
    X = X.assign(city=HOSTILE + X["city"]).rename(columns={"age": HOSTILE})
    path = tmp_path_factory.mktemp("report") / "report.html"
    ternplug.compare(config, X, np.char.add(y, HOSTILE), cv=2).to_html(path)
    return path


def test_the_report_is_made_from_the_json_alone(comparison, figures, tmp_path):
    comparison.to_html(tmp_path / "report.html")
    pages = (tmp_path / "report.html").read_text("utf-8"), render_html(figures(comparison))
    first, second = (re.sub(r"base64,[^\"]+", "", page) for page in pages)
    assert first == second


def test_the_report_leads_with_the_verdict_and_holds_the_record(comparison, figures):
    summary = figures(comparison)
    page = render_html(summary)
    assert re.search("<h1>(.*)</h1>", page)[1] == text.headline(summary)
    assert summary["data"]["sha256"] in page
    assert f"catboost {summary['versions']['catboost']}" in page
    assert "25.5 &lt; age ≤ 61.5" in page


def test_the_headline_keeps_the_two_questions_apart(comparison, figures):
    summary = figures(comparison)
    text.headline_differences(summary)["auto", "host"]["verdict"] = "better"
    text.headline_differences(summary)["ternary", "binary"]["verdict"] = "worse"
    summary["verdict"]["fit_speed"] = 2.5
    assert text.headline(summary) == (
        "ternplug is better than CatBoostClassifier and fits 2.5 times as fast, "
        "while ternary splits are worse than binary ones."
    )


def test_figures_that_are_undefined_are_shown_as_such(comparison, figures):
    summary = figures(comparison)
    for difference in summary["differences"]:
        difference.update(mean=None, low=None, high=None, seed_spread=None, baseline_value=None)
    for arm in summary["arms"].values():
        arm["auc"] = None
    for rendered in (render_html(summary), text.render_text(summary)):
        assert "n/a" in rendered
        assert "None" not in re.sub(r"base64,[^\"]+", "", rendered)


def test_a_notebook_gets_the_report_in_a_frame(comparison):
    inner = re.fullmatch(
        r'<iframe sandbox [^>]*srcdoc="([^"]*)"[^>]*></iframe>', comparison._repr_html_()
    )
    assert "<h2>Calibration</h2>" in html.unescape(inner[1])


def test_users_text_is_escaped_and_nothing_is_fetched(hostile_page):
    page = hostile_page.read_text("utf-8")
    assert HOSTILE in html.unescape(page)
    assert "<script" not in page
    assert set(re.findall(r'(?:src=|href=|url\()"?(\w*)', page)) == {"data"}


@pytest.mark.slow
def test_in_a_browser(hostile_page, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    # The report allows no script, so a page around it does the looking.
    (tmp_path / "probe.html").write_text(
        f"""<iframe src="{hostile_page.as_uri()}" width="1080" height="800"></iframe><pre></pre>
        <script>onload = () => {{
          const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)];
          document.querySelector("pre").textContent = JSON.stringify({{
            title: page.title,
            injected: all("#x, script").length,
            charts: all("img").map((image) => image.naturalWidth > 0),
            clipped: all("html, .scroll").filter((e) => e.scrollWidth > e.clientWidth).length,
            text: page.body.innerText,
          }});
        }}</script>"""
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --allow-file-access-from-files --dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    profile, probe = f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()
    dom = subprocess.run(
        [chromium, *flags.split(), profile, probe], capture_output=True, check=True, timeout=120
    ).stdout.decode()
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))
    assert HOSTILE in seen.pop("text")
    title = "ternplug against CatBoostClassifier"
    assert seen == {"title": title, "injected": 0, "charts": [True, True], "clipped": 0}
