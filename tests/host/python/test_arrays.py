"""What can be passed in, and what comes out."""

import array
import gc
import sys

import numpy as np
import ophost
import pytest

NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
NUMBERS += ["float16", "float32", "float64", "bool"]
GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


class Foreign:
    """A tensor that offers DLPack and nothing else."""

    def __init__(self, data):
        self.data = data

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.data.__dlpack_device__()


def read_only(data):
    data = data.copy()
    data.flags.writeable = False
    return data


def misaligned(data):
    return np.frombuffer(b"." + data.tobytes(), data.dtype, offset=1).reshape(data.shape)


def packed_field(data):
    records = np.zeros(data.shape, [("tag", "u1"), ("value", "f4")])
    records["value"] = data
    return records["value"]


@pytest.fixture(params=["call", "session"])
def copy_as(request, probe):
    """Passes a value through an input of a declared type, by either way of running."""

    def run(dtype, value):
        if request.param == "call":
            return {"float32": probe.affine, "uint8": probe.copy_bytes}[dtype](value)
        return ophost.Session(probe.copy(ophost.input("x", dtype))).run({"x": value})["output"]

    return run


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 3), (70, 300)])
def test_each_type_and_shape_passes_unchanged(probe, dtype, shape):
    x = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 99, shape).astype(dtype)
    for _ in range(2):  # the second call takes the extension's short way
        y = probe.copy(np.asarray(x))
        assert type(y) is np.ndarray
        np.testing.assert_array_equal(y, x, strict=True)


@pytest.mark.parametrize(
    "layout",
    [
        lambda x: x.T,
        lambda x: x[::-1, :, ::2],
        lambda x: np.broadcast_to(x[0, 0], (5, 4)),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(">f4")[:, ::2],
        lambda x: x[1, 1, 1],
        lambda x: np.ma.array(x),
        lambda x: array.array("f", x.flat),
        lambda x: x.tolist(),
        lambda x: x[::-1, ::-1, ::-1],
        lambda x: misaligned(x)[:, ::-2],
        lambda x: np.broadcast_to(x[0, 0, 1], (3, 2)),
        lambda x: np.asfortranarray(x)[:, :0],
        lambda x: np.array(x[0, 1, 2], ">f4"),
        lambda x: np.lib.stride_tricks.sliding_window_view(x.ravel(), 3),
        lambda x: x.view(np.recarray),
        lambda x: memoryview(x.T),
        lambda x: [np.ma.array(x[0]), x[1].astype(">f4")],
        list,
        read_only,
        misaligned,
        packed_field,
    ],
)
def test_any_layout_gives_the_same_values(copy_as, layout):
    expected = np.array(layout(GRID), np.float32)
    np.testing.assert_array_equal(copy_as("float32", layout(GRID)), expected, strict=True)


@pytest.mark.parametrize("wrap", [np.asarray, read_only, Foreign])
def test_dense_data_goes_in_and_out_with_no_copy(probe, wrap):
    x = np.arange(100_000, dtype=np.float32)
    given = wrap(x)
    y, (source, target) = probe.addresses(given)
    assert source == (x if wrap is Foreign else given).ctypes.data
    assert target == y.ctypes.data == np.from_dlpack(y).ctypes.data
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize("size", [3, 100_000])
def test_a_result_is_the_callers_own(std, size):
    x = ophost.input("x", "float32")
    weights = ophost.Parameter(np.ones(size, np.float32))
    outputs = {"sum": x + weights, "same": std.identity(x), "weights": weights}
    outputs["constant"] = ophost.constant(np.ones(size, np.float32))
    fed = np.ones(size, np.float32)
    with ophost.Session(outputs) as session:
        first = session.run({"x": fed})
        for result in first.values():
            result += 10
        second = session.run({"x": fed})
    del session
    gc.collect()
    assert [result.max() for result in first.values()] == [12, 11, 11, 11]
    assert [result.max() for result in second.values()] == [2, 1, 1, 1]
    assert fed.max() == weights.value.max() == 1


@pytest.mark.parametrize(
    ("dtype", "literal"),
    [("uint8", [0, 255]), ("uint8", 2.0), ("uint8", []), ("uint8", range(3)), ("uint8", True)]
    + [("float32", [0.1, 2]), ("float32", 2**24), ("float32", [np.inf, np.nan])],
)
def test_a_literal_takes_the_declared_type(copy_as, dtype, literal):
    np.testing.assert_array_equal(copy_as(dtype, literal), np.array(literal, dtype), strict=True)


