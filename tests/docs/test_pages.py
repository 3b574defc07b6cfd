"""Every block and every link of the README and the manual."""

import re
from pathlib import Path

import pytest

from ..compatibility import declarations, interfaces
from .pages import broken_links, links_of

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
# These are keys, domains and files.
NOT_PYTHON = {
    f"ophost.{it}"
    for it in ("device", "folder", "parameter", "pc", "plugin", "plugins", "threads", "tie")
}
NOT_PYTHON |= {"ophost.ordered", "ophost.plugin.1", "ophost.plugin.2", "ophost.version.DOMAIN"}
NOT_PYTHON |= {"ophost.plugin.isolated", "ophost.plugin.1.isolated"}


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


def test_the_manual_stays_short():
    """Words as `wc -w` counts them, without the op reference, which a script writes."""
    words = {page.name: len(page.read_text().split()) for page in PAGES if page.name != "ops.md"}
    assert sum(words.values()) <= 32_000, words


@each_page
def test_each_name_exists(page):
    """Names of the C interface, of the Python package, and of the checkout's files."""
    text = page.read_text()
    declared = set().union(*map(declarations.public_names, ROOT.glob("*/include")))
    in_c = re.findall(r"\b(?:oph|OPH)_\w*[^\W_]\b", text)
    in_python = set(re.findall(r"`(ophost(?:\.\w+)+)[`(]", text)) - NOT_PYTHON
    paths = re.findall(r"`((?:\.ci|docs|host|plugins|sdk|tests|tools)/[\w./-]*)[` ]", text)
    missing = [name for name in in_c if name not in declared]
    missing += sorted(in_python - python_names())
    assert missing + [path for path in paths if not (ROOT / path).exists()] == []


def python_names():
    """The public names, and the modules that hold them."""
    lines = interfaces.stored("python") | interfaces.stored("frameworks")
    paths = [re.match(r"[\w.]+", line)[0].split(".") for line in lines]
    return {".".join(path[: end + 1]) for path in paths for end in range(len(path))}
