"""The installed man page and completion, in the programs that read them."""

import os
import pty
import re
import subprocess

import pytest


@pytest.fixture(scope="module")
def options(cli):
    """Each command's options, as its help lists them."""
    commands = re.findall(r"^  (\w+)  ", cli("--help").stdout, re.MULTILINE)
    pattern = re.compile(r"^  .{4}(--[\w-]+(?: [A-Z.=]+)?) +(.*)", re.MULTILINE)
    return {name: pattern.findall(cli(name, "--help").stdout) for name in commands}


def test_the_man_page_has_no_warnings_and_all_of_the_help(prefix, options):
    groff = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", prefix / "share/man/man1/ophost.1"]
    page = subprocess.run(groff, capture_output=True, text=True, check=True)
    assert page.stderr == ""
    sections = re.split(r"^   ophost (\w+) ", page.stdout, flags=re.MULTILINE)
    sections = dict(zip(sections[1::2], sections[2::2], strict=True))
    assert list(sections) == list(options) and len(options["serve"]) > 10
    for command, section in sections.items():
        for option, meaning in options[command]:
            assert f"{option} {meaning}" in " ".join(section.split())
    assert (
        "\n              ophost run halve.onnxtxt -p ./halve.so -i 'x=[1, 2, 3]'\n" in page.stdout
    )


def type_in(shell, keys, folder):
    """What an interactive shell prints on a terminal on which `keys` are typed."""
    ours, theirs = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "HOME": folder.parent, "TERM": "dumb"}
    with subprocess.Popen(
        ["setsid", "--ctty", "--wait", *shell],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=folder,
        env=environment,
    ):
        os.close(theirs)
        os.write(ours, keys.encode())
        printed = b""
        try:
            while True:
                printed += os.read(ours, 4096)
        except OSError:  # the shell has closed the terminal
            os.close(ours)
    return printed.decode()


def press_tab(shell, setup, lines, folder):
    keys = f"{setup}\nophost() {{ printf '%s<%s>\\n' got \"$*\"; }}\n"
    keys += "".join(f"ophost {line}\t\n" for line in lines) + "exit\n"
    return [line.rstrip("/") for line in re.findall("got<(.*)>", type_in(shell, keys, folder))]


def in_bash(share, lines, folder):
    setup = f"source {share}/bash-completion/completions/ophost"
    return press_tab(["bash", "--norc", "-i"], setup, lines, folder)


def in_zsh(share, lines, folder):
    setup = f"fpath+=({share}/zsh/site-functions); autoload compinit; compinit -u -D"
    return press_tab(["zsh", "-f", "-i"], setup, lines, folder)


def in_fish(share, lines, folder):
    script = f"source {share}/fish/vendor_completions.d/ophost.fish"
    script += "".join(f"; complete -C 'ophost {line}'; echo END" for line in lines)
    environment = {"PATH": os.environ["PATH"], "HOME": folder.parent}
    printed = subprocess.check_output(
        ["fish", "--no-config", "-c", script], cwd=folder, env=environment, text=True
    )
    completed = []
    for line, offers in zip(lines, printed.split("END\n"), strict=False):
        *start, last = line.split(" ")
        words = {offer.split("\t")[0].rstrip("/") for offer in offers.splitlines()}
        words = [word for word in words if word.startswith(last)]  # it also offers loose matches
        completed.append(" ".join([*start, words[0] if len(words) == 1 else last]))
    return completed


COMPLETIONS = {
    "ins": "inspect",
    "--ver": "--version",
    "mod": "mod",
    "run --prof": "run --profile",
    "check --prof": "check --prof",
    "serve --tok": "serve --token-file",
    "run mod": "run model.onnx",
    "run two": "run two words.onnx",
    "run model.onnx -p plu": "run model.onnx -p plugin.so",
    "run model.onnx -i x=val": "run model.onnx -i x=values.npy",
    "run model.onnx -o out": "run model.onnx -o outputs",
    "run model.onnx --watch=out": "run model.onnx --watch=outputs",
    "run model.onnx --threads mod": "run model.onnx --threads mod",
    "compare outputs out": "compare outputs outputs",
    "new mod": "new mod",
}


@pytest.mark.parametrize("complete", [in_bash, in_zsh, in_fish])
def test_a_shell_completes_commands_options_and_paths(prefix, tmp_path, complete):
    folder = tmp_path / "work"
    (folder / "outputs").mkdir(parents=True)
    for name in ["model.onnx", "two words.onnx", "plugin.so", "values.npy", "outline.txt"]:
        (folder / name).touch()
    assert complete(prefix / "share", list(COMPLETIONS), folder) == list(COMPLETIONS.values())
