"""The OpenFst plugin against OpenFst: transitions, and the time and memory that loading takes."""

import json
import subprocess
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from harness import Row, Side, Workspace, require_file, require_program, sampled

BATCH = 1024
DICTIONARY = "/usr/share/pocketsphinx/model/en-us/cmudict-en-us.dict"
# The plugin asks for huge pages for a table of the trie's size. This makes glibc ask for OpenFst.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def trie_text(dictionary: Path) -> str:
    """A trie over phones. An arc's output is the first word that uses it."""
    phones: dict[str, int] = {}
    children: dict[tuple[int, int], int] = {}
    lines = []
    for word, entry in enumerate(dictionary.read_text().splitlines(), 1):
        state = 0
        for phone in entry.split()[1:]:
            label = phones.setdefault(phone, len(phones) + 1)
            if (state, label) not in children:
                children[state, label] = len(children) + 1
                lines.append(f"{state} {len(children)} {label} {word} {label / 8}\n")
            state = children[state, label]
        lines.append(f"{state}\n")
    return "".join(lines)


def rows(workspace: Workspace) -> Iterator[Row]:
    @cache
    def program(source: str) -> Path:
        require_file("/usr/include/fst/fst.h", "libfst-dev")
        return workspace.compile(source, flags=["-O3", "-lfst", "-ldl"])

    @cache
    def trie() -> Path:
        text = trie_text(require_file(DICTIONARY, "pocketsphinx-en-us"))
        path = workspace.scratch / "trie.fst"
        compiler = require_program("fstcompile", "libfst-tools")
        unsorted = subprocess.check_output([compiler], input=text.encode())
        subprocess.run(["fstarcsort", "-", path], input=unsorted, check=True)
        return path

    @cache
    def large() -> Path:
        path = workspace.scratch / "large.fst"
        subprocess.run([program("fst_generate.cc"), path], check=True)
        return path

    def transitions(path: Path, environment: dict[str, str] | None = None) -> tuple[Side, Side]:
        driver = workspace.start(program("fst.cc"), "transitions", path, environment=environment)
        return driver.side("ours", BATCH), driver.side("peer", BATCH)

    def load(mode: str, unit: str) -> tuple[Any, float]:
        """Each load has a process of its own, so that none reuses another's memory."""
        report = json.loads(subprocess.check_output([program("fst.cc"), mode, large()]))
        return report["description"], report[unit]

    def loading(unit: str) -> tuple[Side, Side]:
        ours, peer = (sampled(partial(load, mode, unit)) for mode in ("load-ours", "load-peer"))
        return ours, peer

    matcher, vector = "OpenFst ConstFst", "OpenFst VectorFst"
    yield Row("Transition, CMU trie, batch 1,024", matcher, 7, lambda: transitions(trie()))
    yield Row("Transition, 14 million arcs, batch 1,024", matcher, 15, lambda: transitions(large()))
    yield Row(
        "Transition, CMU trie, with huge pages for the peer too",
        matcher,
        None,
        lambda: transitions(trie(), HUGE_PAGES),
    )
    yield Row("Load time, 14 million arcs", vector, 1 / 1.5, lambda: loading("s"), rounds=3)
    yield Row(
        "Peak memory, 14 million arcs", vector, 1 / 1.5, lambda: loading("B"), unit="B", rounds=1
    )
