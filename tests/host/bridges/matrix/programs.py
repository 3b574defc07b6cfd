"""Short programs of each plugin's ops, which run unchanged on the host and in every framework."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parents[4]
LEXICON = {
    "filename": str(ROOT / "plugins/fst/example/lexicon.txt"),
    "isymbols": str(ROOT / "plugins/fst/example/phones.txt"),
    "osymbols": str(ROOT / "plugins/fst/example/words.txt"),
}
WORDS = str(ROOT / "sdk/examples/vocab/words.txt")


class Program(NamedTuple):
    plugin: str  # a source below sdk/, or the domain of a shipped plugin
    body: Callable  # from the ops, the handle and the inputs to a tuple
    inputs: Callable  # of sample 0 to 7; a ragged output changes its size at sample 4
    kinds: tuple = ()  # of outcomes.KINDS, but for those that its types and the host show
    load: Callable | None = None  # gives the handle, before any transform begins


def floats(i, *shape):
    """Sixteenths from -2 to 2, which bfloat16 holds exactly."""
    return np.random.default_rng([i, *shape]).integers(-32, 33, shape).astype("float32") / 16


def vector(i):
    return (floats(i, 3),)


def text(*choices):
    return lambda i: (np.frombuffer(choices[i % len(choices)], "uint8").copy(),)


def strings(*choices):
    return lambda i: (np.roll(np.array(choices, object), i),)


def integers(i):
    return np.array(1 + i), np.array(100 + 10 * i)


def halve(ops, _, x):
    half = ops.halve(x)
    return half, ops.halve(half)


def cube(ops, _, x):
    return (ops.cube(x),)


def square(ops, _, x):
    return (ops.square(x),)


def scale(ops, _, x):
    return ops.scale(x), ops.scale(x, factor=-3.0)


def rms_norm(ops, _, x, weight):
    return (ops.rms_norm(x, weight, epsilon=0.25),)


def is_json(ops, _, text):
    return (ops.is_json(text),)


def parse(ops, _, texts):
    return (ops.parse_number(texts),)


def look_up(ops, vocabulary, words):
    return (ops.look_up(vocabulary, words, unknown=-7),)


def tokenize(ops, vocabulary, text):
    return (ops.tokenize(vocabulary, text),)


def count(ops, counter, a, b):
    """A framework would like to drop the first and last calls, and to merge the others."""
    ops.increment(counter, a)
    totals = ops.increment(counter, b), ops.increment(counter, b)
    ops.increment(counter, a)
    return totals


def count_by_name(ops, _, a, b):
    return count(ops, ops.counter(start=5, shared_name="matrix"), a, b)


def store(ops, table, index, value):
    """No value orders the reads and the writes, and the two reads look alike."""
    before = ops.look_up(table, index)
    ops.store(table, index, value)
    after = ops.look_up(table, index)
    ops.store(table, index, index)
    return after, before


def transition(ops, lexicon, states, labels):
    return ops.open_fst_transition(
        lexicon, states, labels, miss_score=9.0, outputs=["output_labels"]
    )


def load_and_step(ops, _, states, labels):
    return transition(ops, load_lexicon(ops), states, labels)


def state_arcs(ops, lexicon, states):
    return ops.open_fst_state_arcs(lexicon, states)


def equalize(ops, _, image):
    return (ops.equalize_adapt_hist(image, kernel_size=[4, 4], nbins=16, clip_limit=0.5),)


def load_lexicon(ops):
    return ops.open_fst_load(**LEXICON)


def load_words(ops):
    return ops.load(filename=WORDS)


def steps(i):
    return np.int32([i % 3, 2, 2]), np.int32([3, 4 - i % 3, 2])


SENTENCES = (
    b"the cat",
    b"cat sat",
    b"dog  on",
    b"mat the",
    b"on on x",
    b"a mat b",
    b"x y cat",
    b"on a on",
)

PROGRAMS = {
    "halve": Program("examples/halve.c", halve, lambda i: (floats(i, 2, 3),)),
    "cube": Program("examples/cube.cu", cube, vector),
    "square": Program("examples/square.rs", square, vector),
    "rms_norm": Program("examples/rms_norm.c", rms_norm, lambda i: (floats(i, 2, 3), floats(i, 3))),
    "is_json": Program("examples/is_json.c", is_json, text(b"[1]", b"[1,", b"{ }")),
    "parse": Program("examples/parse.cc", parse, strings("1.5", "-2e3", "0.1")),
    "look_up": Program(
        "examples/vocab/vocab.c", look_up, strings("café", "dog", "cat"), (), load_words
    ),
    "tokenize": Program(
        "examples/vocab/vocab.c", tokenize, text(*SENTENCES), ("ragged",), load_words
    ),
    "count": Program(
        "examples/counter.c", count, integers, ("effect",), lambda ops: ops.counter(start=5)
    ),
    "count_by_name": Program("examples/counter.c", count_by_name, integers, ("effect",)),
    "scale": Program("templates/basic/NAME.c", scale, vector),
    "store": Program(
        "templates/resource/NAME.c",
        store,
        lambda i: (np.array(2 + i % 3), np.array(100 + i)),
        ("effect",),
        lambda ops: ops.load_table(size=5),
    ),
    "transition": Program("fst", transition, steps, (), load_lexicon),
    "load_and_step": Program("fst", load_and_step, steps),
    "state_arcs": Program(
        "fst", state_arcs, lambda i: (np.int32([i % 2, 1 + i // 4]),), ("ragged",), load_lexicon
    ),
    "equalize": Program("image", equalize, lambda i: (abs(floats(i, 8, 8)) / 2,)),
}
