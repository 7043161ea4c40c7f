"""The manual is short and whole: every page has text and can be found, and every link and named file exists."""
import re

import pytest

from support.tools import ROOT

pytestmark = pytest.mark.plain_build

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*MANUAL, *(ROOT / name for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md"))]
LAYERS = "arch", "base", "cli", "rsp", "stub", "target", "unwind"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the project."""
    targets = re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in targets]


def test_the_readme_leads_to_each_of_at_most_18_pages():
    assert 0 < len(MANUAL) <= 18
    assert set(PAGES) - {path for path, _ in links(ROOT / "README.md")} == {ROOT / "README.md"}


@each_page
def test_a_page_has_a_title_and_text(page):
    assert page.read_text().startswith("# ") and len(prose(page).split()) > 50


@each_page
def test_links_lead_somewhere(page):
    assert [(path.name, anchor) for path, anchor in links(page)
            if not path.exists() or anchor and anchor not in anchors(path)] == []


@each_page
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(rf"`((?:{'|'.join(LAYERS)}|tests|packages|packaging|man|mk)/[\w./-]*)`", prose(page))
    assert [name for name in named if "CPU" not in name and not (ROOT / name).exists()] == []


def test_the_pages_that_the_source_names_exist():
    sources = [ROOT / "configure", *(path for layer in LAYERS for path in (ROOT / layer).rglob("*.[ch]"))]
    named = {name for path in sources for name in re.findall(r"docs/[\w-]+\.md", path.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []
