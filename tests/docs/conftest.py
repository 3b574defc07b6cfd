"""Follows a page as its reader would: in a folder of its own, with the installed tree in use."""

import os
import sys
from contextlib import closing
from pathlib import Path

import pytest

from .pages import blocks_of
from .samples import Reader, Skipped, copy_examples
from .shell import Shell


@pytest.fixture
def environment(root, prefix, mock_plugin, tmp_path):
    programs = [
        prefix / "bin",
        Path(sys.executable).parent,
        os.environ["PATH"],
        "/usr/local/cuda/bin",
    ]
    # A reader has none of the options that CI gives the sanitizers.
    inherited = {name: value for name, value in os.environ.items() if "SAN_OPTIONS" not in name}
    return inherited | {
        "PATH": os.pathsep.join(map(str, programs)),
        "PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig"),
        "LD_LIBRARY_PATH": str(prefix / "lib"),
        "PYTHONPATH": str(prefix / "python"),
        "OPHOST_PLUGIN_PATH": str(mock_plugin.parent),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "CURL_HOME": str(tmp_path),
        "no_proxy": "127.0.0.1,localhost",
        "CHECKOUT": str(root),
    }


@pytest.fixture
def follow(root, environment, tmp_path, pytestconfig):
    """Gives the complaints about a page's blocks, and the reasons for those that were skipped."""

    def run(page):
        folder, logs = tmp_path / "page", tmp_path / "logs"
        copy_examples(root, folder)
        logs.mkdir()
        # On a terminal, curl shows no progress.
        (tmp_path / ".curlrc").write_text("no-progress-meter\n")
        offers = {name for name in ("full", "gpu") if pytestconfig.getoption(name)}
        blocks, complaints, skips = blocks_of(page), [], []
        with closing(Shell(folder, logs, environment)) as shell:
            reader = Reader(root, blocks, shell, offers)
            for block in blocks:
                try:
                    reader.follow(block)
                except AssertionError as complaint:
                    complaints.append(f"{page.name}:{block.line}: {complaint}")
                except Skipped as reason:
                    skips.append(f"{page.name}:{block.line}: {reason}")
        return complaints, skips

    return run
