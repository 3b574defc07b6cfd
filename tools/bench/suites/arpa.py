"""Loading ARPA language models, against KenLM: the time, and the most memory that it adds."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import networks
import numpy as np
import ophost
from harness import (
    Row,
    Side,
    Workspace,
    added_bytes,
    close,
    in_new_process,
    require_module,
    sampled,
)

VOCABULARY, SENTENCE_WORDS = 50000, 20


def sentences(count: int) -> list[list[str]]:
    """Random words, as frequent as Zipf's law says."""
    odds = 1 / np.arange(1, VOCABULARY + 1)
    shape = (count, SENTENCE_WORDS)
    ranks = np.random.default_rng(0).choice(VOCABULARY, shape, p=odds / odds.sum())
    return [[f"word{rank:x}" for rank in row] for row in ranks.tolist()]


def model(order: int, sentence_count: int, by_last_word: bool) -> Path:
    """Every n-gram of some sentences. SRILM sorts by the first word, and lmplz by the last."""

    def write(path: Path) -> None:
        marked = [("<s>", *words, "</s>") for words in sentences(sentence_count)]
        sections = [
            {words[i : i + n] for words in marked for i in range(len(words) - n + 1)}
            for n in range(1, order + 1)
        ]
        sections[0].add(("<unk>",))
        generator = np.random.default_rng(1)
        with path.open("w") as file:
            file.write("\\data\\\n")
            file.writelines(f"ngram {n}={len(grams)}\n" for n, grams in enumerate(sections, 1))
            for n, grams in enumerate(sections, 1):
                file.write(f"\n\\{n}-grams:\n")
                in_order = sorted(
                    grams, key=lambda gram: " ".join(gram[:: -1 if by_last_word else 1])
                )
                numbers = generator.uniform((-6, -1), (-1, 0), (len(grams), 2)).tolist()
                for gram, (probability, backoff) in zip(in_order, numbers, strict=True):
                    column = f"\t{backoff:.7f}" if n < order and gram[-1] != "</s>" else ""
                    file.write(f"{probability:.6f}\t{' '.join(gram)}{column}\n")
            file.write("\n\\end\\\n")

    return networks.cached(f"zipf{order}-{sentence_count}.arpa", write)


def measure(load: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    def timed_load() -> tuple[Any, float]:
        start = time.perf_counter()
        return load(), time.perf_counter() - start

    (loaded, seconds), size = added_bytes(timed_load)
    return loaded, {"s": seconds, "B": size}


def trial_sentences() -> list[list[str]]:
    """Some that the model has, and some for which it backs off."""
    seen = sentences(5)
    return seen + [words[::-1] for words in seen]


def load_ours(path: Path) -> tuple[list[float], dict[str, float]]:
    fst = ophost.load_op_library("fst")
    handle, costs = measure(lambda: fst.open_fst_load(filename=path))
    labels = fst.open_fst_symbols_to_labels(handle, trial_sentences())
    states, total = np.full(len(labels), fst.open_fst_start(handle)), np.zeros(len(labels))
    for column in labels.T:
        states, scores = fst.open_fst_transition(handle, states, column, backoff_label=0)
        total += scores
    return ((total + fst.open_fst_final(handle, states)) / -math.log(10)).tolist(), costs


def load_peer(path: Path) -> tuple[list[float], dict[str, float]]:
    kenlm = require_module("kenlm")
    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    loaded, costs = measure(lambda: kenlm.Model(str(path), config))
    return [loaded.score(" ".join(words)) for words in trial_sentences()], costs


def rows(workspace: Workspace) -> Iterator[Row]:
    def sides(make: Callable[[], Path], unit: str) -> tuple[Side, Side]:
        require_module("kenlm")
        path = make()

        def sample(load: Callable[[Path], tuple[Any, dict[str, float]]]) -> tuple[Any, float]:
            scores, costs = in_new_process(load, path)
            return scores, costs[unit]

        return sampled(partial(sample, load_ours)), sampled(partial(sample, load_peer))

    models = {
        "3-gram of 1.6 million, as SRILM sorts it": partial(model, 3, 50000, False),
        "5-gram of 1.8 million, as lmplz sorts it": partial(model, 5, 25000, True),
    }
    for name, make in models.items():
        speed, memory = partial(sides, make, "s"), partial(sides, make, "B")
        yield Row(f"Load time, ARPA {name}", "KenLM", 1, speed, close(1e-4), rounds=3)
        yield Row(f"Peak memory, ARPA {name}", "KenLM", 1 / 2, memory, close(1e-4), "B", rounds=1)
