"""The JAX bridge. JAX's threads do not survive other tests' forks, so it has its own processes."""

import importlib.util
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent

pytestmark = pytest.mark.full


def test_the_declarations_match_jaxlibs_header(root, tmp_path):
    headers = Path(importlib.util.find_spec("jaxlib").submodule_search_locations[0]) / "include"
    command = ["cc", "-fsyntax-only", f"-isystem{headers}", HERE / "jax_declarations.c"]
    ours = root / "host/bridges/jax/declarations.h"
    subprocess.run([*command, f"-I{ours.parent}"], check=True)
    (tmp_path / ours.name).write_text(ours.read_text().replace("ordinals[8]", "ordinals[7]"))
    mistaken = subprocess.run([*command, f"-I{tmp_path}"], capture_output=True, text=True)
    assert "DeviceOrdinal_Get differs" in mistaken.stderr


def test_the_cases(python, tmp_path):
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'cases'}"]
    assert "skipped" not in python("-m", "pytest", *options, HERE / "jax_cases.py")


def test_another_process_runs_an_exported_program(python, compile_plugin, root, halve_so, tmp_path):
    sources = HERE.parent / "python/defined.c", root / "sdk/examples/counter.c"
    arguments = tmp_path, halve_so, *map(compile_plugin, sources)
    script, rebuilt = HERE / "jax_exported.py", HERE / "rebuilt.c"
    python(script, "write", *arguments, compile_plugin(rebuilt), cwd=tmp_path)
    python(script, "run", *arguments, compile_plugin(rebuilt, "-DLENGTH=3"))


def test_a_jax_without_the_private_parts_is_refused(python, tmp_path):
    (tmp_path / "jax.py").write_text('__version__ = "2.0.0"')
    script = "import ophost\ntry: import ophost.jax\nexcept ophost.Error as error: print(error)"
    assert "JAX 2.0.0 cannot be used: No module" in python("-c", script, cwd=tmp_path)


def test_an_old_jax_is_refused(python, tmp_path):
    (tmp_path / "jax.py").write_text('__version__ = "0.9.2"')
    script = "try: import ophost.jax\nexcept Exception as error: print(error)"
    printed = python("-c", script, cwd=tmp_path)
    assert printed == "ophost needs JAX 0.10 or later, but this is 0.9.2; upgrade it\n"
