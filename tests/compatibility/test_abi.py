"""abidiff finds no break between each library and its baseline, and would find one."""

import platform
import shutil

import pytest

from . import abi

pytestmark = pytest.mark.skipif(not shutil.which("abidiff"), reason="abidiff is not installed")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the baselines are of x86-64")
def test_the_libraries_match_their_baselines(root, build_dir, prefix):
    for name in abi.LIBRARIES:
        baseline = (abi.BASELINES / f"{name}.abi").read_text()
        assert baseline.count("<elf-symbol ") == baseline.count(" elf-symbol-id=") > 0
        assert 'path="/' not in baseline
        description = abi.describe(abi.build_library(name, build_dir / "abi"), prefix / "include")
        if report := abi.breaks(baseline, description):
            pytest.fail(f"{name} would break its users:\n{report}", pytrace=False)
        if report := abi.differences(baseline, description):
            pytest.fail(
                f"{name} has grown; run tests/compatibility/record\n{report}", pytrace=False
            )


HEADER = """
typedef struct hidden hidden;
typedef struct frozen { long first; /* frozen */ } frozen;
typedef struct sized { unsigned long size; /* middle */ frozen *inner; long last; /* end */ } sized;
"""
SOURCE = """
#include "include/toy.h"
struct hidden { /* hidden */ long secret; };
long use(hidden *object, const sized *options, int count) { return object->secret + count; }
void other(void) {}
"""


@pytest.fixture
def describe_toy(tmp_path):
    """Describes a small library, after replacing pieces of its source."""

    def describe(changes):
        (tmp_path / "include").mkdir(exist_ok=True)
        for name, text in {"include/toy.h": HEADER, "toy.c": SOURCE}.items():
            for old, new in changes.items():
                text = text.replace(old, new)
            (tmp_path / name).write_text(text)
        abi.run("cc", "-g", "-shared", "-fPIC", tmp_path / "toy.c", "-o", tmp_path / "toy.so")
        return abi.describe(tmp_path / "toy.so", tmp_path / "include")

    return describe


APPENDED = {"/* end */": "long appended;"}


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"void other(void) {}": ""}, "other"),
        ({"int count": "long count"}, "use"),
        ({"/* middle */": "long inserted;"}, "sized"),
        ({"long last;": ""}, "sized"),
        ({"/* frozen */": "long appended;"}, "frozen"),
        (APPENDED | {"long last": "double last"}, "last"),
        (APPENDED | {"long first": "int first"}, "first"),
    ],
)
def test_a_planted_break_is_named(describe_toy, changes, named):
    assert named in abi.breaks(describe_toy({}), describe_toy(changes))


@pytest.mark.parametrize("changes", [APPENDED, {"void other": "void added(void) {} void other"}])
def test_an_addition_is_no_break_but_is_seen(describe_toy, changes):
    baseline, description = describe_toy({}), describe_toy(changes)
    assert abi.breaks(baseline, description) == ""
    assert abi.differences(baseline, description)


def test_an_opaque_type_may_change(describe_toy):
    assert abi.differences(describe_toy({}), describe_toy({"/* hidden */": "int more;"})) == ""
