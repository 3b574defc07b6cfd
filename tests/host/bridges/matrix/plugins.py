"""Builds the programs' plugins, each once for all the processes that share a folder."""

import fcntl
import os
import shutil
import subprocess

import pytest

from .programs import ROOT

SDK = ROOT / "sdk"


def sources():
    """Those of every example that is a plugin, and of the C templates, which the C++ ones copy."""
    paths = [*SDK.glob("examples/**/*"), *SDK.glob("templates/*/NAME.c")]
    return {
        str(path.relative_to(SDK))
        for path in paths
        if path.is_file() and path.suffix not in (".h", ".md")
        if any(word in path.read_bytes() for word in (b"OPH_PLUGIN(", b"oph_plugin_entry("))
    }


def build(plugin, folder):
    """Gives what `load_op_library` takes. Skips the test if the compiler is missing."""
    if "/" not in plugin:
        return plugin
    source = SDK / plugin
    name = source.parent.name if source.stem == "NAME" else source.stem
    output = folder / f"{name}.so"
    with open(folder / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if source.stem == "NAME":
            source = folder / f"{name}.c"
            source.write_text((SDK / plugin).read_text().replace("@NAME@", name))
        if not output.exists():
            subprocess.run([*command_for(source), "-o", output], check=True)
    return output


def command_for(source):
    common = ["-shared", f"-I{SDK / 'include'}", source]
    compiler, *arguments = {
        ".c": ["cc", "-fPIC", *common, "-Wl,--as-needed", "-lm", "-lyajl"],
        ".cc": ["c++", "-std=c++17", "-fPIC", *common],
        ".cu": ["nvcc", "-arch=sm_80", "-Xcompiler=-fPIC,-fvisibility=hidden", *common],
        ".rs": ["rustc", "--edition=2021", "--crate-type=cdylib", source],
    }[source.suffix]
    path = shutil.which(compiler, path=os.environ["PATH"] + ":/usr/local/cuda/bin")
    if not path:
        pytest.skip(f"{source.name} needs {compiler}, which is not installed")
    return [path, *arguments]
