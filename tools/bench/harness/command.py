"""The command line of the benchmarks: finds the suites, runs their rows and prints the report."""

import argparse
import importlib
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .row import Figure, Outcome, run_row
from .workspace import PREFIX, Workspace

SUITES = Path(__file__).resolve().parent.parent / "suites"
SCALES: dict[str, list[tuple[float, str]]] = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")],
    "B": [(2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B")],
}


def run_suite(name: str, only: str) -> Iterator[Outcome]:
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ophost-bench-"))
        suite = importlib.import_module(f"suites.{name}")
        for row in suite.rows(Workspace(Path(scratch), cleanup)):
            if only.lower() in row.name.lower():
                yield run_row(row)


def figure_text(figure: Figure, unit: str) -> str:
    scales = SCALES[unit]
    scale, name = next((entry for entry in scales if figure.median >= entry[0]), scales[-1])
    return f"{figure.median / scale:.4g} {name} (spread {figure.spread:.0%})"


def outcome_text(outcome: Outcome) -> str:
    row = outcome.row
    lines = [f"  {row.name}"]
    if outcome.ours and outcome.peer:
        verdict = "" if row.target is None else f", target {row.target:.3g}: {outcome.status}"
        lines.append(
            f"    ours {figure_text(outcome.ours, row.unit)}, "
            f"{row.peer} {figure_text(outcome.peer, row.unit)}, ratio {outcome.ratio:.2f}{verdict}"
        )
        lines += [f"    {outcome.note}"] if outcome.note else []
    else:
        lines.append(f"    {outcome.status}: {outcome.note}")
    return "\n".join(lines)


def outcome_record(suite: str, outcome: Outcome) -> dict[str, Any]:
    row = outcome.row
    return {
        "suite": suite,
        "name": row.name,
        "peer_name": row.peer,
        "unit": row.unit,
        "ours": outcome.ours and asdict(outcome.ours),
        "peer": outcome.peer and asdict(outcome.peer),
        "ratio": outcome.ratio,
        "target": row.target,
        "status": outcome.status,
        "note": outcome.note,
    }


def run_command(arguments: list[str]) -> int:
    known = sorted(path.stem for path in SUITES.glob("[a-z]*.py"))
    parser = argparse.ArgumentParser(
        prog="tools/bench/run",
        description="Runs ours and a peer in turns, and prints the peer's cost over ours.",
        epilog="The exit status is 1 if the two sides of a row give different results.",
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(known)}")
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose name has this")
    parser.add_argument("--json", action="store_true", help="print the rows as a JSON array")
    options = parser.parse_args(arguments)
    for name in set(options.suites) - set(known):
        parser.error(f'no suite "{name}"; there are: {", ".join(known)}')
    if not PREFIX.is_dir():
        parser.exit(1, f"bench: {PREFIX} is missing; run tools/test first\n")

    sys.path.insert(0, str(PREFIX / "python"))
    progress = sys.stderr if options.json else sys.stdout
    records = []
    for name in options.suites or known:
        print(name, file=progress, flush=True)
        for outcome in run_suite(name, options.only):
            print(outcome_text(outcome), file=progress, flush=True)
            records.append(outcome_record(name, outcome))
    if options.json:
        print(json.dumps(records, indent=2))
    return int(any(record["status"] == "failed" for record in records))
