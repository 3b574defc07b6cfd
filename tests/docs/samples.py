"""Accounts for each block of a page. One that no rule covers fails the test.

Each page gets one shell, in a new folder that holds the example folders as a checkout does, with
the installed tree on its paths. The words after a block's opening fence say what it is:

    sh                   Runs each command, which must succeed.
    console              Runs each command after a `$`, and compares its output with what follows.
    python               Runs it. Its output must be what the comments on its `print` lines say, or
                         else the `text output` block that follows.
    LANGUAGE file=NAME   Writes it to that file, for the commands that follow.
    LANGUAGE shows=NAME  Finds its lines in a file that the page's commands made.
    LANGUAGE from=PATH   Finds its lines in a file of the checkout that the tests use. A whole
                         Python file is run too.
    sh run-by=PATH,...   Checks that one of these tests or scripts has each command. This is for
                         those that build or install ophost itself.
    text signature       Checks that each signature is a shipped op's, or that the host accepts it.
    text usage           Checks a synopsis against the command's `--help`.
    text grammar         Passes over it, as over a `text diagram`.

A block that runs may also have these words:

    status=1             Its last command exits with that status.
    needs=NAME,...       It is skipped, and says so, without that program. `full` and `gpu` stand
                         for pytest's options. Python that imports a framework needs `full` anyway.
    device=mock          It runs on the test device wherever it says `cuda`.

In output that a page shows, `...` stands for any text in a line, or by itself for any lines. A
comment `<!-- setup: COMMANDS -->` runs commands that would only distract a reader, and `$CHECKOUT`
is the real checkout. After `ophost serve ... &`, the test waits until the server listens, on a free
port that replaces the page's own. A sample that uses Ray must quote a file that
tests/host/python/test_ray.py runs, since that test keeps its cluster on loopback.
"""

import functools
import json
import os
import re
import shlex
import shutil
import textwrap
from pathlib import Path

from .pages import Block
from .shell import Shell, is_whole

RULES = "see the top of tests/docs/samples.py"
MARKS = {"file", "from", "shows", "run-by", "status", "needs", "device"}
MARKS |= {"output", "signature", "usage", "grammar", "diagram"}
FRAMEWORKS = re.compile(r"^\s*(import|from) \S*(jax|torch|tensorflow|keras)", re.MULTILINE)
RAY = re.compile(r"^\s*(import|from) ray\b", re.MULTILINE)


class Skipped(Exception):
    """This machine, or this run of the tests, lacks what a block needs."""


def assert_shows(shown: str, printed: str):
    """In what a page shows, `...` stands for any text in a line, or by itself for any lines."""
    pattern = "".join(
        r"(?:.*\n)*"
        if line.strip() == "..."
        else ".*".join(map(re.escape, line.rstrip().split("..."))) + "\n"
        for line in shown.strip("\n").splitlines()
    )
    tidy = "".join(line.rstrip() + "\n" for line in printed.strip("\n").splitlines())
    assert re.fullmatch(pattern, tidy), f"the page shows\n{shown}\nbut the output is\n{printed}"


def is_excerpt(text: str, whole: str) -> bool:
    """Whether `whole` has these lines in a row, however far they are indented."""
    wanted, lines = textwrap.dedent(text), whole.splitlines(keepends=True)
    count = wanted.count("\n")
    windows = ("".join(lines[start : start + count]) for start in range(len(lines)))
    return count > 0 and any(textwrap.dedent(window) == wanted for window in windows)


def commands_of(block: Block) -> list[list[str]]:
    """Each command of an `sh` or `console` block, with the output that is shown after it."""
    commands, is_open = [], False
    for line in block.text.splitlines(keepends=True):
        if is_open:
            commands[-1][0] += line
        elif block.language == "sh" or line.startswith("$ "):
            commands.append([line.removeprefix("$ "), ""])
        else:
            assert commands, 'a console block starts with "$ "'
            commands[-1][1] += line
            continue
        is_open = not is_whole(commands[-1][0])
    return commands


@functools.cache
def text_of_tests(root: Path) -> str:
    files = [*root.glob("tests/**/*.py"), *root.glob("tests/**/meson.build")]
    return "".join(path.read_text() for path in files if path.parent != Path(__file__).parent)


