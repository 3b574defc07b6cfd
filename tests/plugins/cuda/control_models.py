"""Models with If, Loop and Scan. Each takes `x` of [T, 2, 3] and `w` of [3, 3], and gives `y`."""

import numpy as np
import onnx.parser

SCAN = """
    last, all = Scan<num_scan_inputs = 1, {attributes}, body = step (h, item) => (next, out) {{
        mixed = MatMul(h, w)
        sum = Add(mixed, item)
        next = Tanh(sum)
        out = Mul(next, item)
    }}>(start, {sequence})"""

# Each defines `all`, which the model reduces to `y`.
BODIES = {
    "scan": SCAN.format(attributes="scan_input_axes = [0]", sequence="x"),
    "reversed": SCAN.format(attributes="scan_input_directions = [1]", sequence="x"),
    "reversed output": SCAN.format(attributes="scan_output_directions = [1]", sequence="x"),
    "other axes": "turned = Transpose<perm = [1, 0, 2]>(x)"
    + SCAN.format(
        attributes="scan_input_axes = [-2], scan_input_directions = [1], scan_output_axes = [2]",
        sequence="turned",
    ),
    "map": """
        all = Scan<num_scan_inputs = 1, body = each (item) => (out) {
            flat = Flatten<axis = 1>(item)
            out = MatMul(flat, w)
        }>(x)""",
    "swapped states": """
        a, b, all = Scan<num_scan_inputs = 1, body = step (p, q, item) => (q_same, r, p_same) {
            q_same = Identity(q)
            p_same = Identity(p)
            mixed = MatMul(p, w)
            r = Add(mixed, item)
        }>(start, start, x)""",
    "only passed on": """
        scaled = MatMul(x, w)
        all = Scan<num_scan_inputs = 1, scan_input_directions = [1], body = each (item) => (same) {
            same = Identity(item)
        }>(scaled)""",
    "nested": """
        all = Scan<num_scan_inputs = 1, body = outer (item) => (rows) {
            total, rows = Scan<num_scan_inputs = 1, body = inner (h, row) => (next, out) {
                mixed = MatMul(row, w)
                next = Add(h, mixed)
                out = Sin(next)
            }>(zeros, item)
        }>(x)""",
    "loop": """
        first = ReduceSum<keepdims = 0>(x, axis)
        last, all = Loop(steps, yes, first) <body = step (i, go, h) => (on, next, out) {
            on = Identity(go)
            mixed = MatMul(h, w)
            next = Tanh(mixed)
            out = Neg(next)
        }>""",
    "sizes that change": """
        last, all = Loop(steps, "", start) <body = step (i, go, h) => (on, next, out) {
            on = Identity(go)
            index = Unsqueeze(i, axis)
            end = Add(index, one)
            so_far = Slice(x, axis, end, axis)
            mixed = MatMul(so_far, w)
            bent = Tanh(mixed)
            out = ReduceSum<keepdims = 0>(bent, axis)
            next = Add(h, out)
        }>""",
    "branch that changes": """
        all = Loop(steps, "") <body = step (i, go) => (on, out) {
            on = Identity(go)
            rest = Mod(i, two)
            is_odd = Cast<to = 9>(rest)
            out = If(is_odd) <then_branch = odd () => (a) {
                summed = ReduceSum<keepdims = 0>(x, axis)
                bent = Tanh(summed)
                a = MatMul(bent, w)
            }, else_branch = even () => (b) { b = Identity(start) }>
        }>""",
}

# Its gradient would need a stack of the carried value, so it has none.
GROWING = """
    all = Loop(steps, "", x) <body = step (i, go, float[?, 2, 3] v) => (on, longer) {
        on = Identity(go)
        mixed = MatMul(x, w)
        longer = Concat<axis = 0>(v, mixed)
    }>"""


def model(nodes, with_gradients=True):
    gradients = 'dx, dw = ai.onnx.preview.training.Gradient<xs = ["x", "w"], y = "y">(x, w)'
    outputs = "float y, float[T, 2, 3] dx, float[3, 3] dw" if with_gradients else "float y"
    text = f"""<ir_version: 10, opset_import: ["": 21, "ai.onnx.preview.training": 1]>
        control (float[T, 2, 3] x, float[3, 3] w) => ({outputs})
        <float[2, 3] start = {{0.1, 0.2, 0.3, -0.4, 0.5, 0.6}}, float[3] zeros = {{0, 0, 0}},
         int64[1] axis = {{0}}, int64[1] one = {{1}}, int64 two = {{2}}, bool yes = {{1}}> {{
            length = Shape<end = 1>(x)
            steps = Squeeze(length)
            {nodes}
            squares = Mul(all, all)
            y = ReduceSum<keepdims = 0>(squares)
            {gradients * with_gradients}
        }}"""
    return onnx.parser.parse_model(text).SerializeToString()


def feeds(steps):
    random = np.random.default_rng(steps)
    shapes = {"x": (steps, 2, 3), "w": (3, 3)}
    return {name: random.uniform(-1, 1, shape).astype("float32") for name, shape in shapes.items()}
