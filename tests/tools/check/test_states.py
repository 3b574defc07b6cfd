"""Faults of `save` and `restore`."""

import json
from pathlib import Path

import pytest

# What the check must say of each fault of journal.c.
EXPECTED = {
    "CHANGED_BEFORE_CHECKING": "a `restore` that failed has changed",
    "CHANGED_BY_SAVING": "between a resource and its restored state",
    "COUNT_TRUSTED": "of the data that restore is given",
    "CURSOR_TRUSTED": "while running (compute)",
    "CUT_TO_32_BITS": "between a resource and its restored state",
    "DATA_KEPT": "while running (compute)",
    "EMPTY_REFUSED": "refuses what `save` wrote",
    "FIELD_NOT_SAVED": "between a resource and its restored state",
    "FREED_BEFORE_ALLOCATING": "a `restore` that failed has changed",
    "NOT_CLEARED": "between a resource and its restored state",
    "OLD_ITEMS_LEAKED": "leaked memory",
    "POINTER_SAVED": "used after release",
    "SHORT_HEADER_READ": "of the data that restore is given",
}


@pytest.fixture
def check_states(cli, compile_plugin):
    def check(fault, status):
        plugin = compile_plugin(Path(__file__).with_name("journal.c"), f"-DFAULT={fault}")
        report = json.loads(
            cli("check", "--json", "--only", "states", plugin, status=status).stdout
        )
        return next(row for row in report["checks"] if row["check"] == "states")

    return check


@pytest.mark.sanitized
def test_the_sound_journal_passes(check_states):
    assert check_states("NONE", 0)["result"] == "passed"


@pytest.mark.parametrize("fault", EXPECTED)
def test_the_fault_is_named(check_states, fault):
    assert EXPECTED[fault] in check_states(fault, 1)["message"]


def test_the_steps_end_with_the_restore_that_overran(check_states):
    failure = check_states("COPY_OVERRUN", 1)
    assert "write past a block" in failure["message"]
    assert failure["notes"].splitlines()[-1].endswith("after another state")
