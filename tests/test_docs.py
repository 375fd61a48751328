"""Every docstring, page and example runs, and prints what it says."""

import doctest
import html
import pkgutil
import re
import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import polars as pl
import pytest

import polars_imb as imb

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [module.name for module in pkgutil.walk_packages(imb.__path__, "polars_imb.")]
pytestmark = pytest.mark.xdist_group("cluster")  # one local Dask cluster at a time
FLAGS = doctest.NORMALIZE_WHITESPACE


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pl.Config(restore_defaults=True, tbl_width_chars=120):
        yield


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    results = doctest.testmod(
        import_module(name), extraglobs={"pl": pl, "imb": imb}, optionflags=FLAGS
    )
    assert results.failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page):
    text = page.read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=FLAGS).run(examples).failed == 0
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


def run_example(name, *arguments):
    command = [sys.executable, "-X", "utf8", ROOT / "examples" / name, *arguments]
    return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout


def test_the_quickstart():
    output = run_example("quickstart.py")
    assert re.search(r"accuracy of 99\.0% is worse than always saying no \(99\.5%\)", output)
    assert output.count("avg / total") == 3


def test_the_picture(tmp_path):
    run_example("picture.py", "pr.png")
    assert (tmp_path / "pr.png").read_bytes().startswith(b"\x89PNG")


def test_the_review_finds_what_was_planted_and_opens_offline(tmp_path):
    run_example("review.py", "review.html")
    page = (tmp_path / "review.html").read_text(encoding="utf-8")
    weak = html.unescape(page.partition("Where does the new model fail?")[2])
    assert re.findall(r">(\"\w+\" = .*?)</td>", weak) == [
        "\"region\" = 'south' AND \"channel\" = 'phone'"
    ]
    assert (page.count("<svg"), page.count("<table"), page.count(">Total<")) == (5, 2, 2)
    assert not re.search(r"<script|<link|src=|@import|url\((?!#)", page)


def test_the_review_keeps_labels_as_text():
    example = runpy.run_path(str(ROOT / "examples" / "review.py"))
    region = pl.col("region").replace("south", "<b>south</b>")
    page = example["review"](example["simulate"](100_000).with_columns(region))
    assert "<b>" not in page
    assert ">&lt;b&gt;south&lt;/b&gt;</td>" in page


def test_the_reference_has_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    listed = set(re.findall(r"^::: (\S+)", pages, re.MULTILINE))
    for name in imb.__all__:
        assert {f"polars_imb.{name}", getattr(imb, name).__module__} & listed, name
