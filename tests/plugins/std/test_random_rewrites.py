"""Random graphs give the same results with rewrites on and off, whichever values are fetched."""

import json
import random

import numpy as np
import onnx.parser
import ophost
import pytest

WIDTH = 8
CONSTANTS = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "root": 2**0.5}

# Each makes a value of the shape [2, WIDTH, WIDTH] from two earlier ones. `#` makes a name unique.
PIECES = [
    "s# = Sigmoid({a}); y# = Mul({a}, s#)",
    "s# = HardSigmoid<alpha = 0.16666667>({a}); y# = Mul({a}, s#)",
    "s# = Add({a}, three); c# = Clip(s#, zero, six); p# = Mul({a}, c#); y# = Div(p#, six)",
    "u# = Div({a}, root); e# = Erf(u#); s# = Add(e#, one); p# = Mul({a}, s#); y# = Mul(p#, half)",
    "m# = ReduceMean<axes = [-1]>({a}); d# = Sub({a}, m#); q# = Pow(d#, two);"
    "v# = ReduceMean<axes = [-1]>(q#); e# = Add(v#, half); r# = Sqrt(e#); n# = Div(d#, r#);"
    "p# = Mul(n#, {row}); y# = Add(p#, {row})",
    "q# = Mul({a}, {a}); v# = ReduceMean<axes = [2]>(q#); e# = Add(v#, half); r# = Sqrt(e#);"
    "n# = Div({a}, r#); y# = Mul(n#, {row})",
    "s# = MatMul({a}, {b}); d# = Div(s#, six); m# = Add(d#, {row}); p# = Softmax<axis = 2>(m#);"
    "y# = MatMul(p#, {a})",
    "p# = MatMul({a}, matrix); y# = Add(p#, {row})",
    "p# = MatMul({a}, matrix); s# = Add(p#, row); y# = Add(s#, {b})",
    "y# = Conv<pads = [1, 1]>({a}, filters, row)",
    "c# = Conv<pads = [1, 1]>({a}, filters); y# = Add(c#, {row})",
    "y# = Relu({a})",
    "y# = Tanh({a})",
    "y# = Add({a}, {b})",
    "y# = Cast<to = 1>({a})",
    "y# = Identity({a})",
]


def mutate(node, chance, values):
    """Swaps the inputs of a commutative op, and now and then spoils a piece."""
    head, arguments = node.rstrip(")").split("(")
    arguments = arguments.split(", ")
    if head.endswith(("Add", "Mul")):
        chance.shuffle(arguments)
        if chance.random() < 0.05:
            arguments.sort(key=lambda name: name[-1].isdigit())
            arguments[0] = chance.choice(values) if arguments[0] in CONSTANTS else arguments[0]
    return f"{head}({', '.join(arguments)})"


def random_model(seed):
    chance, numbers = random.Random(seed), np.random.default_rng(seed)
    values, nodes = ["x"], []
    for index in range(chance.randint(2, 10)):
        a = values[-1] if chance.random() < 0.8 else chance.choice(values)
        row = chance.choice(["row", "row", "column", "fed", "half", chance.choice(values)])
        piece = chance.choice(PIECES).format(a=a, b=chance.choice(values), row=row)
        nodes += [
            mutate(it.strip(), chance, values) for it in piece.replace("#", str(index)).split(";")
        ]
        values.append(f"y{index}")
    names = [node.split()[0] for node in nodes]
    outputs = {values[-1], *chance.sample(names, chance.randint(0, 2))}
    shape, fed = chance.choice([("2, 8, 8", "8"), ("B, 8, 8", "N"), ("?, ?, ?", "?")])
    scalars = ", ".join(f"float {name} = {{{value}}}" for name, value in CONSTANTS.items())
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : {chance.choice([11, 13, 17])}]>'
        f"g (float[{shape}] x, float[{fed}] fed) => ({', '.join(sorted(outputs))}) <{scalars}>"
        f"{{ {'  '.join(nodes)} }}"
    )
    weights = {"row": [8], "column": [8, 1], "matrix": [8, 8], "filters": [8, 8, 3]}
    for name, sizes in weights.items():
        weight = numbers.normal(0, 0.3, sizes).astype("float32")
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    feeds = {
        "x": numbers.normal(size=(2, WIDTH, WIDTH)).astype("float32"),
        "fed": numbers.normal(size=WIDTH if fed == "8" else chance.choice([1, 8])).astype(
            "float32"
        ),
    }
    return model.SerializeToString(), feeds, [None, [values[-1], chance.choice(names)]]


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_rewrites_change_no_result(first):
    for seed in range(first, first + 100):
        model, feeds, fetches = random_model(seed)
        with ophost.Session(model) as fused, ophost.Session(model, rewrites=False) as plain:
            for fetch in fetches:
                actual, expected = fused.run(feeds, fetch), plain.run(feeds, fetch)
                for name, value in expected.items():
                    margin = 1e-4 * np.nanmax(abs(value), initial=1)
                    np.testing.assert_allclose(
                        actual[name], value, atol=margin, strict=True, err_msg=f"{seed}: {name}"
                    )


def test_those_graphs_meet_each_fusion(cli, tmp_path):
    met = set()
    for seed in range(60):
        (tmp_path / "model.onnx").write_bytes(random_model(seed)[0])
        listed = json.loads(cli("inspect", tmp_path / "model.onnx", "--json").stdout)
        met |= {rewrite["op"] for rewrite in listed["rewrites"]}
    assert met >= {"_Silu", "Gelu", "HardSwish", "_LayerNorm", "_RmsNorm", "_Attention"}
    assert met >= {"_FusedConv", "_FusedMatMul"}
