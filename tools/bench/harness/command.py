"""The command line of the benchmarks: runs the suites' rows, or publishes the JSON of a run."""

import argparse
import importlib
import json
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from .page import PageError, rewrite_tables
from .report import Record, record_of, record_text
from .row import Outcome, run_row
from .workspace import PREFIX, ROOT, Workspace

SUITES = Path(__file__).resolve().parent.parent / "suites"
PAGE = ROOT / "docs" / "benchmarks.md"


def run_suite(name: str, only: str) -> Iterator[Outcome]:
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ophost-bench-"))
        suite = importlib.import_module(f"suites.{name}")
        for row in suite.rows(Workspace(Path(scratch), cleanup)):
            if only.lower() not in row.name.lower():
                continue
            try:
                yield run_row(row)
            except Exception as error:  # one broken peer must not end a long run
                traceback.print_exc()
                yield Outcome(row, "failed", f"{type(error).__name__}: {error}")


def status_of(records: list[Record]) -> int:
    return int(any(record["status"] == "failed" for record in records))


def run_suites(names: list[str], only: str, as_json: bool) -> int:
    if not PREFIX.is_dir():
        sys.exit(f"bench: {PREFIX} is missing; run tools/test first")
    sys.path.insert(0, str(PREFIX / "python"))
    progress = sys.stderr if as_json else sys.stdout
    records: list[Record] = []
    try:
        for name in names:
            print(name, file=progress, flush=True)
            start = time.monotonic()
            for outcome in run_suite(name, only):
                records.append(record_of(name, outcome))
                print(record_text(records[-1]), file=progress, flush=True)
            print(f"  in {time.monotonic() - start:.0f} s", file=progress, flush=True)
    finally:  # Ctrl-C must not cost the rows that are done
        if as_json:
            print(json.dumps(records, indent=2))
    return status_of(records)


def publish(path: Path) -> int:
    try:
        records = json.loads(path.read_text())
        text = rewrite_tables(PAGE.read_text(), records)
    except (OSError, ValueError, PageError) as error:
        sys.exit(f"bench: {path}: {error}")
    except (KeyError, TypeError):
        sys.exit(f"bench: {path} is not what --json prints")
    partial = PAGE.with_suffix(".part")
    partial.write_text(text)
    partial.replace(PAGE)
    for record in records:
        if record["status"] in ("missed", "skipped", "failed"):
            print(f"{record['status']}: {record['name']}")
    return status_of(records)


def run_command(arguments: list[str]) -> int:
    known = sorted(path.stem for path in SUITES.glob("[a-z]*.py"))
    parser = argparse.ArgumentParser(
        prog="tools/bench/run",
        description="Runs ours and a peer in turns, and prints the peer's cost over ours.",
        epilog="The exit status is 1 if a row fails, as when its sides give different results.",
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(known)}")
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose name has this")
    parser.add_argument("--json", action="store_true", help="print the rows as a JSON array")
    parser.add_argument(
        "--publish",
        type=Path,
        metavar="FILE",
        help=f"run nothing; write the rows that --json printed into {PAGE.relative_to(ROOT)}",
    )
    options = parser.parse_args(arguments)
    for name in set(options.suites) - set(known):
        parser.error(f'no suite "{name}"; there are: {", ".join(known)}')
    if not options.publish:
        return run_suites(options.suites or known, options.only, options.json)
    if options.suites or options.only or options.json:
        parser.error("--publish takes all the rows in its file, and no other argument")
    return publish(options.publish)
