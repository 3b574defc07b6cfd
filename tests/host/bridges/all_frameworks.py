"""Uses the same plugins in all three frameworks at once. Usage: all_frameworks.py HALVE_SO FST"""

import gc
import sys

import numpy as np
import onnx.parser
import onnxruntime
import ophost
import pytest
import tensorflow as tf
import torch

halve_so, filename = sys.argv[1:]
MODEL = """
<ir_version: 10, opset_import: ["": 21, "example": 1, "fst": 1]>
g (float[N] x, int64 handle, int32[1] states, int32[1] labels) => (float[N] y, float[1] scores) {
    y = example.Halve(x)
    next, scores = fst.OpenFstTransition(handle, states, labels)
}"""

options = onnxruntime.SessionOptions()
ophost.onnxruntime.register(options, halve_so, "fst")
session = onnxruntime.InferenceSession(onnx.parser.parse_model(MODEL).SerializeToString(), options)
tf_halve, tf_fst = map(ophost.tensorflow.load_op_library, (halve_so, "fst"))
torch_halve, torch_fst = map(ophost.torch.load_op_library, (halve_so, "fst"))
states, labels = np.array([0], np.int32), np.array([7], np.int32)


def in_onnxruntime(x, handle):
    feeds = {"x": x, "handle": np.array(handle), "states": states, "labels": labels}
    return session.run(None, feeds)


def in_tensorflow(x, handle):
    return tf_halve.halve(x), tf_fst.open_fst_transition(handle, states, labels)[1]


def in_torch(x, handle):
    step = torch_fst.open_fst_transition(*map(torch.tensor, (handle, states, labels)))
    return torch_halve.halve(torch.tensor(x)), step[1]


frameworks = (in_onnxruntime, in_tensorflow, in_torch)
for fst in (tf_fst, torch_fst):
    # A resource that one framework loads serves all three, and its end reaches all three.
    owner = fst.open_fst_load(filename=filename)
    handle, x = int(owner), np.array([8, -16], np.float32)
    for framework in frameworks:
        x, scores = map(np.asarray, framework(x, handle))
        assert scores.tolist() == [1.5], framework
    assert x.tolist() == ophost.load_op_library(halve_so).halve([2, -4]).tolist() == [1, -2]
    assert len(ophost.tensorflow.ledger()) == 1
    as_in_jax = np.array([handle]).view(np.uint32)
    with pytest.raises(ophost.Error, match=r'handle of JAX.*view\("int64"\).item'):
        fst.open_fst_start(as_in_jax)
    assert int(fst.open_fst_start(as_in_jax.view("int64").item())) == 0
    del owner
    gc.collect()
    assert not ophost.tensorflow.ledger()
    for framework in frameworks:
        with pytest.raises(Exception, match=f"{handle} is stale"):
            framework(x, handle)


def decode(fst, tensor):
    """The ops that search, with optional inputs left out in the middle and at the end."""
    graph, search = fst.open_fst_load(filename=filename), fst.open_fst_search()
    log_probs = tensor(np.full((1, 1, 7), -2, np.float32))
    whole = fst.open_fst_decode(graph, log_probs, lm=graph, nbest=2, outputs=["nbest_costs"])
    fst.open_fst_decode_chunk(search, graph, log_probs)
    last = fst.open_fst_decode_chunk(search, None, log_probs[:, :0], tensor(True))
    return [np.asarray(it).tolist() for it in (*whole, *last)]


SEARCHES = f"""
<ir_version: 10, opset_import: ["": 21, "fst": 1]>
g (float[1, 1, 7] log_probs, string[1] texts)
    => (int32[1, W] labels, float[1] costs, float[1, 2] nbest_costs, int32[1, S] so_far,
        float[1] costs_so_far, string[1] results) {{
    graph = fst.OpenFstLoad<filename = "{filename}">()
    labels, costs, , , , , nbest_costs = fst.OpenFstDecode<nbest = 2>(graph, log_probs, , graph)
    search = fst.OpenFstSearch()
    so_far, costs_so_far = fst.OpenFstDecodeChunk(search, graph, log_probs)
    results, unused = fst.OpenFstRewrite(graph, texts)
}}"""
DECODED = [[[7]], [5], [[5, np.inf]], [[7]], [3.5]]
assert decode(tf_fst, tf.constant) == decode(torch_fst, torch.tensor) == DECODED
assert tf_fst.open_fst_rewrite(tf_fst.open_fst_load(filename=filename), ["\7"])[0] == b"\7"
model = onnx.parser.parse_model(SEARCHES).SerializeToString()
feeds = {"log_probs": np.full((1, 1, 7), -2, np.float32), "texts": ["\7"]}
outputs = onnxruntime.InferenceSession(model, options).run(None, feeds)
assert [it.tolist() for it in outputs] == [*DECODED, ["\7"]]


def explore(fst, tensor):
    """The ops for searches of one's own."""
    graph, states = fst.open_fst_load(filename=filename), tensor(np.array([0], np.int32))
    arcs = fst.open_fst_state_arcs(graph, states)
    closure = fst.open_fst_epsilon_closure(graph, states, outputs=["output_labels"])
    return [
        np.asarray(it).tolist()
        for it in (fst.open_fst_state_count(graph), *arcs[1:4], *closure[1:])
    ]


EXPLORES = f"""
<ir_version: 10, opset_import: ["": 21, "fst": 1]>
g (int32[1] states) => (int32 count, int32[A] labels, int32[A] next, float[A] weights,
                        int32[C] reached, float[C] costs, int32[C, L] words) {{
    graph = fst.OpenFstLoad<filename = "{filename}">()
    count = fst.OpenFstStateCount(graph)
    parent, labels, next, weights, outputs = fst.OpenFstStateArcs(graph, states)
    item, reached, costs, words = fst.OpenFstEpsilonClosure(graph, states)
}}"""
EXPLORED = [2, [7], [1], [1.5], [0], [0], [[]]]
assert explore(tf_fst, tf.constant) == explore(torch_fst, torch.tensor) == EXPLORED
model = onnx.parser.parse_model(EXPLORES).SerializeToString()
outputs = onnxruntime.InferenceSession(model, options).run(None, {"states": np.zeros(1, np.int32)})
assert [it.tolist() for it in outputs] == EXPLORED
print("all agree")
