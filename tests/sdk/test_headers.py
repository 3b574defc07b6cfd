"""The installed headers compile without warnings in each language, and have no hidden padding."""

import shutil
import subprocess

import pytest

WARNINGS = (
    "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wundef -Wcast-qual -Werror -fsyntax-only"
)
PLUGIN = 'static oph_op op;\nOPH_PLUGIN("domain", &op)\n'


@pytest.fixture
def diagnostics(prefix, tmp_path):
    def compile_text(command, suffix, text):
        compiler, *flags = command.split()
        if not shutil.which(compiler):
            pytest.skip(f"{compiler} is not installed")
        source = tmp_path / f"source{suffix}"
        source.write_text(text)
        words = [compiler, *flags, f"-I{prefix}/include", source]
        result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0 or result.stderr
        return result.stderr

    return compile_text


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("standard", ["c99", "c11"])
def test_as_c(diagnostics, compiler, standard):
    text = f"#include <ophost/plugin.h>\n#include <ophost/host.h>\n{PLUGIN}"
    assert diagnostics(f"{compiler} -std={standard} {WARNINGS}", ".c", text) == ""


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_as_cpp(diagnostics, compiler):
    text = f"#include <ophost/plugin.hpp>\n#include <ophost/host.h>\n{PLUGIN}"
    assert diagnostics(f"{compiler} -std=c++17 {WARNINGS}", ".cc", text) == ""


def test_as_cuda(diagnostics):
    text = """#include <ophost/plugin.hpp>
        #include <ophost/host.h>
        static oph_code compute(oph_call *) { return OPH_OK; }
        static const oph_op op = oph::make_op<compute>("", "");
        OPH_PLUGIN("domain", &op)
    """
    command = "nvcc -std=c++17 -c -Werror all-warnings -Xcompiler -Wall,-Wextra"
    assert diagnostics(command, ".cu", text) == ""


def test_only_a_struct_made_to_have_padding_has_any(diagnostics):
    text = "#include <ophost/host.h>\nstruct control { char byte; int64_t word; };\n"
    lines = diagnostics("gcc -fsyntax-only -Wpadded", ".c", text).splitlines()
    (warning,) = [line for line in lines if "[-Wpadded]" in line]
    assert "source.c:2:" in warning
