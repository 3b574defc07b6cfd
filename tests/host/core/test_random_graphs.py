"""Random nests of If, Loop, Scan and functions give what ONNX Runtime gives.

One session serves every run, while the lengths of its inputs and the fetched names change, so a
buffer or a shape that is kept from an earlier run shows as a wrong result. The same goes for a
declared shape that is believed.
"""

import itertools
import random

import numpy as np
import onnx
import onnxruntime
import pytest

ophost = pytest.importorskip("ophost")

HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'
DEEPEST = 3


class Writer:
    """Writes one graph as text. Each value in `vectors` is a float vector of any length."""

    def __init__(self, model, vectors, depth):
        self.model, self.vectors, self.depth = model, list(vectors), depth
        self.random = model.random
        self.lines = []

    def node(self, text, count=1):
        names = [self.model.name() for _ in range(count)]
        self.lines.append(f"{', '.join(names)} = {text}")
        return names[0] if count == 1 else names

    def pick(self):
        return self.random.choice(self.vectors[self.random.choice([0, -3]) :])

    def ints(self, *values):
        return self.node(f"Constant<value_ints = {list(values)}>()")

    def constant(self):
        values = [self.random.randint(-8, 8) / 4 for _ in range(self.random.randint(1, 3))]
        return self.node(f"Constant<value_floats = {values}>()")

    def digest(self, value):
        """A vector of one element, which depends on all of `value`."""
        total = self.node(f"ReduceSum<keepdims = 0>({value})")
        return self.flatten(self.node(f"Tanh({total})"))

    def flatten(self, value):
        return self.node(f"Reshape({value}, {self.ints(-1)})")

    def shorten(self, vector):
        return self.node(f"Slice({vector}, {self.ints(-7)}, {self.ints(99)})")

    def filled(self):
        return self.node(f"Concat<axis = 0>({self.pick()}, {self.constant()})")

    def small_count(self):
        size = self.node(f"Size({self.pick()})")
        return self.node(f"Mod({size}, {self.node('Constant<value_int = 4>()')})")

    def condition(self):
        limit = self.node(f"Constant<value_int = {self.random.randint(1, 3)}>()")
        return self.node(f"Less({self.small_count()}, {limit})")

    def like(self, vector):
        if self.random.random() < 0.25:
            return self.node(f"Identity({vector})")
        return self.node(f"Tanh({self.node(f'Sub({vector}, {self.digest(self.pick())})')})")

    def compare_lengths(self, a, b):
        op = self.random.choice(["Equal", "Sub"])
        result = self.node(f"{op}({self.node(f'Shape({a})')}, {self.node(f'Shape({b})')})")
        return self.node(f"Cast<to = 1>({result})")

    def plain(self):
        a, b = self.pick(), self.pick()
        choices = [
            lambda: self.like(a),
            lambda: self.shorten(self.node(f"Concat<axis = 0>({a}, {b})")),
            lambda: self.node(f"Slice({a}, {self.flatten(self.small_count())}, {self.ints(99)})"),
            lambda: self.node(f"Expand({self.digest(a)}, {self.node(f'Shape({b})')})"),
            lambda: self.node(f"Mul({a}, {self.like(a)})"),
            lambda: self.compare_lengths(a, b),
            self.constant,
        ]
        return [self.random.choice(choices)()]

    def inner(self, *vectors, sees_outside=True):
        known = self.vectors if sees_outside else []
        writer = Writer(self.model, [*known, *vectors], self.depth + 1)
        writer.grow(self.random.randint(1, 3))
        return writer

    def results(self, count):
        return [self.node(f"Identity({self.pick()})") for _ in range(count)]

    def text(self, inputs, outputs):
        lines = "\n".join(self.lines)
        return f"{self.model.name()} ({', '.join(inputs)}) => ({', '.join(outputs)}) {{\n{lines}}}"

    def branch(self):
        sides = [self.inner(), self.inner()]
        then, otherwise = (side.text([], typed(side.results(2))) for side in sides)
        return self.node(
            f"If<then_branch = {then}, else_branch = {otherwise}>({self.condition()})", 2
        )

    def loop(self):
        turn, going, *carried = (self.model.name() for _ in range(4))
        body = self.inner(*carried)
        goes_on = (
            body.condition() if self.random.random() < 0.3 else body.node(f"Identity({going})")
        )
        outputs = [f"bool {goes_on}", *typed([*body.results(2), body.digest(body.pick())])]
        text = body.text([f"int64 {turn}", f"bool {going}", *typed(carried)], outputs)
        start = self.node("Constant<value = bool {1}>()")
        arguments = f"{self.small_count()}, {start}, {self.pick()}, {self.pick()}"
        *finals, stack = self.node(f"Loop<body = {text}>({arguments})", 3)
        return [*finals, self.node(f"ReduceSum<keepdims = 0>({stack}, {self.ints(1)})")]

    def scan(self):
        column = self.node(f"Unsqueeze({self.filled()}, {self.ints(1)})")
        matrix = self.node(f"Add({column}, {self.filled()})")
        states = [self.model.name() for _ in range(self.random.randint(0, 2))]
        item = self.model.name()
        body = self.inner(*states, item)
        outputs = [body.like(vector) for vector in [*states, item]]
        settings = [f"body = {body.text(typed([*states, item]), typed(outputs))}"]
        for side in ("input", "output"):
            settings.append(f"scan_{side}_axes = [{self.random.randint(-2, 1)}]")
            settings.append(f"scan_{side}_directions = [{self.random.randint(0, 1)}]")
        arguments = ", ".join([*(self.filled() for _ in states), matrix])
        text = f"Scan<num_scan_inputs = 1, {', '.join(settings)}>({arguments})"
        *finals, stack = self.node(text, len(outputs)) if states else [self.node(text)]
        return [*finals, self.shorten(self.flatten(stack)), self.digest(stack)]

    def call(self):
        functions = self.model.functions
        if not functions or self.random.random() < 0.6:
            name, *inputs = (self.model.name() for _ in range(3))
            body = self.inner(*inputs, sees_outside=False)
            text = body.text(inputs, body.results(2)).split(" ", 1)[1]
            functions[name] = f'<domain: "local", opset_import: ["": 21, "local": 1]> {name} {text}'
        else:
            name = self.random.choice(list(functions))
        return self.node(f"local.{name}({self.pick()}, {self.pick()})", 2)

    def grow(self, count):
        for _ in range(count):
            nests = self.random.random() < 0.6 * (1 - self.depth / DEEPEST)
            kinds = [self.branch, self.loop, self.scan, self.call] if nests else [self.plain]
            self.vectors += self.random.choice(kinds)()


