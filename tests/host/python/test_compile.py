"""ophost.compile and its cache."""

import shutil
from pathlib import Path

import ophost
import pytest


@pytest.fixture
def source(root, tmp_path, monkeypatch):
    """halve.c with its divisor in a header, in a folder whose name needs quoting."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "my $ops #1"
    folder.mkdir()
    text = (root / "sdk/examples/halve.c").read_text().replace("/ 2", "/ DIVISOR")
    (folder / "halve.c").write_text('#include "divisor.h"\n' + text)
    (folder / "divisor.h").write_text("#ifndef DIVISOR\n#define DIVISOR 2\n#endif\n")
    return folder / "halve.c"


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Counts the runs of the compiler."""
    log = tmp_path / "builds"
    log.touch()
    (tmp_path / "cc.sh").write_text(f'echo >> "{log}"\nexec cc "$@"\n')
    monkeypatch.setenv("CC", f"sh {tmp_path / 'cc.sh'}")
    return lambda: len(log.read_text())


def test_get_include_has_the_headers():
    names = {path.name for path in Path(ophost.get_include(), "ophost").iterdir()}
    assert {"plugin.h", "tensor.h", "host.h"} <= names


def test_it_builds_again_only_when_content_changes(source, builds, tmp_path):
    host = ophost.Host()

    def divide(path=source, *flags):
        return ophost.compile(path, flags=flags, host=host).halve(24).item(), builds()

    assert divide() == divide() == (12, 1)
    assert divide(shutil.copytree(source.parent, tmp_path / "moved") / "halve.c") == (12, 1)
    assert divide(source, "-DDIVISOR=3") == (8, 2)
    source.with_name("divisor.h").write_text("#define DIVISOR 4\n")
    assert divide() == (6, 3)
    source.write_text(source.read_text().replace("/ DIVISOR", "* DIVISOR"))
    assert divide() == (96, 4)


def test_two_processes_at_once_share_one_build(source, builds, python):
    script = "import sys, ophost\nprint(ophost.compile(sys.argv[1]).halve(3))"
    processes = [python(script, source) for _ in range(2)]
    assert [process.communicate()[0] for process in processes] == ["1.5\n"] * 2
    assert builds() == 1


def test_a_failure_shows_the_compilers_messages_and_leaves_no_plugin(source, tmp_path):
    source.write_text("int broken = undeclared_name;\n")
    with pytest.raises(ophost.Error, match=r"(?s)halve\.c:1:.*undeclared_name"):
        ophost.compile(source)
    assert [path.name for path in (tmp_path / "cache").glob("ophost/plugins/*/*")] == ["lock"]


def test_a_missing_file_or_compiler_is_named(source):
    with pytest.raises(ophost.Error, match="nothing.c"):
        ophost.compile("nothing.c")
    with pytest.raises(ophost.Error, match="no-such-cc"):
        ophost.compile(source, compiler="no-such-cc")
