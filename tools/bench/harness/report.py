"""Outcomes as records, which are the JSON of a run, and records as text."""

from dataclasses import asdict
from typing import Any

from .row import Outcome

Record = dict[str, Any]

SCALES: dict[str, list[tuple[float, str]]] = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "B": [(2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B")],
}
DECIMAL_BYTES: list[tuple[float, str]] = [(10**6, "MB"), (10**3, "KB"), (1, "B")]


def record_of(suite: str, outcome: Outcome) -> Record:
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
        "limit": row.limit,
        "status": outcome.status,
        "note": outcome.note,
        "details": outcome.details,
    }


def cost_text(cost: float, scales: list[tuple[float, str]]) -> str:
    scale, name = next((entry for entry in scales if cost >= entry[0]), scales[-1])
    return f"{float(f'{cost / scale:.3g}'):g} {name}"


def ratio_text(record: Record) -> str:
    """It has more digits where rounding would carry a miss over its target."""
    ratio, target = record["ratio"], record["target"]
    digits = 0 if ratio >= 19.95 else 1 if ratio >= 2 else 2
    while target and ratio < target <= round(ratio, digits):
        digits += 1
    return f"{ratio:.{digits}f}"


def target_text(record: Record) -> str:
    if limit := record["limit"]:
        is_decimal = record["unit"] == "B" and limit % 1024
        return f"under {cost_text(limit, DECIMAL_BYTES if is_decimal else SCALES[record['unit']])}"
    return "" if record["target"] is None else f"{record['target']:.3g}"


def record_text(record: Record) -> str:
    """The lines that a run prints for one row."""
    if record["ratio"] is None:
        return f"  {record['name']}\n    {record['status']}: {record['note']}"
    ours, peer = (
        f"{cost_text(figure['median'], SCALES[record['unit']])} (spread {figure['spread']:.0%})"
        for figure in (record["ours"], record["peer"])
    )
    figures = f"ours {ours}, {record['peer_name']} {peer}, ratio {ratio_text(record)}"
    if target := target_text(record):
        figures += f", target {target}: {record['status']}"
    details = [
        ", ".join(f"{key}: {cell}" for key, cell in row.items()) for row in record["details"]
    ]
    lines = filter(None, [figures, record["note"], *details])
    return "\n    ".join([f"  {record['name']}", *lines])
