"""Flags, routes, metrics, ops, JSON members, variables and Python's names stay as released."""

import pytest

from . import interfaces

NAMES = [
    pytest.param(name, marks=[pytest.mark.full] if name == "frameworks" else [])
    for name in interfaces.LISTS
]


@pytest.mark.parametrize("name", NAMES)
def test_an_interface_is_as_stored(build_dir, name):
    today, stored = set(interfaces.LISTS[name](build_dir)), interfaces.stored(name)
    assert today
    complaints = [f"gone or changed: {line}" for line in sorted(stored - today)]
    complaints += [f"new: {line}" for line in sorted(today - stored)]
    if stored - today:
        complaints.append("What was released must keep working; docs/abi.md says how to change it.")
    elif complaints:
        complaints.append("If these are to be kept for good, run tests/compatibility/record.")
    if complaints:
        pytest.fail("\n".join(complaints), pytrace=False)


def released(a, b=1, *, c=None): ...


@pytest.mark.parametrize(
    ("function", "is_break"),
    [
        (lambda a, b=1, d=2, *, e=3, c=None: None, False),
        (lambda a, d=2, b=1, *, c=None: None, True),
        (lambda a, b=2, *, c=None: None, True),
        (lambda z, b=1, *, c=None: None, True),
        (lambda a, b=1, *, c=None, d: None, True),
        (lambda a, b=1: None, True),
    ],
)
def test_a_line_goes_just_when_a_python_call_would_break(function, is_break):
    before, after = (set(interfaces.parameters("f", each)) for each in (released, function))
    assert bool(before - after) == is_break
