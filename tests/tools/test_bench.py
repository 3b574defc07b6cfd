"""The benchmark harness, on sides whose costs are made up."""

import importlib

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
