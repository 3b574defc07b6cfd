"""Moves an embedding between two models whose vocabularies are in different orders."""

import numpy as np
from ophost import layers
from ophost.crosstalk import EmbedAttr
from ophost.crosstalk.crosstalk_ophost import instance as talk


def watch_model(words):
    embedding = layers.Embedding(len(words), 4)
    talk.reset()
    talk.watch(embedding, "table", var_type=EmbedAttr, attr=EmbedAttr(words, len(words)))
    talk.watch(embedding, "vectors")
    talk.set_data(np.array([words.index("cat"), words.index("sat")]))


talk.set_workdir("work")
watch_model(["the", "cat", "sat"])
talk.save_all()  # work/0_table.pkl and work/0_vectors.npy

watch_model(["sat", "the", "cat"])
print(talk.compare("vectors"))  # False: "vectors" differs in 8 of 8 elements; ...
talk.load(["table"])
print(talk.compare("vectors"))  # True: ...
