"""Trains a character LSTM on a word list, and saves a beam search that is held to those words.

python train.py FOLDER
ophost run FOLDER/decoder.onnx -p FOLDER/halve.so -i 'prefix=["s", "t"]'
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import ophost
from ophost.layers import LSTM, Dense, Embedding, Recurrence, Sequential, Trainer, cross_entropy

HERE = Path(__file__).resolve().parent
UNITS, EPOCHS, BATCH, BEAM = 48, 150, 32, 8

std, fst = ophost.load_op_library("std"), ophost.load_op_library("fst")
example = ophost.compile(HERE.parents[2] / "sdk/examples/halve.c")

words = (HERE / "words.txt").read_text().split()
# Label 0 is the FST's epsilon. The model takes it for the edge of a word.
letters = ["", *sorted(set("".join(words)))]

embed, cell, predict = (
    Embedding(len(letters), 16) >> example.halve,
    LSTM(UNITS),
    Dense(len(letters)),
)
model = Sequential([Recurrence(embed >> cell), predict])


def train():
    trainer = Trainer(model, cross_entropy, learning_rate=3)
    spelt = [np.array([0, *map(letters.index, word), 0]) for word in words]
    random = np.random.default_rng(0)
    for epoch in range(1, EPOCHS + 1):
        losses = []
        for chosen in np.array_split(random.permutation(len(words)), len(words) // BATCH):
            batch = [spelt[index] for index in chosen]
            losses.append(trainer.step([x[:-1] for x in batch], [x[1:] for x in batch]))
        bar = "#" * (30 * epoch // EPOCHS)
        print(f"[{bar:30}] loss {np.mean(losses):.3f}", end="\r", file=sys.stderr, flush=True)
    print(file=sys.stderr)


def write_lexicon(folder):
    """A tree of letters, whose final states are the words."""
    states, lines = {"": 0}, []
    for word in words:
        for end in range(1, len(word) + 1):
            if word[:end] not in states:
                states[word[:end]] = len(states)
                lines.append(f"{states[word[: end - 1]]} {states[word[:end]]} {word[end - 1]}\n")
        lines.append(f"{states[word]}\n")
    (folder / "lexicon.txt").write_text("".join(lines))
    table = (f"{letter or '<eps>'} {label}\n" for label, letter in enumerate(letters))
    (folder / "letters.txt").write_text("".join(table))
    files = {"filename": folder / "lexicon.txt", "isymbols": folder / "letters.txt"}
    return fst.open_fst_load(**files, acceptor=1)


def beam_search(lexicon, prefix):
    """The likeliest words that begin with `prefix`, a vector of letters; and their costs."""
    count, longest = len(letters), max(map(len, words)) + 1
    labels = ophost.constant(range(count), "int32")
    only_the_edge = np.float32([0] + [np.inf] * (count - 1))

    def step(h, c, last, states, costs, spelling, position, wanted):
        # Each hypothesis offers each letter, at the model's cost plus the lexicon's.
        h, c = cell.step(embed(last), (h, c))
        allowed = fst.open_fst_scores(lexicon, states, num_labels=count)
        may_end = std.unsqueeze(fst.open_fst_final(lexicon, states), [1])
        offers = std.where(std.equal(labels, 0), may_end, allowed) - std.log_softmax(predict(h))
        has_ended = std.and_(std.equal(last, 0), position > 0)
        offers = std.where(std.unsqueeze(has_ended, [1]), only_the_edge, offers)
        offers = std.where(std.or_(std.equal(wanted, 0), std.equal(labels, wanted)), offers, np.inf)
        totals = std.reshape(offers + std.unsqueeze(costs, [1]), [BEAM * count])

        costs, best = std.top_k(totals, [BEAM], largest=0)
        last = std.gather(labels, std.mod(best, count))
        h, c, states, spelling = (std.gather(x, best / count) for x in (h, c, states, spelling))
        states = fst.open_fst_transition(lexicon, states, last)[0]
        is_here = std.equal(np.arange(longest), position)
        return h, c, last, states, costs, std.where(is_here, std.unsqueeze(last, [1]), spelling)

    wanted = std.concat(fst.open_fst_symbols_to_labels(lexicon, prefix), [0] * longest, axis=0)
    blank = np.zeros((BEAM, UNITS), "float32")
    start = [
        *(blank, blank, np.zeros(BEAM, "int32"), np.full(BEAM, fst.open_fst_start(lexicon))),
        np.float32([0] + [np.inf] * (BEAM - 1)),  # one hypothesis, to begin with
        np.zeros((BEAM, longest), "int32"),
    ]
    steps = [np.arange(longest), std.slice(wanted, [0], [longest])]
    *_, costs, spelling = ophost.scan(step, start, steps)
    found = std.squeeze(std.non_zero(costs < np.inf), [0])
    return {
        "letters": std.gather(letters, std.gather(spelling, found)),
        "costs": std.gather(costs, found),
    }


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    train()
    prefix = ophost.input("prefix", "string", [None], default=[])
    ophost.Graph(beam_search(write_lexicon(folder), prefix)).save(folder / "decoder.onnx")
    shutil.copy(example.path, folder / "halve.so")
    with ophost.Session(folder / "decoder.onnx") as decoder:
        for start in ("", "st", "w"):
            print(f"{start}...:", *map("".join, decoder.run({"prefix": list(start)})["letters"]))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "spell"))
