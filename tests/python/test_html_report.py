"""Reports as people and CI servers read them: in a browser, as JUnit XML, and on a terminal."""

import contextlib
import json
import os
import pty
import subprocess
import termios
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from support.browser import Browser
from support.cases import save
from support.command import CULPA, culpa, hunt, reproduce
from support.graphs import BYTES, OPENVINO, chain, parse

from culpa import hunt as hunt_in_python

NAME = "</script><img src=x><!--\"'\n../../é漢 ```]]> &amp;"
SHOWN = NAME.replace("\n", "\\n")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with contextlib.closing(Browser(tmp_path_factory.mktemp("profile"))) as opened:
        yield opened


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("names")


@pytest.fixture(scope="module")
def saved(root):
    """A guilty node between innocent ones, with awkward names throughout."""
    model = parse("""g (uint8[4] a, uint8[4] b) => (uint8[4] y) {
        c = Max (a, a)  d = Sub (c, b)  y = Min (d, d) }""")
    first, guilty, last = model.graph.node
    first.name, guilty.name, last.name = f"before{NAME}", NAME, f"after{NAME}"
    guilty.output[0] = last.input[0] = last.input[1] = f"value{NAME}"
    return save(model, BYTES, root / "deep" / "model")


@pytest.fixture(scope="module")
def found(root, saved):
    out = root / "deep" / "er" / "found"
    arguments = ["--inputs", saved.inputs, "--target", OPENVINO, "--no-cache", "--out", out]
    run = culpa("hunt", saved.model, *arguments, "--junit", root / "junit.xml", cwd=out.parents[1])
    assert run.returncode == 1, run.stderr
    return out


@pytest.fixture(scope="module")
def long_page(tmp_path_factory):
    """10,000 tensors, of which every thousandth is wrong, and each by more than the last."""
    folder = tmp_path_factory.mktemp("long")
    expected = {f"t{k}": np.ones(2, np.float32) for k in range(10_000)}
    wrong = {f"t{k}": np.float32([1, 1 + k]) for k in range(999, 10_000, 1000)}
    np.savez(folder / "expected.npz", **expected)
    np.savez(folder / "actual.npz", **expected | wrong)
    run = culpa("diff", folder / "expected.npz", folder / "actual.npz", "--out", folder / "found")
    assert run.returncode == 1, run.stderr
    return folder / "found" / "report.html"


def names_in_table(browser):
    return browser.all("#rows tbody td:nth-child(2)")


def test_the_page_tells_the_verdict_and_the_culprit_without_scripts(browser, found):
    report = json.loads((found / "report.json").read_text())
    browser.open(found / "report.html", scripts=False)

    assert browser.all("h1") == [report["summary"].replace("\n", "\\n")]
    assert browser.all("section", "id")[:2] == ["advice", "culprit-1"]
    assert browser.all(".culprit .nodes th") == browser.all(".box.guilty title") == [SHOWN]
    assert {f"before{SHOWN}", f"after{SHOWN}"} < set(browser.all(".box:not(.guilty) title"))
    assert browser.all(".culprit .copyable pre") == [report["culprits"][0]["command"]]
    assert browser.all(".culprit .worst tbody td")[:3] == ["[0]", "251", "0"]


def test_the_map_marks_the_wrong_elements_alone(browser, found):
    browser.open(found / "report.html")
    marked = browser.evaluate("""[0, 1, 2, 3].map(x =>
        !document.querySelector('.cells .shade-0').isPointInFill({x: x + 0.5, y: 0.5}))""")

    assert marked == (BYTES["a"] < BYTES["b"]).tolist()


def test_the_page_loads_nothing_and_links_to_files_that_exist(browser, found):
    browser.open(found / "report.html")
    requests = [each["request"]["url"] for each in browser.reported("Network.requestWillBeSent")]
    links = [Path(unquote(urlparse(link).path)) for link in browser.all("a", "href")]

    assert requests == [(found / "report.html").as_uri()]
    assert browser.all("img") == []
    assert found / "culprit-1" / "repro.py" in links
    assert all(link.exists() for link in links)


def test_the_page_follows_the_colour_scheme_and_fits_a_phone(browser, found):
    red = {}
    for scheme in ("light", "dark"):
        browser.open(found / "report.html", scheme, width=380)
        colour = browser.evaluate("getComputedStyle(document.body).backgroundColor")
        red[scheme] = int(colour.removeprefix("rgb(").partition(",")[0])
        assert browser.evaluate("document.documentElement.scrollWidth") <= 380

    assert red["dark"] < 50 < 200 < red["light"]


def test_the_button_copies_the_command(browser, found):
    browser.open(found / "report.html")
    browser.evaluate("navigator.clipboard.writeText = async text => { window.copied = text }")
    browser.send(".culprit .copyable button", "click")

    assert browser.evaluate("copied") == f"python {found}/culprit-1/repro.py"