def typed(names):
    return [f"float[?] {name}" for name in names]


class Model:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.serials = itertools.count()
        self.functions = {}
        writer = Writer(self, ["x", "y"], 0)
        writer.grow(6)
        self.outputs = writer.vectors[2:]
        graph = writer.text(["float[N] x", "float[M] y"], typed(self.outputs))
        self.text = "\n".join([HEADER, graph, *self.functions.values()])

    def name(self):
        return f"v{next(self.serials)}"


def wrong(choose):
    return [choose([0, 1, 2, 5, "N", "K", "?"]) for _ in range(choose(range(4)))]


def stale(choose):
    return [choose(range(1, 5))]


def reused(choose):
    return [choose(["N", "M", "unk__0"])]


def misdeclare(owner, invent, fixed_inputs):
    """Gives an invented shape to each value of a graph or a function, and of the bodies in it."""
    declared = [owner.value_info.add(name=name) for node in owner.node for name in node.output]
    if isinstance(owner, onnx.FunctionProto):
        declared += [owner.value_info.add(name=name) for name in owner.input]
    else:
        declared += [*owner.input[fixed_inputs:], *owner.output]
    for value in declared:
        tensor = value.type.tensor_type
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(tensor.elem_type, invent()))
    for node in owner.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                # A Loop's step number and condition are given as its body declares them.
                misdeclare(attribute.g, invent, 2 if node.op_type == "Loop" else 0)


def assert_agrees_with_onnx_runtime(seed, model, data, runs, **settings):
    """ONNX Runtime gets the model as it was written, and ophost gets `data`."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    written = onnx.parser.parse_model(model.text).SerializeToString()
    peer = onnxruntime.InferenceSession(written, options)
    numbers = np.random.default_rng(seed)
    fetches = [model.outputs, *(model.random.sample(model.outputs, count) for count in (1, 3))]
    with ophost.Session(data, threads=1 + seed % 3, **settings) as session:
        for _ in range(runs):
            feeds = {name: numbers.standard_normal(numbers.integers(7), "f") for name in "xy"}
            fetch = model.random.choice(fetches)
            ours = session.run(feeds, fetch)
            for name, expected in zip(fetch, peer.run(fetch, feeds), strict=True):
                np.testing.assert_allclose(ours[name], expected, atol=1e-3, strict=True)


@pytest.mark.parametrize("seed", range(25))
def test_a_random_graph_agrees_with_onnx_runtime(seed, caplog):
    model = Model(seed)
    data = onnx.parser.parse_model(model.text).SerializeToString()
    assert_agrees_with_onnx_runtime(seed, model, data, runs=16)
    assert not caplog.records


@pytest.mark.parametrize("kind", [wrong, stale, reused])
@pytest.mark.parametrize("seed", range(100, 120))
def test_no_declared_shape_changes_a_result(seed, kind, caplog):
    model = Model(seed)
    proto = onnx.parser.parse_model(model.text)
    for owner in proto.graph, *proto.functions:
        misdeclare(owner, lambda: kind(model.random.choice), fixed_inputs=2)
    assert_agrees_with_onnx_runtime(seed, model, proto.SerializeToString(), runs=6)
    assert len(caplog.records) == 1
    assert "but is declared as" in caplog.text


def place(owner, choose):
    """Sends about half of the nodes that can choose to one of three devices, also in bodies."""
    for node in owner.node:
        can_choose = node.op_type in ("If", "Loop", "Scan", "Tanh", "Mul", "Add", "Identity")
        if (can_choose or node.domain) and (
            device := choose(["cpu", "mock:1", "mock:2", *[""] * 3])
        ):
            node.metadata_props.add(key="ophost.device", value=device)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                place(attribute.g, choose)


@pytest.mark.parametrize("seed", range(200, 212))
def test_no_placement_changes_a_result(seed, mock_plugin):
    model = Model(seed)
    proto = onnx.parser.parse_model(model.text)
    for owner in proto.graph, *proto.functions:
        place(owner, model.random.choice)
    data = proto.SerializeToString()
    assert_agrees_with_onnx_runtime(seed, model, data, 4, plugins=mock_plugin, device="mock:0")
