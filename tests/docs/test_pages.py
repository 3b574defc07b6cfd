"""Every block and every link of the README and the manual."""

from pathlib import Path

import pytest

from .pages import broken_links, links_of

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@each_page
def test_each_block_does_what_the_page_says(page, follow, subtests):
    complaints, skips = follow(page)
    for reason in skips:
        with subtests.test(reason):
            pytest.skip(reason)
    if complaints:
        pytest.fail("\n\n".join(complaints), pytrace=False)


@each_page
def test_each_link_leads_somewhere(page):
    assert broken_links(page) == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link for _, link in links_of(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in listed] == []
