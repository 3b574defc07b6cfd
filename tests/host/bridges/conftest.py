"""The plugins that the tests of every bridge use. A process can have each op from one file only,
so each plugin is built once."""

from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def halve_so(root, compile_plugin):
    return compile_plugin(root / "sdk/examples/halve.c")


@pytest.fixture(scope="session")
def sampler_so(compile_plugin):
    return compile_plugin(HERE / "sampler.c")


@pytest.fixture(scope="session")
def lexicon(root):
    """The attributes that load the example FST."""
    folder = root / "plugins/fst/example"
    files = {"filename": "lexicon.txt", "isymbols": "phones.txt", "osymbols": "words.txt"}
    return {name: str(folder / file) for name, file in files.items()}
