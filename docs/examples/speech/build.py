"""Joins wav2vec2, a lexicon and a language model in models/speech/model.onnx."""

from pathlib import Path

import ophost
import wav

std, fst = ophost.load_op_library("std"), ophost.load_op_library("fst")
recording = ophost.input("wav", "uint8", ["bytes"])
kept = ophost.input("kept_frames", "int64", [2], default=[0, 2**31])
is_last = ophost.input("is_last", "bool", [], default=True)

audio = wav.samples(recording)[None]
audio -= std.reduce_mean(audio)
audio /= std.sqrt(std.reduce_mean(audio * audio) + 1)
logits = ophost.Model("wav2vec2.onnx")(audio)
log_probs = std.log_softmax(std.slice(logits, kept[:1], kept[1:], [1]))

lexicon = fst.open_fst_load(filename="lexicon.txt", isymbols="tokens.txt")
lm = fst.open_fst_load(filename="cards.arpa")
search = fst.open_fst_search.node()
labels, _ = fst.open_fst_decode_chunk(search, lexicon, log_probs, is_last, lm, ctc_blank=0)

Path("models/speech").mkdir(parents=True, exist_ok=True)
words = fst.open_fst_labels_to_symbols(lexicon, labels[0])
ophost.Graph({"words": words}).save("models/speech/model.onnx")