class Reader:
    """Follows one page from its top, in one shell. `offers` may hold "full" and "gpu"."""

    def __init__(self, root: Path, blocks: list[Block], shell: Shell, offers: set[str]):
        self.root, self.blocks, self.shell, self.offers = root, blocks, shell, offers

    def follow(self, block: Block):
        """Raises AssertionError if the block is wrong or is not accounted for, or Skipped."""
        marks = block.marks
        assert marks.keys() <= MARKS, f"unknown mark {min(marks.keys() - MARKS)}; {RULES}"
        if "from" in marks:
            self._check_excerpt(block)
        if "file" in marks:
            self._write(block)
        elif "shows" in marks:
            self._check_file(block)
        elif "run-by" in marks:
            self._check_run_elsewhere(block)
        elif self._runs(block):
            self._require(block)
            (self._run_python if block.language == "python" else self._run_commands)(block)
        elif "from" not in marks:
            self._check_text(block)

    # ---- Blocks that run ----

    def _runs(self, block):
        if block.marks.keys() & {"file", "shows", "run-by"}:
            return False
        if block.language == "python" and "from" in block.marks:
            is_all = block.text == (self.root / block.marks["from"]).read_text()
            return is_all and not RAY.search(block.text)
        return block.language in ("sh", "console", "python")

    def _require(self, block):
        needs = set(filter(None, block.marks.get("needs", "").split(",")))
        if block.language == "python" and FRAMEWORKS.search(block.text):
            needs.add("full")
        for need in sorted(needs - self.offers):
            if need in ("full", "gpu"):
                raise Skipped(f"runs only with --{need}")
            if self.shell.run(f"command -v {need}")[0] != 0:
                raise Skipped(f"{need} is not installed")

    def _run_commands(self, block):
        commands = commands_of(block)
        for number, (command, shown) in enumerate(commands, 1):
            if "device" in block.marks:
                command, shown = (
                    it.replace("cuda", block.marks["device"]) for it in (command, shown)
                )
            status, printed = self.shell.run(command)
            wanted = int(block.marks.get("status", 0)) if number == len(commands) else 0
            assert status == wanted, f"the status is {status} after\n{command}{printed}"
            if block.language == "console":
                assert_shows(self.shell.with_real_ports(shown), printed)

    def _run_python(self, block):
        # Left to itself, Ray listens beyond loopback and asks cloud services where it is.
        assert not RAY.search(block.text), "quote a file that tests/host/python/test_ray.py runs"
        script, errors = self.shell.logs / f"line_{block.line}.py", self.shell.logs / "errors"
        script.write_text(self.shell.with_real_ports(block.text))
        status, printed = self.shell.run(f"python '{script}' 2>'{errors}'")
        assert status == 0, printed + errors.read_text()
        following = self._after(block)[:1]
        if following and "output" in following[0].marks:
            assert_shows(following[0].text, printed)
        else:
            assert_shows("".join(re.findall(r"print\(.*\)  # (.*\n)", block.text)), printed)

    # ---- Blocks that are files ----

    def _write(self, block):
        path = self.shell.folder / block.marks["file"]
        assert any(map(self._runs, self._after(block))), (
            f"nothing runs after {path.name} is written"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block.text)

    def _check_file(self, block):
        path = self.shell.folder / block.marks["shows"]
        assert path.is_file(), f"the page's commands have made no {block.marks['shows']}"
        assert is_excerpt(block.text, path.read_text()), f"{path.name} is\n{path.read_text()}"

    def _check_excerpt(self, block):
        path = self.root / block.marks["from"]
        assert path.is_file(), f"there is no file {block.marks['from']}"
        assert is_excerpt(block.text, path.read_text()), f"{block.marks['from']} lacks these lines"
        users = text_of_tests(self.root) + "".join(it.text for it in self.blocks if self._runs(it))
        is_named = path.name in users or re.search(rf"['\"]{re.escape(path.stem)}['\"]", users)
        is_built = path.relative_to(self.root).parts[0] in ("plugins", "tools", "tests")
        is_used = is_named or is_built or path.suffix == ".h" or "file" in block.marks
        assert is_used or self._runs(block), f"no test and no command of the page uses {path.name}"

    # ---- Blocks that are neither ----

    def _check_run_elsewhere(self, block):
        runner = "".join((self.root / it).read_text() for it in block.marks["run-by"].split(","))
        for command, _ in commands_of(block):
            program = shlex.split(command)[0]
            assert program in runner, f"{block.marks['run-by']} does not run {program}"

    def _check_text(self, block):
        kinds = list(block.marks) if block.language == "text" else []
        if kinds == ["output"]:
            before = self.blocks[: self.blocks.index(block)][-1:]
            is_checked = before and before[0].language == "python" and self._runs(before[0])
            assert is_checked, "an output block follows a Python block that runs"
        elif kinds == ["signature"]:
            self._check_signatures(block)
        elif kinds == ["usage"]:
            self._check_usage(block)
        else:
            assert kinds in (["grammar"], ["diagram"]), f"nothing checks this block; {RULES}"

    def _check_signatures(self, block):
        """A signature starts a line, and goes on in indented ones."""
        import ophost

        for text in re.split(r"\n(?=\S)", block.text.strip()):
            signature = re.sub(r"\n +", " ", text)
            if signature.replace(" ", "") not in self._shipped_signatures:
                try:
                    ophost.op(signature, host=ophost.Host())(lambda *inputs, **attributes: None)
                except ophost.Error as error:
                    raise AssertionError(error) from None

    @functools.cached_property
    def _shipped_signatures(self):
        reports = (self.shell.run(f"ophost inspect {it} --json") for it in ("fst", "image", "std"))
        ops = (op for _, report in reports for op in json.loads(report)["ops"])
        return {op["signature"].replace(" ", "") for op in ops}

    def _check_usage(self, block):
        for synopsis in re.split(r"\n(?=\S)", re.sub("#.*", "", block.text).strip()):
            command = re.match(r"ophost( [a-z]+)?|tools/\S+", synopsis)
            assert command, f"not a synopsis of ophost or of a tool: {synopsis}"
            cache = f"XDG_CACHE_HOME='{os.environ.get('XDG_CACHE_HOME', '')}'"  # it has the venv
            status, text = self.shell.run(f"(cd '{self.root}' && {cache} {command[0]} --help)")
            missing = set(re.findall(r"(?<![\w-])(?:-[\w-]+|[A-Z]+\b)", synopsis)) - set(
                re.findall(r"[\w-]+", text)
            )
            assert status == 0 and not missing, f"{command[0]} --help lacks {sorted(missing)}"

    def _after(self, block):
        return self.blocks[self.blocks.index(block) + 1 :]


def copy_examples(root: Path, folder: Path):
    """Makes `folder` look like the root of a checkout to a page's commands."""
    for name in ("docs/examples", "host/examples", "plugins/fst/example", "sdk/examples"):
        shutil.copytree(root / name, folder / name)
