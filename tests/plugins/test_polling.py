"""Every long kernel polls for cancellation as it goes, and stops when it is told to.

A kernel is cancelled at its eighth poll, so nothing here reads a clock. Most cases have all their
work in one item, such as one plane, one row or one product, which polls between items would miss.
"""

import numpy as np
import ophost
import pytest
from onnx import TensorProto

from .std.grad.differentiate import gradient_model
from .std.one_node import Node

LONG, VAST = 1 << 24, 1 << 28


def zeros(*shape, dtype="float32"):
    """Memory that costs nothing until it is read."""
    return np.zeros(shape, dtype)


def ints(*values):
    return np.array(values, np.int64)


@pytest.fixture(scope="module")
def counting(root, prefix, compile_plugin):
    def build(name):
        wrapped = f'-DWRAPPED="{prefix}/lib/ophost/plugins/{name}.so"'
        return compile_plugin(root / "tests/plugins/count_polls.c", wrapped)

    return {name: build(name) for name in ("std", "image", "fst")}


@pytest.fixture
def assert_cancelled(counting, monkeypatch):
    def check(plugin, op, model, feeds, threads=1):
        monkeypatch.setenv("COUNTED_OP", op)
        host = ophost.Host(search=False)
        with pytest.raises(ophost.Error) as failure:
            ophost.Session(model, plugins=counting[plugin], threads=threads, host=host).run(feeds)
        assert failure.value.code == "cancelled", failure.value

    return check


def conv(x, w, dtype="float32", op="Conv", **attributes):
    return Node(op, [zeros(*x, dtype=dtype), zeros(*w, dtype=dtype)], attributes)


def pool(op, x, window, dtype="float32", outputs=1, **attributes):
    return Node(op, [zeros(*x, dtype=dtype)], {"kernel_shape": window, **attributes}, outputs)


def product(rows, depth, columns, dtype):
    return Node("MatMul", [zeros(rows, depth, dtype=dtype), zeros(depth, columns, dtype=dtype)])


def layer(op, gates, steps, batch, features=0):
    inputs = [zeros(steps, batch, features), zeros(1, gates, features), zeros(1, gates, 1)]
    return Node(op, inputs, {"hidden_size": 1}, 2, absent_outputs=[0])


def resize(x, sizes, **attributes):
    return Node("Resize", [x, None, None, ints(*sizes)], attributes)


X, SQUARE, INDICES = zeros(LONG), zeros(4096, 4096), zeros(1 << 21, dtype="int64")
COLUMN, ROW, CHANNELS = zeros(1 << 14, 1), zeros(1 << 14), zeros(1, 4096, 4096)
TEXTS = np.array(["x" * (1 << 20)] * 8, object)

