"""The rules for samples catch what they are there to catch."""

import pytest

from .pages import broken_links

HALVE = "from=sdk/examples/halve.c"


@pytest.fixture
def page_of(tmp_path):
    """Writes a page of blocks, each given as its info string and then its lines."""

    def write(*blocks):
        page = tmp_path / "page.md"
        page.write_text("# Title\n\n" + "".join(f"```{block}\n```\n\n" for block in blocks))
        return page

    return write


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("\nanything", "nothing checks this block"),
        ("c\nint x;", "nothing checks this block"),
        ("c diagram\nint x;", "nothing checks this block"),
        ("sh skip\ntrue", "unknown mark skip"),
        ("sh\nfalse\ntrue", "the status is 1"),
        ("sh\nfalse | cat", "the status is 1"),
        ("sh status=1\ntrue", "the status is 0"),
        ("console\n$ echo one\ntwo", "but the output is\none"),
        ("console\n$ echo one >&2", "but the output is\none"),
        ("console\n$ printf 'a\\nb\\n'\na...", "but the output is"),
        ("console\n$ echo 127.0.0.1:8000", "has started no server"),
        ("console\n$ ophost serve absent &", "no server started"),
        ("python\nprint(1 + 1)  # 3", "but the output is\n2"),
        ("python\nprint(1)", "but the output is\n1"),
        ("python\n1 / 0", "ZeroDivisionError"),
        ("python\nif False:\n    import ray", "quote a file"),
        (f"c {HALVE}\nreturn OPH_FAILED;", "lacks these lines"),
        ("c from=sdk/absent.c\nint x;", "there is no file"),
        ("text from=.gitignore\n__pycache__/", "no test and no command"),
        ("c file=a.c\nint x;", "nothing runs after a.c"),
        ("json shows=a.json\n{}", "have made no a.json"),
        ("c shows=sdk/examples/halve.c\nint x;", "halve.c is"),
        ("sh run-by=.ci/run\ntools/absent", "does not run tools/absent"),
        ("text output\n1", "follows a Python block"),
        ("text signature\nF(x: float33) -> (y: float32)", "float33"),
        ("text usage\nophost run MODEL [--fast]", "lacks ['--fast']"),
    ],
)
def test_a_wrong_block_is_named_with_its_line(follow, page_of, block, complaint):
    [found], _ = follow(page_of(block))
    assert found.startswith("page.md:3: ") and complaint in found


def test_blocks_share_a_shell_and_its_files(follow, page_of):
    page = page_of(
        "sh\nmkdir a && cd a\nexport WORD=one",
        "text file=words\ntwo\nthree\nfour",
        "console status=1\n$ echo $WORD \\\n  more\none more\n$ cat words; false\nt...o\n...",
        "text shows=words\nthree",
        "python\nprint(open('words').readline())",
        "text output\ntwo",
        f"c {HALVE}\nreturn OPH_OK;",
        "text signature\nF(x: float32)\n    -> (y: float32)",
        "text usage\nophost run MODEL [--json]",
    )
    assert follow(page) == ([], [])


def test_a_block_that_cannot_run_says_why(follow, page_of):
    page = page_of("sh needs=absent-program\nfalse")
    assert follow(page) == ([], ["page.md:3: absent-program is not installed"])


def test_broken_links_are_named_with_their_lines(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# `A` b.c\n\n[1](#a-bc) [2](page.md) [3](https://example.com)\n\n"
        "![4](absent.svg)\n\n| x |\n|---|\n| [5](page.md#a) |\n"
    )
    assert broken_links(page) == [
        "page.md:5: absent.svg: no such file",
        "page.md:9: page.md#a: no such heading",
    ]
