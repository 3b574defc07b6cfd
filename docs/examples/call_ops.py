"""Calls ops on arrays. Run it from the root of the checkout."""

import ophost

fst = ophost.load_op_library("fst")
lexicon = fst.open_fst_load(
    filename="plugins/fst/example/lexicon.txt",
    isymbols="plugins/fst/example/phones.txt",
    osymbols="plugins/fst/example/words.txt",
)
labels = fst.open_fst_symbols_to_labels(lexicon, ["T", "B"])
states, scores = fst.open_fst_transition(lexicon, states=[2, 2], inputs=labels)
print(states, scores)  # [3 3] [0.5  1.25]

example = ophost.compile("sdk/examples/halve.c")
print(example.halve([1, 2, 3]))  # [0.5 1.  1.5]

with ophost.Session("plugins/fst/example/step.onnxtxt", threads=1) as session:
    outputs = session.run({"states": [2], "phones": ["T"]})
print(outputs["words"])  # ['cat']
