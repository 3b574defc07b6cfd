"""Reads a Markdown page: its blocks of code, its links and its anchors."""

import functools
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

MARKDOWN = MarkdownIt("commonmark").enable("table")


@dataclass
class Block:
    """A fenced block. "```console needs=gpu" has the language console and one mark."""

    line: int
    language: str
    text: str
    marks: dict[str, str] = field(default_factory=dict)


@functools.cache
def tokens_of(page: Path):
    return MARKDOWN.parse(page.read_text())


def blocks_of(page: Path) -> list[Block]:
    """In order. A comment `<!-- setup: COMMANDS -->` is a block of shell that readers never see."""
    blocks = []
    for token in tokens_of(page):
        if token.type in ("fence", "code_block"):
            language, *words = token.info.split() or [""]
            marks = dict(word.partition("=")[::2] for word in words)
            blocks.append(Block(token.map[0] + 1, language, token.content, marks))
        elif token.type == "html_block":
            setup = re.match(r"\s*<!-- setup:\s(.*?)-->", token.content, re.DOTALL)
            if setup:
                blocks.append(Block(token.map[0] + 1, "sh", setup[1].strip() + "\n"))
    return blocks


def links_of(page: Path) -> list[tuple[int, str]]:
    """The line and the target of each link and image."""
    links, line = [], 1
    for token in tokens_of(page):
        line = token.map[0] + 1 if token.map else line
        for child in token.children or []:
            if child.type in ("link_open", "image"):
                links.append((line, child.attrs.get("href", child.attrs.get("src"))))
    return links


def anchors_of(page: Path) -> set[str]:
    """The anchors that GitHub gives to the headings."""
    tokens, seen, anchors = tokens_of(page), Counter(), set()
    for token, following in zip(tokens, tokens[1:], strict=False):
        if token.type == "heading_open":
            title = "".join(child.content for child in following.children)
            slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            anchors.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return anchors


def broken_links(page: Path) -> list[str]:
    """A complaint about each relative link that leads nowhere. Other links are not followed."""
    complaints = []
    for line, link in links_of(page):
        parts = urlsplit(link)
        if parts.scheme:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        if not target.exists():
            complaints.append(f"{page.name}:{line}: {link}: no such file")
        elif parts.fragment and unquote(parts.fragment) not in anchors_of(target):
            complaints.append(f"{page.name}:{line}: {link}: no such heading")
    return complaints
