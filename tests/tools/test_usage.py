"""Help, wrong usage, and a standard output that cannot be written."""

import os
import re
import subprocess

import pytest

pytestmark = pytest.mark.sanitized


def test_version_is_the_projects(cli, root):
    version = re.search(r"version: '(.*)'", (root / "meson.build").read_text())[1]
    assert cli("--version").stdout == f"ophost {version}\n"


def test_the_manual_has_every_command_and_option_of_the_help(cli, root):
    manual = "".join(path.read_text() for path in (root / "docs").glob("*.md"))
    commands = re.findall(r"^  (\w+)  ", cli("--help").stdout, re.MULTILINE)
    assert {"run", "inspect", "new"} <= set(commands)
    for command in commands:
        assert f"ophost {command}" in manual
        for option in re.findall(r"^  .{4}(--[\w-]+)", cli(command, "--help").stdout, re.MULTILINE):
            assert option in manual


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "usage: ophost COMMAND"),
        ("walk", 'unknown command "walk"'),
        ("run", "MODEL|PLUGIN:OP is missing"),
        ("run a.so", "a.so is a plugin; name one of its ops, as in a.so:OP"),
        ("run a.so:", 'expected PLUGIN:OP, not "a.so:"'),
        ("run a.onnx --attr b=1", "--attr needs PLUGIN:OP"),
        ("run a.so:Op --attr b", '--attr needs NAME=VALUE, not "b"'),
        ("bench a --seconds nan", 'above 0 and at most 3600, not "nan"'),
        ("bench a --runs 0", 'from 1 to 1000000000, not "0"'),
        ("bench a --runs 1 --seconds 1", "choose one"),
        ("run a b", 'unexpected argument "b"'),
        ("chekc", 'unknown command "chekc" (did you mean "check"?)'),
        ("run a x=1", 'unexpected argument "x=1"; put --input before it'),
        ("run a --colour", "unknown option --colour\n"),
        ("run a --jsno", "unknown option --jsno (did you mean --json?)"),
        ("run a --thr=2", "unknown option --thr (did you mean --threads?)"),
        ("run a --ouput b", "(did you mean --output?)"),
        ("run a --inputs x=1", "(did you mean --input?)"),
        ("run -- --json b", 'unexpected argument "b"'),
        ("run a -x", "unknown option -x"),
        ("run a -p", "-p needs PLUGIN"),
        ("run a --output=", "--output needs DIR, but is empty"),
        ("run a --json=1", "--json takes no value"),
        ("run a -o b -o c", "--output is given twice"),
        ("run a -i x", '-i needs NAME=VALUE, not "x"'),
        ("run a --threads -1", 'from 0 to 1024, not "-1"'),
        ("run a --threads 2x", 'from 0 to 1024, not "2x"'),
        ("inspect a.so --dot", "--dot needs a model"),
        ("inspect a.onnx --dot --json", "choose one"),
        ("new my-op", "cannot name a plugin"),
        ("new a..b", "cannot name a plugin"),
        ("new a.", "cannot name a plugin"),
        ("new a.1b", "cannot name a plugin"),
        ("new mine.so", 'would be taken for a file; leave out ".so"'),
        ("new std", 'comes with a plugin "std"; try "my_std"'),
        ("new test", 'try "my_test"'),
    ],
)
def test_wrong_usage_exits_2_and_says_why(cli, tmp_path, arguments, message):
    result = cli(*arguments.split(), status=2, cwd=tmp_path)
    assert message in result.stderr
    assert result.stdout == ""


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return writer


@pytest.mark.parametrize(
    ("open_output", "reason"),
    [(lambda: os.open("/dev/full", os.O_WRONLY), "No space left"), (closed_pipe, "Broken pipe")],
)
@pytest.mark.parametrize("length", [1, 10000])
def test_a_failed_write_is_an_error(prefix, examples, halve, open_output, reason, length):
    command = [prefix / "bin/ophost", "run", examples / "halve.onnxtxt", "-p", halve, "--json"]
    with os.fdopen(open_output(), "w") as output:
        result = subprocess.run(
            [*command, "-i", f"x={[1] * length}"], stdout=output, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode == 1
    assert f"cannot write to standard output: {reason}" in result.stderr