FORWARD = {
    "one large window": conv((1, 1, 2000, 2000), (1, 1, 151, 151)),
    "one line": conv((1, 1, 1 << 20), (1, 1, 1 << 19)),
    "a window over padding": conv((1, 1, 501, 501), (1, 1, 501, 501), pads=[250] * 4),
    "unfolded": conv((1, 1, 1000, 1000), (1, 1, 500, 500), "float64"),
    "only a bias": conv((1, 0, 1), (1, 0, 1), pads=[0, VAST]),
    "many small images": conv((1 << 15, 1, 64), (1, 1, 32)),
    "folded": conv((1, 1, 500, 500), (1, 1, 500, 500), op="ConvTranspose"),
    "slid maximum": pool("MaxPool", (1, 1, 300, 20000), [1, 10000]),
    "slid mean": pool("AveragePool", (1, 1, 1 << 22), [4096]),
    "with indices": pool("MaxPool", (1, 1, 2000, 2000), [1000, 1000], outputs=2),
    "plain mean": pool("AveragePool", (1, 1, 2000, 2000), [1000, 1000], "float64"),
    "whole planes": Node("GlobalAveragePool", [CHANNELS]),
    "empty planes": Node("GlobalMaxPool", [zeros(VAST, 1, 0)]),
    "few rows on OpenBLAS": product(256, 16384, 16384, "float32"),
    "one row of integers": product(1, 8192, 8192, "int32"),
    "no depth": product(1 << 14, 0, 1 << 14, "float32"),
    "a batch": Node("MatMul", [zeros(1 << 13, 1, 1, 1), zeros(1 << 13, 1, 1)]),
    "bytes": Node("MatMulInteger", [zeros(2048, 2048, dtype="uint8")] * 2),
    "bytes of no depth": Node(
        "MatMulInteger", [zeros(1 << 13, 0, dtype="uint8"), zeros(0, 1 << 13, dtype="int8")]
    ),
    "a window of bytes": conv((1, 1, 1000, 1000), (1, 1, 51, 51), "uint8", "ConvInteger"),
    "many images of bytes": conv((1 << 15, 1, 64), (1, 1, 1), "uint8", "ConvInteger"),
    "levels": Node("DynamicQuantizeLinear", [X], output_count=3),
    "a scale for each": Node("QuantizeLinear", [SQUARE, np.ones(4096, "float32")]),
    "many factors": Node("Einsum", [zeros(8, 8)] * 20, {"equation": ",".join(["ij"] * 20)}),
    "an empty factor": Node("Einsum", [zeros(VAST, 0)], {"equation": "ij->i"}),
    "empty steps": layer("LSTM", 4, 1 << 40, 1),
    "empty sequences": layer("GRU", 3, 0, VAST),
    "many taps": resize(zeros(1 << 22), [64], mode="cubic", antialias=1),
    "many positions": resize(zeros(1), [1 << 24]),
    "many rows": resize(zeros(1, 1 << 14), [1 << 14] * 2, mode="linear"),
    "one lane": Node("TopK", [X, ints(LONG)], output_count=2),
    "one search": Node("ArgMax", [X]),
    "to text": Node("Cast", [zeros(1 << 16)], {"to": TensorProto.STRING}),
    "from text": Node("Cast", [np.array(["1"] * (1 << 16), object)], {"to": TensorProto.FLOAT}),
    "numbers": Node("Cast", [X], {"to": TensorProto.INT8}),
    "long strings": Node("Equal", [TEXTS[:, None], TEXTS]),
    "broadcast": Node("Add", [COLUMN, ROW]),
    "slow elements": Node("Mod", [zeros(1 << 18), np.float32(3)], {"fmod": 1}),
    "many terms": Node("Sum", [ROW] * 1000),
    "choices": Node("Where", [zeros(1 << 14, 1, dtype="bool"), ROW, ROW]),
    "a function": Node("Sin", [X]),
    "bools": Node("Not", [zeros(VAST, dtype="bool")]),
    "one value": Node("ConstantOfShape", [ints(VAST)]),
    "a count": Node("Range", [ints(0), ints(VAST), ints(1)]),
    "classes": Node("OneHot", [ints(0), ints(VAST), zeros(2)]),
    "two long rows": Node("Expand", [zeros(2, 1), ints(2, VAST)]),
    "copies": Node("Tile", [zeros(3), ints(VAST)]),
    "one margin": Node("Pad", [zeros(3), ints(0, VAST)], {"mode": "reflect"}),
    "many parts": Node("Concat", [ROW] * 1000, {"axis": 0}),
    "halves": Node("Split", [X], {"num_outputs": 2}, 2),
    "a matrix": Node("Transpose", [SQUARE]),
    "a triangle": Node("Trilu", [SQUARE]),
    "one slice again": Node("Gather", [zeros(1, 1 << 14), zeros(1 << 14, dtype="int64")]),
    "empty tuples": Node("GatherND", [zeros(1), zeros(1 << 24, 0, dtype="int64")]),
    "updates": Node("ScatterND", [ROW, INDICES[:, None], zeros(1 << 21)], {"reduction": "add"}),
    "positions": Node("NonZero", [np.ones((1024, 2048), bool)]),
    "rows": Node("ReduceLogSumExp", [zeros(2048, 4096), ints(1)]),
    "columns": Node("ReduceSum", [SQUARE, ints(0)]),
    "nothing": Node("ReduceSum", [zeros(VAST, 0), ints(1)]),
    "running sums": Node("CumSum", [SQUARE, ints(0)]),
    "a sort": Node("Unique", [zeros(1 << 20)]),
    "one signal": Node("DFT", [zeros(1, 1, 1), ints(1 << 20)]),
    "many frames": Node("STFT", [zeros(1, 1 << 13, 1), ints(1), None, ints(512)]),
    "many bands": Node("MelWeightMatrix", [ints(2048), ints(2048), ints(8), zeros(1), zeros(1)]),
    "one class": Node("NonMaxSuppression", [zeros(1, 1 << 14, 4), ROW[None, None], ints(VAST)]),
    "one region": Node(
        "RoiAlign", [zeros(1, 64, 2, 2), zeros(1, 4), ints(0)], {"sampling_ratio": 1024}
    ),
    "many channels": Node("GridSample", [zeros(1, 1 << 14, 2), zeros(1, 512, 1)]),
    "noise": Node("RandomNormalLike", [X]),
    "one row": Node("Multinomial", [zeros(1, 1)], {"sample_size": LONG}),
    "codes": Node("Pack", [zeros(LONG, dtype="uint8")], {"bits": 8}),
    "one head": Node(
        "LinearAttention",
        [zeros(1, 1024, 256)] * 3,
        {"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear"},
        2,
    ),
    "shares": Node("Softmax", [SQUARE]),
    "channels": Node("BatchNormalization", [CHANNELS] + [zeros(4096)] * 4),
    "instances": Node("InstanceNormalization", [CHANNELS] + [zeros(4096)] * 2),
    "empty rows": Node("LayerNormalization", [zeros(VAST, 0), zeros(0)], output_count=2),
}


