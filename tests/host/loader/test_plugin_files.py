"""The rarer reasons why a file is no plugin. tests/tools/test_inspect.py has the common ones."""

import struct

import ophost
import pytest


def with_half_word(offset, value):
    return lambda data: data[:offset] + struct.pack("<H", value) + data[offset + 2 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "the file is empty"),
        (lambda data: data[:20], "the file is truncated: it has 20 bytes"),
        (with_half_word(16, 1), "it is an ELF file but not a shared object"),
        (with_half_word(18, 243), "another architecture, RISC-V (64-bit)"),
        (with_half_word(18, 9999), "another architecture, ELF machine 9999"),
    ],
)
def test_a_damaged_file(cli, halve_so, tmp_path, damage, message):
    (tmp_path / "bad.so").write_bytes(damage(halve_so.read_bytes()))
    assert message in cli("inspect", tmp_path / "bad.so", status=1).stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("void *oph_plugin_entry(void *api) { return 0; }", "oph_plugin_entry returned NULL"),
        ("void *gone(void); void *oph_plugin_entry(void *api) { return gone(); }", "symbol: gone"),
    ],
)
def test_a_shared_object_that_is_no_working_plugin(cli, compile_plugin, tmp_path, source, message):
    (tmp_path / "bad.c").write_text(source)
    assert message in cli("inspect", compile_plugin(tmp_path / "bad.c"), status=1).stderr


def test_statics_that_would_outlive_a_reload_are_warned_of(cli, root, compile_plugin, tmp_path):
    (tmp_path / "unique.cc").write_text(
        "inline int &counter() { static int count; return count; }\n"
        "int next() { return ++counter(); }\n"
    )
    plugin = compile_plugin(root / "sdk" / "examples" / "halve.c", tmp_path / "unique.cc")
    result = cli("inspect", plugin)
    assert "STB_GNU_UNIQUE symbols such as _ZZ7countervE5count" in result.stdout + result.stderr


def blanked(data, start, end):
    return data[:start] + bytes(len(data[start:end])) + data[end:]


@pytest.mark.parametrize("flags", ["-O0", "-O2 -s -fuse-ld=gold", "-Wl,--hash-style=sysv,-z,now"])
def test_a_half_written_file_is_refused_or_else_works(build, get, flags):
    """Its constants are in its code, since zeros in data cannot be told from the data's own."""
    source = """
    #include <stdlib.h>
    static volatile int early;
    __attribute__((constructor)) static void start(void) { early = 1; }
    int step(int x) { return abs(x) + early + !getenv("UNSET_VARIABLE"); }"""
    whole = build.plugin("whole.so", source, "step(-5)", *flags.split()).read_bytes()
    starts = range(0, len(whole), 256)
    cut = [whole[:start] for start in starts]
    tails = [blanked(whole, start, len(whole)) for start in range(0, len(whole) - 64, 100)]
    holes = [blanked(whole, start, start + size) for start in starts for size in (256, 4096)]
    for i, data in enumerate(cut + tails + [data for data in holes if data != whole]):
        path = build.folder / f"part{i}.so"
        path.write_bytes(data)
        try:
            assert get(path) == 7 and i >= len(cut + tails)
        except ophost.Error as error:
            assert path.name in str(error)


def test_a_file_without_section_headers_loads_unless_its_tail_is_zeros(build, get):
    whole = with_half_word(60, 0)(build.plugin("whole.so", "", "7").read_bytes())
    for start in [*range(1024, len(whole), 48), len(whole)]:
        path = build.folder / f"part{start}.so"
        path.write_bytes(blanked(whole, start, len(whole)))
        try:
            assert get(path) == 7
        except ophost.Error as error:
            assert path.name in str(error) and start < len(whole)
