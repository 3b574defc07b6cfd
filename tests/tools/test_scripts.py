"""The scripts: tools/quickstart, the library behind it, and the check of the layers."""

import shutil
import subprocess
import sys

import pytest


@pytest.mark.full
def test_quickstart_builds_and_walks_words(root, tmp_path):
    words = ["Cat", "cart", "ca", "cow", 'c"é']
    output = subprocess.check_output([root / "tools/quickstart", *words], cwd=tmp_path, text=True)
    assert "y: float32[3] = [0.5, 1.0, 1.5]\n" in output
    assert (
        "Cat: pronounced K-AE-T, cost 1.5\n    0 -C-> 1 -a-> 2 -t-> 5\n"
        "cart: pronounced K-AA-R-T, cost 4.5\n    0 -c-> 1 -a-> 2 -r-> 3 -t-> 4\n"
        "ca: not in the lexicon: it is only the start of a word\n    0 -c-> 1 -a-> 2\n"
        'cow: not in the lexicon: state 1 has no arc for "o"\n    0 -c-> 1\n'
        'c"é: not in the lexicon: state 1 has no arc for """\n    0 -c-> 1\n'
    ) in output


def test_the_gpu_tests_say_that_they_skipped_where_there_is_none(root, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho No devices found.\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    command, environment = [root / "tools/test", "--gpu"], {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert result.stderr == "Skipped: nvidia-smi finds no NVIDIA GPU on this machine.\n"


@pytest.fixture
def install_packages(root, tmp_path):
    """Runs install_debian_packages with only the given stand-ins for the system's programs."""

    def run(**programs):
        for name in ("dirname", "grep", "env"):
            (tmp_path / name).symlink_to(shutil.which(name))
        for name, body in programs.items():
            path = tmp_path / name.replace("_", "-")
            path.write_text(f"#!/bin/sh\n{body}\n")
            path.chmod(0o755)
        script = f"set -euo pipefail; source '{root}/tools/setup/library.sh'"
        command = [shutil.which("bash"), "-c", f"{script}; install_debian_packages build"]
        result = subprocess.run(
            command, cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True, text=True
        )
        log = tmp_path / "log"
        return result, log.read_text().splitlines() if log.exists() else []

    return run


DEBIAN_WITHOUT_MESON = {
    "dpkg_query": '[ "$4" = meson ] && echo not-installed || echo installed',
    "apt_get": 'echo "$@" >> log',
}
INSTALL_MESON = "install --yes --no-install-recommends meson"


def test_root_installs_only_what_is_missing(install_packages):
    result, calls = install_packages(**DEBIAN_WITHOUT_MESON, id="echo 0")
    assert result.stderr == "Installing Debian packages: meson\n"
    assert calls == ["update -qq", INSTALL_MESON]


def test_another_user_goes_through_sudo(install_packages):
    _, calls = install_packages(**DEBIAN_WITHOUT_MESON, id="echo 7", sudo='echo sudo >> log; "$@"')
    assert calls == ["sudo", "update -qq", "sudo", INSTALL_MESON]


def test_without_sudo_the_command_is_given(install_packages):
    result, calls = install_packages(**DEBIAN_WITHOUT_MESON, id="echo 7")
    assert (result.returncode, calls) == (1, [])
    assert "as root, run: apt-get install meson" in result.stderr


def test_elsewhere_the_packages_are_listed(install_packages):
    result, _ = install_packages()
    assert result.returncode == 0
    assert "libyajl-dev meson" in result.stderr


@pytest.mark.parametrize(
    ("source", "include", "allowed"),
    [
        ("host/src/graph/a.c", '"base/b.h"', True),
        ("host/src/base/a.c", '"graph/g.h"', False),
        ("host/src/base/a.c", '"../graph/g.h"', False),
        ("tools/cli/a.c", "<ophost/host.h>", True),
        ("tools/cli/a.c", '"base/b.h"', False),
        ("tools/cli/a.c", '"base/utf8.h"', True),
        ("tools/serve/http/a.c", '"serve/models/m.h"', True),
        ("tools/serve/base/a.c", '"serve/models/m.h"', False),
        ("plugins/fst/a.c", "<stdio.h>", True),
        ("plugins/fst/a.c", "<ophost/host.h>", False),
        ("plugins/cuda/a.c", '"../shared/s.h"', True),
        ("plugins/shared/a.h", '"../fst/fst.h"', False),
        ("plugins/cuda/a.c", '"../fst/fst.h"', False),
        ("host/python/a.c", '"../src/base/b.h"', False),
    ],
)
def test_the_layer_check(root, tmp_path, source, include, allowed):
    files = {
        "host/meson.build": "foreach layer : ['base', 'graph']",
        "host/src/base/b.h": "",
        "host/src/base/utf8.h": "",
        "host/src/graph/g.h": "",
        "host/include/ophost/host.h": "",
        "plugins/shared/s.h": "",
        "plugins/fst/fst.h": "",
        "tools/serve/models/m.h": "",
        source: f"#include {include}\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [sys.executable, root / ".ci/layers.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode == 0) == allowed
    assert result.stderr.startswith(f"{source}:1: includes") != allowed


def test_the_layer_check_keeps_the_names_of_private_ops_in_one_header(root, tmp_path):
    for name in ("host/meson.build", "plugins/shared/gradient_ops.h", "plugins/cuda/a.c"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text('"ophost.grad._AddGrad"')
    command = [sys.executable, root / ".ci/layers.py", tmp_path]
    (complaint,) = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert complaint.startswith("plugins/cuda/a.c:1: names a private op")


def test_the_libraries_go_in_lib_on_every_system(root, tmp_path):
    off = ["-Dtests=false", "-Dstd=disabled", "-Dserve=disabled", "-Dcuda=disabled"]
    subprocess.run(["meson", "setup", *off, tmp_path, root], check=True, capture_output=True)
    assert (
        "/usr/local/lib/libophost.a" in (tmp_path / "meson-info/intro-installed.json").read_text()
    )
