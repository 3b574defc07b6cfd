"""Writes the records of a run into the tables of a Markdown page.

A line of a table is found by its first cell, so names are unique over all suites. A row that the
page lacks goes next to its neighbour in the same suite.
"""

from .report import SCALES, Record, cost_text, ratio_text, target_text

WIDE_SPREAD = 0.25


class PageError(Exception):
    """The records cannot go into the page."""


def table_line(cells: list[str]) -> str:
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)


def cells_of(record: Record) -> list[str]:
    figures = record["ours"], record["peer"]
    ours, peer = (cost_text(figure["median"], SCALES[record["unit"]]) for figure in figures)
    mark = " †" * any(figure["spread"] > WIDE_SPREAD for figure in figures)
    target = target_text(record) + ", **missed**" * (record["status"] == "missed")
    return [
        record["name"],
        ours,
        f"{record['peer_name']}: {peer}",
        ratio_text(record) + mark,
        target,
    ]


def find_line(lines: list[str], name: str) -> int | None:
    return next((at for at, line in enumerate(lines) if line.startswith(f"| {name} |")), None)


def write_suite(lines: list[str], records: list[Record]) -> None:
    places = [find_line(lines, record["name"]) for record in records]
    at = next((place for place in places if place is not None), None)
    if at is None:
        name, suite = records[0]["name"], records[0]["suite"]
        raise PageError(f'no table has a row of the suite "{suite}"; start one with "| {name} |"')
    for record in records:
        if (place := find_line(lines, record["name"])) is None:
            lines.insert(place := at, "")
        lines[place] = table_line(cells_of(record))
        at = place + 1
        for row in record["details"]:
            cells = list(row.values())
            if (place := find_line(lines, cells[0])) is not None:
                lines[place] = table_line(cells)


def rewrite_tables(page: str, records: list[Record]) -> str:
    """Rows that were skipped, failed or are not among the records keep their lines."""
    lines = page.split("\n")
    measured = [record for record in records if record["ratio"] is not None]
    for suite in dict.fromkeys(record["suite"] for record in measured):
        write_suite(lines, [record for record in measured if record["suite"] == suite])
    return "\n".join(lines)
