"""The plugin's ops in Python, in the process and isolated."""

import itertools

import ophost
import pytest


@pytest.fixture(scope="module")
def host(isolation):
    return ophost.Host()


@pytest.fixture(scope="module")
def fst(host, isolation):
    return host.load_op_library("fst", isolated=isolation.is_on)


@pytest.fixture
def write(tmp_path):
    """Writes a text to a new file, and gives its name."""
    numbers = itertools.count()

    def to_file(text):
        path = tmp_path / f"{next(numbers)}.txt"
        path.write_text(str(text))
        return str(path)

    return to_file


@pytest.fixture
def load(fst, write):
    """Loads a text. Each further argument is a list of symbols, for the labels from 1 on."""

    def from_text(text, **symbols):
        tables = {
            key: write("".join(f"{name} {i}\n" for i, name in enumerate(["<eps>", *names])))
            for key, names in symbols.items()
        }
        return fst.open_fst_load(filename=write(text), **tables)

    return from_text