@pytest.mark.parametrize(
    ("dtype", "literal"),
    [("uint8", [256]), ("uint8", -1), ("uint8", [1.5]), ("uint8", np.nan), ("uint8", 2**70)]
    + [("float32", 1e39), ("float32", 2**24 + 1), ("float32", "1"), ("float32", [1, None])],
)
def test_a_literal_that_does_not_fit_is_refused(copy_as, dtype, literal):
    with pytest.raises(ophost.ArgumentError, match=f'input "x" is .* does not fit {dtype}'):
        copy_as(dtype, literal)


def test_the_largest_integers_keep_every_bit(probe):
    session = ophost.Session(probe.copy(ophost.input("x", "uint64")))
    assert session.run({"x": [1, 2**64 - 1]})["output"].tolist() == [1, 2**64 - 1]
    assert probe.copy([1, 2**63 + 1]).tolist() == [1, 2**63 + 1]
    assert session.run({"x": [2**53 + 1, 1.0]})["output"].tolist() == [2**53 + 1, 1]
    assert probe.copy([np.uint64(2**53 + 1), np.int64(-1)]).tolist() == [2**53 + 1, -1]
    assert probe.copy([2**53 + 1, 0.5]).tolist() == [2.0**53, 0.5]


def python_result(std, mask):
    return std.not_(ophost.py_func(lambda _: mask, [ophost.constant(0)], "bool", [4]))


def assigned(std, mask):
    parameter = ophost.Parameter(np.zeros(4, bool))
    parameter.assign(mask)
    return std.not_(parameter)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign, memoryview, lambda x: np.repeat(x, 2)[::2]])
@pytest.mark.parametrize(
    "negate",
    [
        lambda std, mask: (std.not_(np.ones(4, bool)), std.not_(mask))[1],
        lambda std, mask: ophost.Session(std.not_(ophost.input("x"))).run({"x": mask})["output"],
        lambda std, mask: ophost.map_fn(std.not_, mask),
        lambda std, mask: ophost.layers.Function(std.not_)(mask),
        lambda std, mask: std.not_(ophost.constant(mask)),
        lambda std, mask: std.not_(ophost.input("x", default=mask)),
        lambda std, mask: std.not_(ophost.Parameter(mask)),
        lambda std, mask: std.not_(std.constant.node(value=mask)),
        assigned,
        python_result,
    ],
)
def test_any_byte_but_zero_is_true(std, negate, wrap):
    raw = np.array([255, 2, 1, 0], np.uint8)
    result = negate(std, wrap(raw.view(bool)))
    if isinstance(result, ophost.Symbol):
        result = ophost.Session({"y": result}).run()["y"]
    assert result.view(np.uint8).tolist() == [0, 0, 0, 1]
    assert raw.tolist() == [255, 2, 1, 0]


@pytest.mark.parametrize("value", [np.zeros(2), [np.zeros(2)], np.float64(1), Foreign(np.zeros(2))])
def test_an_array_of_another_type_names_the_cast(copy_as, value):
    message = r'"x" is float64, but must be float32; convert it with \.astype\("float32"\)'
    copy_as("float32", np.zeros(2, np.float32))
    with pytest.raises(TypeError, match=message):
        copy_as("float32", value)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros(2, complex), "complex128"),
        (np.zeros(2, "datetime64[s]"), "datetime64"),
        (np.array([1.0, 2], object), r"is object, .*\.astype"),
        ([[1], [1, 2]], "cannot be read as an array"),
        (np.ma.array([1, 2], mask=[0, 1]), "masked"),
        ([np.zeros(2), np.ma.array([1.0, 2], mask=[0, 1])], "masked"),
        ([[1.0, np.ma.masked]], "masked"),
        ([np.array([2**53 + 1]), np.array([1], np.uint64)], "int64 and uint64, which no one"),
        ([np.array([1]), np.array(["a"])], "which no one type"),
        ([2**63 + 1, -1], "does not fit"),
        ([2**64], "does not fit"),
        (np.zeros(2, np.longdouble), "float128"),
        (np.zeros(2, "f4,f4"), "f0"),
        ({"a": 1}, "only numbers or only strings"),
        (["a", 1], "only numbers or only strings"),
        ("\ud800", "UTF-8"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*masked element")
def test_what_is_no_tensor_is_refused(probe, value, message):
    with pytest.raises(ophost.ArgumentError, match=message):
        probe.copy(value)


@pytest.mark.parametrize(
    "wrap",
    [list, np.array, lambda x: np.array(x, object), lambda x: np.char.encode(x, "utf-8")],
)
def test_strings_come_back_as_an_object_array_of_str(probe, wrap):
    words = [["één", ""], ["a\0b", "three"]]
    result = probe.copy(wrap(words))
    assert result.dtype == object
    assert result.tolist() == words


def test_bytes_that_are_not_text_survive_a_round_trip(probe):
    once = probe.copy(b"\xff\0")
    assert probe.copy(once).item().encode(errors="surrogateescape") == b"\xff\0"


@pytest.mark.full
def test_torch_tensors_pass_both_ways_with_no_copy(probe):
    import torch

    x = torch.arange(100_000, dtype=torch.float32)
    y, (source, target) = probe.addresses(x)
    assert (source, target) == (x.data_ptr(), torch.from_dlpack(y).data_ptr())
    with pytest.raises(ophost.Error, match="detach"):
        probe.copy(x.requires_grad_())


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
def test_a_torch_tensor_is_read_as_torch_means_it_or_refused(copy_as):
    import torch

    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    assert negated.is_neg()
    assert copy_as("float32", negated).tolist() == [-2, -4]
    assert ophost.Parameter(negated).value.tolist() == [-2, -4]
    for tensor in (
        [negated],
        torch.tensor([1j]).conj(),
        torch.ones(2, device="meta"),
        torch._efficientzerotensor(3),
        torch._subclasses.FakeTensorMode().from_tensor(torch.ones(2)),
        torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False])),
    ):
        with pytest.raises(ophost.ArgumentError, match="cannot be read as an array"):
            copy_as("float32", tensor)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
