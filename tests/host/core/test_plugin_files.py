"""The rarer reasons why a file is no plugin. tests/tools/test_inspect.py has the common ones."""

import struct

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