@pytest.mark.parametrize("case", FORWARD, ids=lambda case: f"{FORWARD[case].op}, {case}")
def test_a_standard_kernel_stops(assert_cancelled, case):
    model, feeds = FORWARD[case].model()
    assert_cancelled("std", FORWARD[case].op, model.SerializeToString(), feeds)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "node",
    [conv((1, 1, 1 << 18), (8, 1, 1 << 17)), conv((1, 3, 1 << 18), (3, 1, 1 << 17), group=3)],
)
def test_each_thread_stops_inside_its_item(assert_cancelled, node, threads):
    model, feeds = node.model(["sizes", "constant"])
    assert_cancelled("std", "Conv", model.SerializeToString(), feeds, threads)


BACKWARD = [
    (conv((1, 1, 128, 128), (1, 1, 64, 64)), 0),
    (conv((1, 1, 128, 128), (1, 1, 64, 64)), 1),
    (pool("AveragePool", (1, 1, 1, 1, 1), [2**31 - 1] * 3, pads=[2**30 - 1] * 6), 0),
    (pool("MaxPool", (1, 1, 1 << 21), [1]), 0),
    (product(1024, 256, 512, "float32"), 0),
    (Node("LSTM", [zeros(512, 1, 1), zeros(1, 1024, 1), zeros(1, 1024, 256)]), 0),
    (Node("Mul", [zeros(2048, 1), zeros(2048)]), 0),
    (Node("Gather", [ROW, INDICES]), 0),
    (Node("ScatterElements", [ROW, INDICES[: 1 << 20], zeros(1 << 20)]), 2),
]


@pytest.mark.parametrize(("node", "wanted"), BACKWARD, ids=[node.op for node, _ in BACKWARD])
def test_a_gradient_kernel_stops(assert_cancelled, node, wanted):
    model, feeds = gradient_model(node, [np.float32(1)], [wanted])
    assert_cancelled("std", f"_{node.op}Grad", model.SerializeToString(), feeds)


def test_any_number_of_empty_tuples_takes_no_time():
    (result,) = Node("GatherND", [zeros(0), zeros(1 << 50, 0, dtype="int64")]).run()
    assert result.shape == (1 << 50, 0)


