"""Each plugin and generation runs the libraries that it ships."""

import ctypes
import os
import shutil

import ophost
import pytest

ORIGIN = "-Wl,-rpath,$ORIGIN"


def helper(build, folder, value, *flags, name="libhelper.so"):
    return build.library(f"{folder}/{name}", f"int helper(void) {{ return {value}; }}", *flags)


def user(build, folder, *flags):
    name = f"{folder}/{folder}.so"
    return build.plugin(name, "int helper(void);", "helper()", "-lhelper", *flags, domain=folder)


@pytest.mark.parametrize("soname", [[], ["-Wl,-soname,libhelper.so"]])
@pytest.mark.parametrize(
    "path", [ORIGIN, "-Wl,--disable-new-dtags,-rpath,/nowhere:${{ORIGIN}}/.", "-Wl,-rpath,{}"]
)
def test_two_libraries_of_one_name(build, get, soname, path):
    host, plugins = ophost.Host(), []
    for folder, value in ("one", 1), ("two", 2):
        helper(build, folder, value, *soname)
        plugins.append(user(build, folder, path.format(build.folder / folder)))
    assert [get(plugin, host) for plugin in plugins * 2] == [1, 2, 1, 2]


def chain(build, folder, value):
    """The helper's constructor needs the inner library's to have run."""
    start = "static int seen; __attribute__((constructor)) static void start(void) { seen = %s; }"
    build.library(f"{folder}/libinner.so", start % value + "int inner(void) { return seen; }")
    middle = "int inner(void);" + start % "inner()" + "int helper(void) { return seen; }"
    if not (build.folder / folder / "libhelper.so").exists():
        build.library(f"{folder}/libhelper.so", middle, "-linner", ORIGIN)
    return user(build, folder, "-Wl,--no-as-needed", "-linner", ORIGIN)


def test_libraries_of_one_name_that_are_needed_indirectly(build, get):
    assert [get(chain(build, folder, len(folder))) for folder in ("a", "bb")] == [1, 2]


def test_a_namesake_in_the_process_does_not_stand_in(build, get):
    source = "int widespread(void) { return %d; }"
    flags = ["-Wl,-soname,libwide.so.1"]
    ctypes.CDLL(build.library("libwide.so.1", source % 1, *flags), os.RTLD_GLOBAL)
    own = build.library("own/libwide.so.1", source % 2, *flags)
    assert get(build.plugin("own/a.so", "int widespread(void);", "widespread()", own, ORIGIN)) == 2


def test_a_private_library_does_not_stand_in_for_the_system_s(build, get):
    declared = "void *_test_malloc(size_t, const char *, int);"
    expression = '_test_malloc(1, "", 0) != 0'
    own = "void *_test_malloc(void) { return 0; }"
    own = build.library("own/libcmocka.so.0", own, "-Wl,-soname,libcmocka.so.0")
    first = build.plugin("own/a.so", declared, expression, own, ORIGIN)
    second = build.plugin("a.so", declared, expression, "-lcmocka")
    assert [get(first), get(second)] == [0, 1]


def test_one_file_is_shared_by_two_plugins_and_the_process(build, get):
    library = build.library("libcount.so", "int count; int next(void) { return ++count; }")
    plugins = [
        build.plugin(f"{name}.so", "int next(void);", "next()", "-lcount", ORIGIN) for name in "ab"
    ]
    assert [get(plugins[0]), get(plugins[1]), ctypes.CDLL(library).next()] == [1, 2, 3]


def test_a_library_that_calls_back_reaches_each_plugin(build, get):
    helper(build, "p", "({ int callback(void); callback(); })")
    for value in 1, 2:
        source = f"int helper(void); int callback(void) {{ return {value}; }}"
        assert get(build.plugin(f"p/{value}.so", source, "helper()", "-lhelper", ORIGIN)) == value


@pytest.mark.parametrize("new_host", [False, True])
def test_a_changed_library_alone_gives_new_code(build, get, new_host):
    host = ophost.Host(reload=True)
    helper(build, "p", 0)
    plugin = user(build, "p", ORIGIN)
    for value in 1, 2, 3:
        helper(build, "p", value)
        assert get(plugin, ophost.Host() if new_host else host) == value


def test_a_reload_reaches_a_library_behind_one_that_has_not_changed(build, get):
    host = ophost.Host(reload=True)
    assert [get(chain(build, "p", value), host) for value in (1, 2, 3, 3)] == [1, 2, 3, 3]
    assert host.load_op_library(build.folder / "p/p.so").generation == 3


def test_a_plugin_is_known_by_its_contents_and_those_of_its_libraries(build, get):
    host = ophost.Host()
    helper(build, "p", 1)
    library = host.load_op_library(user(build, "p", ORIGIN))
    for folder in "same", "other":
        shutil.copytree(build.folder / "p", build.folder / folder)
    shutil.rmtree(build.folder / "p")
    assert host.load_op_library(build.folder / "same/p.so") is library
    helper(build, "other", 2)
    with pytest.raises(ophost.Error, match=r"already registered .* other libraries .*libhelper.so"):
        get(build.folder / "other/p.so", host)


@pytest.mark.parametrize("reload", [False, True])
@pytest.mark.parametrize("beside", ["real", "links"])
def test_a_link_finds_libraries_beside_the_file_or_else_beside_itself(build, get, reload, beside):
    name = f"lib{beside}{reload}.so"
    library = helper(build, "real", 5, name=name)
    plugin = build.plugin("real/a.so", "int helper(void);", "helper()", f"-l:{name}", ORIGIN)
    (build.folder / "links").mkdir()
    (build.folder / "links/a.so").symlink_to(plugin)
    library.rename(build.folder / beside / name)
    assert get(build.folder / "links/a.so", ophost.Host(reload=reload)) == 5


def test_a_library_for_another_machine_is_passed_over(build, get):
    foreign = helper(build, "p/first", 1)
    foreign.write_bytes(foreign.read_bytes()[:18] + b"\x16" + foreign.read_bytes()[19:])
    helper(build, "p", 2)
    assert get(user(build, "p", "-Wl,-rpath,$ORIGIN/first:$ORIGIN")) == 2


def test_a_half_written_library_is_refused_by_name(build, get):
    library = helper(build, "p", 1)
    plugin = user(build, "p", ORIGIN)
    library.write_bytes(library.read_bytes()[:5000])
    with pytest.raises(ophost.Error, match=r"its library .*libhelper.so: the file is truncated"):
        get(plugin)


def test_a_library_that_was_changed_in_place_is_refused_by_name(build, get):
    host = ophost.Host(reload=True)
    library = helper(build, "p", 1)
    plugin = user(build, "p", ORIGIN)
    assert get(plugin, host) == 1
    with library.open("ab") as file:
        file.write(b"a change that does the mapping no harm")
    with pytest.raises(ophost.Error, match=r"libhelper.so: it was overwritten"):
        get(plugin, host)
