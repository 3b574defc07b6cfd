"""The headers keep their layouts and names, and the C tests of version 1 leave nothing out."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from .declarations import Declarations, functions, public_names, text_of

HERE = Path(__file__).parent
RELEASED = HERE / "version1" / "include"
needs_clang = pytest.mark.skipif(not shutil.which("clang"), reason="clang is not installed")


def complaints_about_layout(include):
    command = ["cc", "-std=c11", "-fsyntax-only", "-Wpadded", "-Werror", "-I", include]
    result = subprocess.run([*command, HERE / "layout.c"], capture_output=True, text=True)
    assert result.returncode == 0 or result.stderr
    return result.stderr


def unasserted(include):
    declared = Declarations(include)
    wanted = {*declared.constants, *declared.structs}
    wanted |= {f"{name}.{field}" for name, fields in declared.structs.items() for field in fields}
    text = text_of(HERE / "layout.c")
    fields = re.findall(r"^FIELD\((\w+), \d+, (\w+),", text, re.MULTILINE)
    others = re.findall(r"^(?:CONSTANT|SIZE)\((\w+),", text, re.MULTILINE)
    return wanted - {*others, *map(".".join, fields)}


@pytest.fixture
def edited(prefix, tmp_path):
    """A copy of the installed headers, with one change."""

    def edit(header, old, new):
        include = shutil.copytree(prefix / "include", tmp_path / "include")
        path = include / "ophost" / header
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        return include

    return edit


def test_every_assert_holds_and_no_struct_has_padding(prefix):
    assert complaints_about_layout(prefix / "include") == ""


@needs_clang
def test_everything_has_an_assert(prefix):
    assert unasserted(prefix / "include") == set(), "add these to tests/compatibility/layout.c"


@pytest.mark.parametrize(
    ("header", "old", "new", "complaint"),
    [
        ("plugin.h", "    const char *doc;", "    void *new; const char *doc;", "oph_op.doc"),
        ("plugin.h", "(*scratch)(oph_call *call, u", "(*scratch)(oph_call *call, ", "api.scratch"),
        ("tensor.h", "OPH_MAX_RANK = 32", "OPH_MAX_RANK = 64", "OPH_MAX_RANK has changed"),
        ("host.h", "} oph_node;", "    int32_t new;\n} oph_node;", "padding"),
    ],
)
def test_a_planted_change_is_named(edited, header, old, new, complaint):
    assert complaint in complaints_about_layout(edited(header, old, new))


@needs_clang
def test_a_planted_addition_needs_an_assert(edited):
    new = "    int64_t new;\n} oph_node;\nenum { OPH_NEW };"
    assert unasserted(edited("host.h", "} oph_node;", new)) == {"oph_node.new", "OPH_NEW"}


def test_every_released_name_is_still_declared(prefix):
    released = public_names(RELEASED)
    assert {"oph_f32", "oph_assert_ok", "OPH_PLUGIN"} <= released
    assert released - public_names(prefix / "include") == set()


@pytest.mark.parametrize(
    ("library", "header"), [("libophost", "host.h"), ("libophost-bridges", "bridges.h")]
)
def test_a_library_exports_its_header_and_version_1_is_closed(prefix, library, header):
    path = prefix / "lib" / f"{library}.so"
    assert f"soname: [{library}.so.1]" in subprocess.check_output(
        ["readelf", "-d", path], text=True
    )
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", path], text=True)
    nodes = dict(re.findall(r" [^A ] (\w+)(?:@@(\S+))?", listing))
    public = {name for name, node in nodes.items() if node != "OPHOST_PRIVATE"}
    assert public == functions(prefix / "include/ophost" / header), f"see {library}.map"
    first = {name for name, node in nodes.items() if node == "OPHOST_1.0"}
    assert first == functions(RELEASED / "ophost" / header), "a new function needs a new node"


def test_the_old_program_calls_every_function(build_dir):
    program = build_dir / "tests/compatibility/program_version1"
    listing = subprocess.check_output(["nm", "--dynamic", "--undefined-only", program], text=True)
    declared = functions(RELEASED / "ophost/host.h") | functions(RELEASED / "ophost/bridges.h")
    assert set(re.findall(r"\b(oph_\w+)@OPHOST_1\.0", listing)) == declared


@needs_clang
def test_the_old_plugin_calls_every_slot_and_sets_every_field():
    structs = Declarations(RELEASED).structs
    source = text_of(HERE / "version1/plugin.c") + text_of(HERE / "version1/device.c")
    used = set(re.findall(r"api->(\w+)", source))
    helpers = re.findall(
        r"^static inline .*?(oph_\w+)\((.*?)^}",
        text_of(RELEASED / "ophost/plugin.h"),
        re.MULTILINE | re.DOTALL,
    )
    for helper, body in helpers:
        if f"{helper}(" in source + text_of(HERE / "version1/frozen.h"):
            used.update(re.findall(r"api->(\w+)", body))
    assert used == set(structs["oph_api"])
    for name in ("oph_plugin", "oph_op", "oph_kernel", "oph_resource_type", "oph_device"):
        values = "".join(re.findall(rf"const {name} \w+ = (.*?);", source, re.DOTALL))
        assert set(re.findall(r"\.(\w+) = ", values)) == set(structs[name]), name