def text_model(domain, graph):
    return f'<ir_version: 10, opset_import: ["{domain}": 1]> g {graph}'.encode()


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [((2048, 2048), "kernel_size = [2048]"), ((1, 256), "kernel_size = [1], nbins = 65536")],
)
def test_equalization_stops(assert_cancelled, shape, attributes):
    graph = (
        f"(uint8[H, W] x) => (double[H, W] y) {{ y = image.EqualizeAdaptHist<{attributes}>(x) }}"
    )
    feeds = {"x": zeros(*shape, dtype="uint8")}
    assert_cancelled("image", "Equalize", text_model("image", graph), feeds)


@pytest.mark.parametrize(
    ("op", "outputs", "arguments", "batch"),
    [
        ("OpenFstTransition", "a, y", "<backoff_label = 1>(handle, states, labels)", 1000),
        ("OpenFstFinal", "y", "<backoff_label = 1>(handle, states)", 1000),
        ("OpenFstScores", "y", "<backoff_label = 1, num_labels = 2>(handle, states)", 1000),
        ("OpenFstScores", "y", f"<num_labels = {VAST}>(handle, states)", 1),
        ("OpenFstArcs", "a, b, y, c", "(handle, states, states)", 1000),
        ("OpenFstStateArcs", "a, b, c, y, d", "(handle, states)", 1000),
        ("OpenFstEpsilonClosure", "a, b, y", "(handle, states)", 1000),
    ],
)
def test_an_fst_kernel_stops(assert_cancelled, tmp_path, op, outputs, arguments, batch):
    """State 0 starts a long chain of backoff arcs, and has as many epsilon arcs."""
    (tmp_path / "chain.txt").write_text(
        "".join(f"{state} {state + 1} 1 1\n0 0 0 0\n" for state in range(5000))
    )
    graph = f"""(int32[N] states, int32[N] labels) => (float[] y) {{
        handle = fst.OpenFstLoad<filename = "{tmp_path}/chain.txt">()
        {outputs} = fst.{op}{arguments}
    }}"""
    feeds = {"states": zeros(batch, dtype="int32"), "labels": np.full(batch, 2, np.int32)}
    assert_cancelled("fst", op, text_model("fst", graph), feeds)


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("OpenFstDecode", "(handle, log_probs)"),
        ("OpenFstDecodeChunk", "(search, handle, log_probs)"),
        ("OpenFstRewrite", "(handle, texts)"),
    ],
)
def test_a_search_stops_within_one_item(assert_cancelled, tmp_path, op, arguments):
    (tmp_path / "loops.txt").write_text("0 0 1 1\n" * 1000)
    graph = f"""(float[1, T, 1] log_probs, string[1] texts) => (float[] y) {{
        handle = fst.OpenFstLoad<filename = "{tmp_path}/loops.txt">()
        search = fst.OpenFstSearch()
        a, y = fst.{op}{arguments}
    }}"""
    feeds = {"log_probs": zeros(1, 100_000, 1), "texts": ["\1" * 100_000]}
    assert_cancelled("fst", op, text_model("fst", graph), feeds)


def test_a_search_for_many_best_stops_within_one_state(assert_cancelled, tmp_path):
    (tmp_path / "fan.txt").write_text("".join(f"0 1 1 {word}\n" for word in range(1, 10_000)))
    graph = f"""(float[1, 1, 1] log_probs) => (float[] y) {{
        handle = fst.OpenFstLoad<filename = "{tmp_path}/fan.txt">()
        a, b, c, d, e, f, y = fst.OpenFstDecode<nbest = 256>(handle, log_probs)
    }}"""
    feeds = {"log_probs": zeros(1, 1, 1)}
    assert_cancelled("fst", "OpenFstDecode", text_model("fst", graph), feeds)


@pytest.mark.parametrize("start", ["", "\\data\\\nngram 1=200000\n\\1-grams:\n"])
def test_a_large_fst_stops_loading(assert_cancelled, tmp_path, start):
    (tmp_path / "loops.txt").write_text(start + ("-1 a\n" if start else "0 0 1 1\n") * 200_000)
    graph = f"""() => (int32 y) {{
        handle = fst.OpenFstLoad<filename = "{tmp_path}/loops.txt">()
        y = fst.OpenFstStart(handle)
    }}"""
    assert_cancelled("fst", "OpenFstLoad", text_model("fst", graph), {})
