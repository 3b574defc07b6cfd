"""Builds plugins and their libraries from a few lines of source, with no flags but those given."""

import subprocess

import numpy as np
import ophost
import pytest

PLUGIN = """
#include <ophost/plugin.h>
%s
static oph_code compute(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = %s;
    return OPH_OK;
}
static const oph_op op = {sizeof op, "Get(unused: int64[]) -> (y: int64[])", "", compute};
OPH_PLUGIN("%s", &op)
"""


class Builder:
    def __init__(self, folder, include):
        self.folder, self.include = folder, include

    def library(self, name, source, *flags, compiler="cc"):
        """Builds the file under another name, and renames it into place."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        language = "c++" if compiler.endswith("++") else "c"
        command = [compiler, "-shared", "-fPIC", f"-I{self.include}", "-o", "built"]
        command += ["-x", language, "-", "-x", "none", f"-L{path.parent}", *flags]
        subprocess.run(command, input=source, text=True, cwd=self.folder, check=True)
        return (self.folder / "built").rename(path)

    def plugin(self, name, definitions, expression, *flags, domain="a", compiler="cc"):
        """A plugin whose one op gives the value of the expression."""
        source = PLUGIN % (definitions, expression, domain)
        return self.library(name, source, *flags, compiler=compiler)


@pytest.fixture
def build(tmp_path, prefix):
    return Builder(tmp_path, prefix / "include")


@pytest.fixture(scope="session")
def get():
    """Loads such a plugin, by default in a new host, and gives its value."""
    return lambda path, host=None: int(
        (host or ophost.Host()).load_op_library(path).get(np.int64(0))
    )