def test_a_repeated_call_on_a_torch_tensor_runs_no_python_and_is_as_careful(probe):
    import torch

    x = torch.arange(12.0).reshape(3, 4)
    for tensor in x, x.T, x[1:, ::2], x[1, 1], x[0].expand(2, 4), x > 3, x.half(), x.long():
        probe.copy(tensor)
        events = []
        sys.setprofile(lambda frame, event, argument, note=events.append: note(event))
        result = probe.copy(tensor)
        sys.setprofile(None)
        assert "call" not in events and type(result) is np.ndarray
        np.testing.assert_array_equal(result, tensor.numpy(), strict=True)
    assert probe.copy(torch._neg_view(x))[0, 1] == -1
    assert probe.copy(x[:0]).shape == (0, 4)
    unreadable = [
        torch.ones(2, requires_grad=True),
        x.cfloat(),
        x.to(torch.float8_e5m2),
        x.to("meta"),
        x.to_sparse(),
        x.to_mkldnn(),
        torch.ones([1] * 40),
        torch._efficientzerotensor(3),
        torch._efficientzerotensor(3)[1:],
        torch._to_functional_tensor(x[1]),
    ]
    for tensor in unreadable:
        with pytest.raises(ophost.Error):
            probe.copy(tensor)
    with pytest.raises(ophost.ArgumentError, match="cannot be read as an array"):
        torch.vmap(probe.copy)(x)


@pytest.mark.full
def test_a_tensorflow_tensor_that_dlpack_cannot_carry_is_read_or_refused(run_python):
    script = """
        import ophost, pytest, tensorflow as tf

        identity = ophost.load_op_library("std").identity
        words = tf.constant(["a", "b\\0"])
        session = ophost.Session(identity(ophost.input("x", "string")))
        assert identity(words).tolist() == ["a", "b\\0"]
        assert session.run({"x": words})["output"].tolist() == ["a", "b\\0"]
        assert identity(tf.constant([1.5])).tolist() == [1.5]
        for tensor in tf.Variable(1.0).handle, tf.data.Dataset.range(3)._variant_tensor:
            with pytest.raises(ophost.ArgumentError, match="cannot be read as an array"):
                identity(tensor)
    """
    run_python(script)


@pytest.mark.parametrize("data", [b"", b"7", b"\0\xff\x80a\0", bytearray(b"\0\xff")])
def test_bytes_feed_a_uint8_input(std, text_model, data):
    model = text_model("g (uint8[N] x) => (uint8[N] y) { y = Identity(x) }", "")
    with ophost.Session(model) as session:
        results = [session.run({"x": data})["y"], std.abs(data)]
    assert [(each.dtype, each.tolist()) for each in results] == [(np.uint8, list(data))] * 2


def test_bytes_stay_a_string_where_one_will_do(std):
    assert std.identity(b"ab").tolist() == "ab"
    with pytest.raises(ophost.ArgumentError, match="does not fit"):
        std.sqrt(b"ab")
