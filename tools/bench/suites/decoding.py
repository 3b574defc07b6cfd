"""Decoding speech and rewriting text, on one thread, against the tools that people use for each."""

import gzip
import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from harness import Row, Side, Skipped, Workspace, require_module, require_program, timed

BEAM = 16
TLG_CASES = [(kind, active) for kind in ("clean", "noisy") for active in (1000, 7000)]
SENTENCES = {
    "en": [
        "The train leaves at 7:45 and the ticket costs $12.50.",
        "About 3,200 people ran the 10 km race on March 3, 2021.",
        "She read 2/3 of the book, which is 67% more than last week.",
        "Nothing in this sentence needs to be changed at all.",
    ],
    "zh": [
        "火车在7:45出发，票价是12.5元。",
        "2021年3月3日大约有3200人参加了10km的比赛。",
        "她读了这本书的2/3，比上周多67%。",
        "这句话里没有需要修改的地方。",
    ],
}


def speech_folder() -> Path:
    folder = Path(os.environ.get("OPHOST_TEST_DATA", "/nonexistent"), "speech")
    if not folder.is_dir():
        raise Skipped("OPHOST_TEST_DATA does not name a folder that has speech/")
    return folder


def utterances(kind: str) -> dict[str, Any]:
    with np.load(speech_folder() / "logp.npz") as arrays:
        return {key.split("/", 1)[1]: arrays[key] for key in arrays if key.startswith(kind)}


def word_errors(found: list[str], spoken: list[str]) -> int:
    """The edit distance."""
    row = list(range(len(spoken) + 1))
    for count, word in enumerate(found, 1):
        above, row = row, [count]
        for i, other in enumerate(spoken):
            row.append(min(above[i] + (word != other), above[i + 1] + 1, row[i] + 1))
    return row[-1]


def our_decoder(workspace: Workspace, graph: Any, **arguments: Any) -> Callable[[Any], list[str]]:
    ophost = require_module("ophost")
    fst = ophost.load_op_library("fst")
    log_probs = ophost.input("log_probs", "float32", [1, None, None])
    labels, _ = fst.open_fst_decode(graph, log_probs, beam=BEAM, **arguments)
    outputs = {"words": fst.open_fst_labels_to_symbols(graph, labels)}
    session = workspace.cleanup.enter_context(ophost.Session(outputs, threads=1))
    return lambda frames: list(session.run({"log_probs": frames[None]})["words"][0])


def load_node(path: Path, **attributes: Path) -> Any:
    load = require_module("ophost").load_op_library("fst").open_fst_load
    return load.node(filename=str(path), **{key: str(value) for key, value in attributes.items()})


def tlg_sides(
    workspace: Workspace, graph_folder: Callable[[], Path], kind: str, active: int
) -> tuple[Side, Side]:
    kaldifst, kaldi = require_module("kaldifst"), require_module("kaldi_decoder")
    folder, batch = graph_folder(), utterances(kind).values()
    graph = load_node(folder / "TLG.fst", osymbols=folder / "words.txt")
    ours = our_decoder(workspace, graph, max_active=active)
    names = (folder / "words.txt").read_text().split()[::2]
    peer_graph = kaldifst.StdConstFst.read(str(folder / "TLG.fst"))
    decoder = kaldi.FasterDecoder(
        peer_graph, kaldi.FasterDecoderOptions(beam=BEAM, max_active=active)
    )
    workspace.cleanup.callback(lambda: peer_graph)  # the decoder does not keep it alive

    def peer(frames: Any) -> list[str]:
        decoder.decode(kaldi.DecodableCtc(frames))
        labels = kaldifst.get_linear_symbol_sequence(decoder.get_best_path()[1])[2]
        return [names[label] for label in labels]

    return timed(lambda: list(map(ours, batch))), timed(lambda: list(map(peer, batch)))


def geometric_mean(cases: list[tuple[Side, ...]], index: int) -> Side:
    sides = [case[index] for case in cases]
    return Side(
        lambda: [side.result() for side in sides],
        lambda: math.prod(side.measure() for side in sides) ** (1 / len(sides)),
    )