def test_awkward_names_stay_text_in_junit(root, found):
    (case,) = ElementTree.parse(root / "junit.xml").iter("testcase")

    assert case.get("name") == SHOWN
    assert f"value{SHOWN}" in case.find("failure").text


def test_awkward_names_stay_text_in_the_issue(found):
    culprit = found / "culprit-1"
    blocks = MarkdownIt().parse((culprit / "issue.md").read_text())
    title = blocks[1].children
    nodes, script, _, _ = (block.content for block in blocks if block.type == "fence")

    assert [part.type for part in title] == ["text"]
    assert SHOWN in title[0].content
    assert nodes.startswith(f"{SHOWN} = Sub")
    assert script == (culprit / "repro.py").read_text()


def test_awkward_names_reproduce_and_write_nothing_elsewhere(root, saved, found):
    assert reproduce(found / "culprit-1").returncode == 1
    outside = {path for path in root.rglob("*") if path.is_file() and found not in path.parents}
    assert outside == {*saved, root / "junit.xml"}


def test_check_plots_local_beside_accumulated_over_a_table(browser, saved, tmp_path):
    hunt(saved, OPENVINO, "--out", tmp_path / "found", command="check")
    browser.open(tmp_path / "found" / "report.html")

    assert names_in_table(browser) == [f"before{SHOWN}", SHOWN, f"after{SHOWN}"]
    assert browser.all("#rows tbody tr", "dataset.verdict") == ["pass", "fail", "pass"]
    assert browser.all(".trend figcaption") == ["Error against noise", "Relative error"]
    for look in ("accumulated", "close", "failing"):
        assert len(browser.all(f".trend path.{look}")) == 2
    browser.send("#filter", "input", "SUB 漢")
    assert names_in_table(browser) == [SHOWN]


def test_ten_thousand_rows_make_a_small_document(browser, long_page):
    browser.open(long_page)
    assert browser.evaluate("document.querySelectorAll('*').length") < 2500
    assert browser.all("#range")[0].endswith("of 10000")
    first_page = names_in_table(browser)

    browser.send("#next", "click")
    assert len(set(first_page + names_in_table(browser))) == 100
    browser.send("#previous", "click")
    assert names_in_table(browser) == first_page


def test_the_table_sorts_and_filters_all_rows(browser, long_page):
    wrong = [f"t{k}" for k in range(999, 10_000, 1000)]
    browser.open(long_page)

    browser.send("#rows th:last-child", "click")
    assert names_in_table(browser)[:10] == wrong[::-1]
    browser.send("#verdicts", "change", "fail")
    browser.send("#rows th:last-child", "click")
    assert names_in_table(browser) == wrong
    browser.send("#filter", "input", "T49")
    assert names_in_table(browser) == ["t4999"]
    browser.send("#filter", "input", "nothing")
    assert (names_in_table(browser), browser.all("#range")) == ([], ["no match"])


def test_a_click_on_the_plot_leads_to_the_worst_row_there(browser, long_page):
    browser.open(long_page)
    browser.send("#filter", "input", "nothing")
    browser.send(".strip[data-row='4999']", "click")

    assert browser.all(".chosen td:nth-child(2)") == ["t4999"]


def test_a_notebook_shows_the_page_in_a_frame(browser, saved, tmp_path):
    report = hunt_in_python(saved.model, inputs=saved.inputs, target=OPENVINO, cache=False)
    (tmp_path / "cell.html").write_text(f'<meta charset="utf-8">{report._repr_html_()}')
    browser.open(tmp_path / "cell.html")

    (page,) = browser.all("iframe", "srcdoc")
    assert page.startswith("<!doctype html>") and page.endswith("</html>\n")
    assert "Culprit 1" in page
    assert browser.all("body > *", "tagName") == ["IFRAME"]


def on_a_terminal(arguments, columns, **variables):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    inherited = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "COLUMNS")}
    environment = {**inherited, "TERM": "xterm", **variables}
    output = b""
    with subprocess.Popen([CULPA, *arguments], stdout=theirs, env=environment):
        os.close(theirs)
        with contextlib.suppress(OSError):  # This is how Linux tells that the other end is closed.
            while chunk := os.read(ours, 1 << 16):
                output += chunk
    os.close(ours)
    return output.decode()


def test_a_terminal_gets_colour_and_lines_that_fit(tmp_path, monkeypatch):
    model, inputs = chain(tmp_path, 3)
    monkeypatch.chdir(tmp_path)  # A path is never broken, so it must be short.
    arguments = ["check", model.name, "--inputs", inputs, "--target", "onnxruntime", "--verbose"]

    assert on_a_terminal(arguments, 200).startswith("\x1b[32monnxruntime")
    narrow = on_a_terminal(arguments, 40, NO_COLOR="1")
    assert "\x1b" not in narrow
    assert "n2  Neg" in narrow
    assert max(map(len, narrow.splitlines())) <= 40
