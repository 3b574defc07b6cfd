"""Runs clang-tidy in parallel on every C and C++ file of a build. Usage: tidy.py BUILD

A file that passed is not checked again until it, a header that it includes, its flags, the checks
or clang-tidy itself have changed."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ophost" / "tidy"
# Flags that name outputs, and take a value.
OUTPUT_FLAGS = {"-o", "-MF", "-MQ"}
GCC_ONLY_FLAGS = {"-fno-reorder-blocks-and-partition"}


def compile_flags(build: Path) -> dict[Path, list[str]]:
    """The flags of each of the checkout's sources, as its first target compiles it."""
    found: dict[Path, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = (build / entry["file"]).resolve()
        if source.suffix not in (".c", ".cc") or source.is_relative_to(build):
            continue
        words = shlex.split(entry["command"])
        first = next(index for index, word in enumerate(words) if word.startswith("-"))
        flags = [
            word
            for before, word in zip(words[first - 1 :], words[first:], strict=False)
            if before not in OUTPUT_FLAGS
            and word not in {*OUTPUT_FLAGS, *GCC_ONLY_FLAGS, "-c", "-MD", entry["file"]}
        ]
        found.setdefault(source, [*flags, "-Wno-unknown-warning-option"])
    return found


def fingerprint(build: Path, source: Path, flags: list[str], version: str) -> str:
    """Inlines the headers without expanding anything, since comments and macros count too."""
    command = ["clang", "-E", "-frewrite-includes", "-w", *flags, str(source)]
    text = subprocess.run(command, cwd=build, capture_output=True, text=True, check=True).stdout
    settings = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)]
    parts = [version, *flags, text, *(path.read_text() for path in settings if path.exists())]
    return hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def passes(build: Path, source: Path, flags: list[str], version: str) -> bool:
    mark = PASSED / fingerprint(build, source, flags, version)
    if mark.exists():
        return True
    command = ["clang-tidy", "--quiet", str(source), "--", *flags]
    result = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stdout + result.stderr, flush=True)
        return False
    mark.touch()
    return True


def main(build: Path) -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output(["clang-tidy", "--version"], text=True)
    sources = compile_flags(build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda path: passes(build, path, sources[path], version), sources))
    print(f"clang-tidy: {sum(results)} of {len(results)} files pass")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
