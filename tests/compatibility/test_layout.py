"""The headers keep their layouts and names, and the C tests of each release leave nothing out."""

import re
import shutil
import subprocess

import pytest

from .declarations import Declarations, functions, public_names, text_of
from .releases import HERE, NEWEST, RELEASES, up_to

each_release = pytest.mark.parametrize("release", RELEASES)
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


def added(release, find):
    """What `find` gives for the release's headers, and not for those of the one before."""
    *earlier, found = (find(HERE / each / "include") for each in up_to(release)[-2:])
    return found.difference(*earlier)


def sources(release, *names):
    return "".join(text_of(HERE / each / name) for each in up_to(release) for name in names)


@each_release
def test_every_released_name_is_still_declared(prefix, release):
    released = public_names(HERE / release / "include")
    assert {"oph_f32", "oph_assert_ok", "OPH_PLUGIN"} <= released
    assert released - public_names(prefix / "include") == set()


@pytest.mark.parametrize(
    ("library", "header"), [("libophost", "host.h"), ("libophost-bridges", "bridges.h")]
)
def test_a_library_exports_its_header_and_each_release_is_closed(prefix, library, header):
    path = prefix / "lib" / f"{library}.so"
    assert f"soname: [{library}.so.1]" in subprocess.check_output(
        ["readelf", "-d", path], text=True
    )
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", path], text=True)
    nodes = dict(re.findall(r" [^A ] (\w+)(?:@@(\S+))?", listing))
    public = {name for name, node in nodes.items() if node != "OPHOST_PRIVATE"}
    assert public == functions(prefix / "include/ophost" / header), f"see {library}.map"
    for release, number in RELEASES.items():
        listed = {name for name, node in nodes.items() if node == f"OPHOST_{number}"}
        declared = added(release, lambda include: functions(include / "ophost" / header))
        assert listed == declared, "a new function needs a new node"


@each_release
def test_the_old_program_calls_every_function(build_dir, release):
    program = build_dir / f"tests/compatibility/program_{release}"
    listing = subprocess.check_output(["nm", "--dynamic", "--undefined-only", program], text=True)
    declared = added(
        release, lambda at: functions(at / "ophost/host.h") | functions(at / "ophost/bridges.h")
    )
    assert set(re.findall(rf"\b(oph_\w+)@OPHOST_{RELEASES[release]}$", listing, re.M)) == declared


@needs_clang
@each_release
def test_the_old_plugin_calls_every_slot_and_sets_every_field(release):
    structs = Declarations(HERE / release / "include").structs
    source = sources(release, "plugin.c", "device.c")
    used = set(re.findall(r"api->(\w+)", source))
    helpers = re.findall(
        r"^static inline .*?(oph_\w+)\((.*?)^}",
        text_of(HERE / release / "include/ophost/plugin.h"),
        re.MULTILINE | re.DOTALL,
    )
    for helper, body in helpers:
        if f"{helper}(" in source + text_of(HERE / "version1/frozen.h"):
            used.update(re.findall(r"api->(\w+)", body))
    assert used == set(structs["oph_api"])
    for name in ("oph_plugin", "oph_op", "oph_kernel", "oph_resource_type", "oph_device"):
        values = "".join(re.findall(rf"const {name} \w+ = (.*?);", source, re.DOTALL))
        assert set(re.findall(r"\.(\w+) = ", values)) == set(structs[name]), name


@needs_clang
def test_the_newest_release_uses_each_field_and_constant_that_it_added():
    def patterns(include):
        declared = Declarations(include)
        del declared.structs["oph_api"]  # the helpers call its slots
        fields = {(name, rf"[.>]{it}\b") for name, each in declared.structs.items() for it in each}
        return fields | {("constant", rf"\b{name}\b") for name in declared.constants}

    source = "".join(map(text_of, (HERE / NEWEST).glob("*.c")))
    wanted = added(NEWEST, patterns)
    assert wanted and [each for each in wanted if not re.search(each[1], source)] == []