def flashlight_decoder(scratch: Path) -> Callable[[Any], list[str]]:
    """Set up as torchaudio's ctc_decoder does, with the language model in natural logarithms."""
    text = require_module("flashlight.lib.text.decoder")
    dictionary = require_module("flashlight.lib.text.dictionary")
    kenlm = require_module("flashlight.lib.text.decoder.kenlm")
    folder = speech_folder()
    columns = {name: i for i, name in enumerate((folder / "tokens.txt").read_text().split()[2::2])}
    lexicon = dictionary.load_words(str(folder / "lexicon.txt"))
    words = dictionary.create_word_dict(lexicon)
    arpa = scratch / "lm.arpa"
    arpa.write_bytes(gzip.decompress((folder / "lm.arpa.gz").read_bytes()))
    lm = kenlm.KenLM(str(arpa), words)
    trie = text.Trie(len(columns), columns["|"])
    for word, spellings in lexicon.items():
        index = words.get_index(word)
        score = lm.score(lm.start(False), index)[1]
        for spelling in spellings:
            trie.insert([columns[token] for token in spelling], index, score)
    trie.smear(text.SmearingMode.MAX)
    options = text.LexiconDecoderOptions(
        beam_size=1000,
        beam_size_token=len(columns),
        beam_threshold=BEAM,
        lm_weight=math.log(10),
        word_score=0,
        unk_score=-math.inf,
        sil_score=0,
        log_add=False,
        criterion_type=text.CriterionType.CTC,
    )
    unknown = words.get_index("<unk>")
    decoder = text.LexiconDecoder(
        options, trie, lm, columns["|"], columns["<pad>"], unknown, [], False
    )

    def decode(frames: Any) -> list[str]:
        best = decoder.decode(frames.ctypes.data, *frames.shape)[0]
        return [words.get_entry(index) for index in best.words if index >= 0]

    return decode


def lexicon_sides(workspace: Workspace, kind: str) -> tuple[Side, Side]:
    """Each side's result is its count of word errors."""
    folder, batch = speech_folder(), utterances(kind)
    lines = (folder / "transcripts.txt").read_text().splitlines()
    spoken = {name: words for name, *words in map(str.split, lines)}
    lexicon = load_node(folder / "lexicon.txt", isymbols=folder / "tokens.txt")
    lm = load_node(folder / "lm.arpa.gz")

    def side(name: str, decode: Callable[[Any], list[str]]) -> Side:
        errors = sum(word_errors(decode(frames), spoken[key]) for key, frames in batch.items())
        measure = timed(lambda: list(map(decode, batch.values()))).measure
        return Side(lambda: errors, measure, lambda: f"{name} {errors} word errors")

    ours = our_decoder(workspace, lexicon, lm=lm, ctc_blank=0, max_active=1000)
    return side("ophost makes", ours), side("the peer", flashlight_decoder(workspace.scratch))


def rewrite_sides(workspace: Workspace, language: str) -> tuple[Side, Side]:
    """One sentence at a time, through wetext's tagger, as that package does."""
    ophost = require_module("ophost")
    path = Path(str(files(require_module("wetext")) / "fsts" / language / "tn" / "tagger.fst"))
    peer = require_module("kaldifst").TextNormalizer(str(path))
    texts = ophost.input("texts", "string", [None])
    results, _ = ophost.load_op_library("fst").open_fst_rewrite(load_node(path), texts)
    session = workspace.cleanup.enter_context(ophost.Session({"results": results}, threads=1))
    sentences = SENTENCES[language]

    def ours() -> list[str]:
        return [session.run({"texts": [text]})["results"][0] for text in sentences]

    return timed(ours, len(sentences)), timed(lambda: list(map(peer, sentences)), len(sentences))


def rows(workspace: Workspace) -> Iterator[Row]:
    @cache
    def graph_folder() -> Path:
        require_module("kaldilm")
        require_program("fstcompile", "libfst-tools")
        command = [speech_folder() / "make_graph.py", speech_folder(), workspace.scratch]
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        return workspace.scratch

    tlg = cache(partial(tlg_sides, workspace, graph_folder))

    def all_tlg() -> tuple[Side, Side]:
        cases: list[tuple[Side, ...]] = [tlg(*case) for case in TLG_CASES]
        return geometric_mean(cases, 0), geometric_mean(cases, 1)

    kaldi = "kaldi-decoder"
    yield Row("Decode a TLG, geometric mean of the next four", kaldi, 4, all_tlg, rounds=5)
    for kind, active in TLG_CASES:
        name = f"Decode a TLG, {kind}, {active:,} active"
        yield Row(name, kaldi, None, partial(tlg, kind, active), rounds=5)
    for kind in ("clean", "noisy"):
        yield Row(
            f"Decode with a lexicon and an ARPA file, {kind}",
            peer="flashlight-text",
            target=4,
            sides=partial(lexicon_sides, workspace, kind),
            same=lambda ours, peer: ours <= peer,
            rounds=5,
        )
    for language, name in [("en", "English"), ("zh", "Chinese")]:
        sides = partial(rewrite_sides, workspace, language)
        yield Row(f"Rewrite a sentence, {name}", "kaldifst", 14, sides)
