"""Named dimensions survive the chains of ops with which exporters compute shapes."""

import json

import pytest

MODEL = """<ir_version: 10, opset_import: ["" : 21]>
chain (float[batch, length, 12] x, float[] any) => (float[batch, length, 12] same)
<int64 zero = {{0}}, int64 one = {{1}}, int64 minus_one = {{-1}}, int64[1] first = {{0}},
 int64[1] second = {{1}}, int64[1] two = {{2}}, int64[1] four = {{4}}, int64[1] last = {{-1}},
 int64[1] end = {{9223372036854775807}}, float[1] unit = {{1}}>
{{
    same = Identity(x)
    shape = Shape(x)
    batch = Gather(shape, first)
    length = Gather(shape, one)
    lengths = Unsqueeze(length, first)
    {nodes}
}}"""

CHAINS = {
    "Gather, Unsqueeze and Concat": (
        "s = Concat<axis = 0>(lengths, batch, last) y = Reshape(x, s)",
        "float32[length, batch, 12]",
    ),
    "zeros and a -1": (
        "s = Concat<axis = 0>(first, first, last, four) y = Reshape(x, s)",
        "float32[batch, length, 3, 4]",
    ),
    "a -1 that is a name": (
        "s = Constant<value_ints = [0, -1, 2, 6]>() y = Reshape(x, s)",
        "float32[batch, length, 2, 6]",
    ),
    "a -1 that is a product": (
        "s = Concat<axis = 0>(last, four) y = Reshape(x, s)",
        "float32[?, 4]",
    ),
    "Slice": ("s = Slice(shape, first, two) y = ConstantOfShape(s)", "float32[batch, length]"),
    "a part of Shape": ("s = Shape<start = 1>(x) y = Expand(unit, s)", "float32[length, 12]"),
    "Cast there and back": (
        "a = Cast<to = 6>(shape) s = Cast<to = 7>(a) y = ConstantOfShape(s)",
        "float32[batch, length, 12]",
    ),
    "Squeeze and Range": ("n = Squeeze(batch) y = Range(zero, n, one)", "int64[batch]"),
    "Reshape and Expand of sizes": (
        "n = Reshape(length, last) s = Expand(n, two) y = ConstantOfShape(s)",
        "float32[length, length]",
    ),
    "a Range of known numbers": (
        "n = Squeeze(two) axes = Range(zero, n, one) s = Gather(shape, axes) y = Expand(unit, s)",
        "float32[batch, length]",
    ),
    "arithmetic": (
        """width = Gather(shape, two) a = Div(width, four) b = Add(a, two) c = Sub(b, second)
           d = Mul(batch, second) e = Mul(batch, two) s = Concat<axis = 0>(c, d, e)
           y = ConstantOfShape(s)""",
        "float32[4, batch, ?]",
    ),
    "PyTorch's expand": (
        """wanted = Concat<axis = 0>(batch, last, lengths) rank = Shape(wanted)
           ones = ConstantOfShape<value = int64[1] {1}>(rank) open = Mul(ones, minus_one)
           is_open = Equal(wanted, open) s = Where(is_open, ones, wanted) y = Expand(unit, s)""",
        "float32[batch, 1, length]",
    ),
    "a Slice of a whole axis": ("y = Slice(x, first, end)", "float32[batch, length, 12]"),
    "a Slice of a part": ("y = Slice(x, second, end)", "float32[?, length, 12]"),
    "broadcasting": ("m = ReduceMean(x, second) y = Less(m, x)", "bool[batch, length, 12]"),
    "two names that may broadcast": (
        "t = Transpose<perm = [1, 0, 2]>(x) y = Add(x, t)",
        "float32[?, ?, 12]",
    ),
    "Split": ("y, z = Split<axis = 2, num_outputs = 2>(x)", "float32[batch, length, 6]"),
    "Concat": ("y = Concat<axis = -1>(x, x)", "float32[batch, length, 24]"),
    "Flatten": ("m = ReduceSum(x, second) y = Flatten(m)", "float32[batch, 12]"),
    "Pad": (
        'p = Concat<axis = 0>(two, two) y = Pad(x, p, "", last)',
        "float32[batch, length, 16]",
    ),
    "Tile": (
        "r = Concat<axis = 0>(second, second, two) y = Tile(x, r)",
        "float32[batch, length, 24]",
    ),
    "TopK": ("y, i = TopK(x, two)", "float32[batch, length, 2]"),
    "NonZero": ("y = NonZero(x)", "int64[3, ?]"),
    "an unknown rank": ("y = Add(x, any)", "float32[...]"),
    "an unknown rank, reshaped": ("y = Reshape(any, shape)", "float32[batch, length, 12]"),
    "an unknown rank, joined": ("y = Concat<axis = 2>(any, x)", "float32[batch, length, ?]"),
    "an unknown rank, reduced": ("y = ReduceSum<keepdims = 0>(any)", "float32[]"),
}


@pytest.mark.parametrize("name", CHAINS)
def test_the_type_of_a_chain_is_inferred(name, cli, tmp_path):
    nodes, expected = CHAINS[name]
    path = tmp_path / "chain.onnxtxt"
    path.write_text(MODEL.format(nodes=nodes))
    values = json.loads(cli("inspect", path, "--json").stdout)["values"]
    assert [value["type"] for value in values if value["name"] == "y"] == [expected]
