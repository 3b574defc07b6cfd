"""The benchmark harness, on sides whose costs are made up."""

import importlib
import json

import numpy as np
import pytest


@pytest.fixture
def row(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "tools/bench")
    return importlib.import_module("harness.row")


@pytest.mark.parametrize(("target", "status"), [(5, "met"), (6, "missed"), (None, "measured")])
def test_sides_take_turns_and_the_ratio_is_of_medians(row, target, status):
    turns = []

    def side(name, costs):
        return row.Side(lambda: 1, lambda: turns.append(name) or costs.pop())

    sides = side("ours", [1, 2, 90]), side("peer", [10, 10, 0])
    outcome = row.run_row(row.Row("", "", target, lambda: sides, rounds=3))
    assert (outcome.ratio, outcome.status) == (5, status)
    assert turns == ["ours", "peer", "peer", "ours", "ours", "peer"]


@pytest.mark.parametrize("peer", [[1.0, 2.5], [1.0], np.array([[1.0, 2.0]]), {"y": 1}])
def test_sides_that_disagree_are_not_measured(row, peer):
    sides = row.timed(lambda: [1.0, 2.0]), row.timed(lambda: peer)
    outcome = row.run_row(row.Row("", "", 1, lambda: sides, same=row.close(1e-3)))
    assert (outcome.status, outcome.ratio) == ("failed", None)


def test_a_missing_peer_skips_the_row_and_says_why(row):
    harness = importlib.import_module("harness")
    outcome = row.run_row(row.Row("", "", 1, lambda: harness.require_program("no-peer", "peers")))
    assert (outcome.status, outcome.note) == ("skipped", "no-peer is missing; install peers")


@pytest.mark.parametrize(("cost", "status"), [(499, "met"), (500, "missed")])
def test_a_limit_is_on_our_own_cost(row, cost, status):
    sides = row.Side(tuple, lambda: cost), row.Side(tuple, lambda: 9000)
    assert row.run_row(row.Row("", "", None, lambda: sides, limit=500)).status == status


def test_added_memory_counts_a_peak_that_has_passed_and_none_from_before(row):
    added_bytes = importlib.import_module("harness").added_bytes
    assert np.ones(64 << 20, np.uint8).all()
    total, added = added_bytes(lambda: np.ones(16 << 20, np.uint8).sum())
    assert total == 16 << 20
    assert 15 << 20 < added < 24 << 20


PAGE = """Prose | stays.

| Work | Ours | Peer | Ratio | Target |
|---|---|---|---|---|
| Old | 1 s | them: 1 s | 1.00 | |
| Other suite | 1 s | them: 2 s | 2.0 | |

| Side | p50 |
|---|---|
| ours | 9 ms |
"""


@pytest.fixture
def publish(row):
    page, report = (importlib.import_module(f"harness.{name}") for name in ("page", "report"))

    def rewrite(*rows):
        records = [report.record_of("suite", row.run_row(each)) for each in rows]
        return page.rewrite_tables(PAGE, json.loads(json.dumps(records)))

    return rewrite


def test_publishing_rewrites_the_rows_of_a_run_and_no_others(row, publish):
    def made(name, target, ours, peer, details=None, **options):
        sides = row.Side(tuple, ours.pop, details=details), row.Side(tuple, lambda: peer)
        return row.Row(name, "them", target, lambda: sides, rounds=len(ours), **options)

    def missing():
        raise row.Skipped("no peer")

    assert publish(
        made("First", None, [393_000], 20 << 20, unit="B", limit=500_000),
        made("Old", 0.8, [1e-6, 2e-6, 3e-6], 1.598e-6, lambda: {"Side": "ours", "p50": "1 ms"}),
        made("Last", 10, [5.194e-9], 706e-9),
        row.Row("Other suite", "them", 1, missing),
    ) == PAGE.replace("9 ms", "1 ms").replace(
        "| Old | 1 s | them: 1 s | 1.00 | |\n",
        "| First | 384 KiB | them: 20 MiB | 53 | under 500 KB |\n"
        "| Old | 2 µs | them: 1.6 µs | 0.799 † | 0.8, **missed** |\n"
        "| Last | 5.19 ns | them: 706 ns | 136 | 10 |\n",
    )


def test_a_row_that_failed_is_not_published(row, publish):
    sides = row.Side(lambda: 1, lambda: 1), row.Side(lambda: 2, lambda: 5)
    assert publish(row.Row("Old", "them", 1, lambda: sides)) == PAGE


def test_a_suite_with_no_table_says_how_to_start_one(row, publish):
    side = row.Side(tuple, lambda: 1)
    with pytest.raises(importlib.import_module("harness.page").PageError, match=r'"\| New \|"'):
        publish(row.Row("New", "them", 1, lambda: (side, side)))
