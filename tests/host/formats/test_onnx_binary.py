"""Reading binary ONNX: encodings, limits, refusals and external data."""

import bz2
import gzip
import lzma
import os
import re
import threading

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def small_model(*initializers):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21, "a" : 1]> g (float x) => (float y) {y = a.Op(x)}'
    )
    model.graph.initializer.extend(initializers)
    return model


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def test_typed_and_raw_data_give_the_same_tensors(host, meaning):
    tensors = [helper.make_tensor("s", TensorProto.STRING, [3], [b"", b"\xff", b"x" * 300])]
    for dtype in map(np.dtype, DTYPES):
        limits = np.iinfo(dtype) if dtype.kind in "iu" else np.finfo("f2")
        array = np.array([[limits.min, 0, 1, limits.max]], dtype)
        element_type = helper.np_dtype_to_tensor_dtype(dtype)
        tensors.append(helper.make_tensor(f"typed {dtype}", element_type, array.shape, array))
        tensors.append(numpy_helper.from_array(array, f"raw {dtype}"))
    model = small_model(*tensors)
    assert meaning(host.proto(host.parse(model))) == meaning(model)


def test_fields_may_come_in_any_order_packed_or_not_and_unknown_ones_are_skipped(host, meaning):
    floats = b"\x25" + np.float32(1).tobytes() + field(4, np.float32([2, 3]).tobytes())
    unknown = field(99, b"new") + varint(98 << 3 | 1) + bytes(8)
    tensor = floats + unknown + field(8, b"w") + b"\x10\x01" + field(1, b"\x01\x03")
    data = field(7, field(5, tensor)) + unknown + small_model().SerializeToString()
    assert meaning(host.proto(host.parse(data))) == meaning(onnx.load_from_string(data))


def test_a_truncation_is_read_only_if_the_checker_accepts_it(host):
    model = small_model(numpy_helper.from_array(np.float32([1, 2]), "w"))
    helper.set_model_props(model, {"key": "value"})
    data = model.SerializeToString()
    accepted = 0
    for length in range(len(data)):
        try:
            onnx.checker.check_model(data[:length])
        except (onnx.checker.ValidationError, ValueError):
            with pytest.raises(host.Refusal, match="truncated|empty"):
                host.parse(data[:length])
        else:
            host.parse(data[:length])
            accepted += 1
    assert accepted == 1


def with_input(type_proto):
    model = small_model()
    model.graph.input.append(helper.make_value_info("odd", type_proto))
    return model


def with_attribute(value):
    model = small_model()
    model.graph.node[0].attribute.append(helper.make_attribute("odd", value))
    return model


def with_tensor(element_type=TensorProto.FLOAT, **fields):
    return small_model(TensorProto(name="w", data_type=element_type, **fields))


FLOAT = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
REFUSED = {
    '"odd" has the type sequence': with_input(helper.make_sequence_type_proto(FLOAT)),
    '"odd" has the type optional': with_input(helper.make_optional_type_proto(FLOAT)),
    '"odd" has the type map': with_input(helper.make_map_type_proto(TensorProto.INT64, FLOAT)),
    '"odd" has the type sparse tensor': with_input(helper.make_sparse_tensor_type_proto(1, [])),
    '"odd" has the type float8e5m2': with_input(helper.make_tensor_type_proto(19, [])),
    '"odd": the rank is above': with_input(helper.make_tensor_type_proto(1, [1] * 33)),
    'attribute "odd" has the type type_proto': with_attribute(FLOAT),
    'attribute "odd" has the type graphs': with_attribute([onnx.GraphProto()]),
    "has 1000000000000 elements, but the data has fewer": with_tensor(dims=[10**12]),
    "has 2 elements, but the data has fewer": with_tensor(dims=[2], float_data=[1]),
    "has 1 element, but the data has more": with_tensor(TensorProto.INT64, int64_data=[1, 2]),
    "takes 4000000000000 bytes, but the data has 4": with_tensor(dims=[10**12], raw_data=bytes(4)),
    "overflows": with_tensor(dims=[2**62, 2**62]),
    "needs a size for each dimension": with_tensor(dims=[-1]),
    "128 is out of range for int8": with_tensor(TensorProto.INT8, int32_data=[128]),
    "strings cannot be raw": with_tensor(TensorProto.STRING, raw_data=bytes(16)),
    "name holds a zero byte": small_model(numpy_helper.from_array(np.int8(1), "a\0b")),
    "ends in .onnxtxt": onnx.printer.to_text(small_model()).encode(),
    "looks like ONNX's text syntax": b"\ng (float x) => (float x) {}",
    "gzipped": gzip.compress(small_model().SerializeToString()),
    "unpack it with unxz": lzma.compress(b"any"),
    "unpack it with bunzip2": bz2.compress(b"any"),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(host, tmp_path, message):
    model = REFUSED[message]
    data = model if isinstance(model, bytes) else model.SerializeToString()
    (tmp_path / "m.onnx").write_bytes(data)
    with pytest.raises(host.Refusal, match=r"m\.onnx: .*" + re.escape(message)):
        host.proto(host.load(tmp_path / "m.onnx"))


def test_value_info_of_an_unsupported_type_matters_only_if_it_is_used(host, meaning):
    model = small_model()
    model.graph.value_info.append(helper.make_tensor_sequence_value_info("list", 1, None))
    assert meaning(host.proto(host.parse(model))) == meaning(small_model())
    model.graph.node[0].output.append("list")
    with pytest.raises(host.Refusal, match='"list" has the type sequence'):
        host.proto(host.parse(model))


@pytest.mark.parametrize(("ir_version", "inputs"), [(3, ["x"]), (4, ["x", "w"])])
def test_an_initializer_is_an_input_only_from_ir_version_4(host, ir_version, inputs):
    model = small_model(numpy_helper.from_array(np.float32(1), "w"))
    model.graph.input.append(helper.make_value_info("w", FLOAT))
    model.ir_version = ir_version
    assert [value.name for value in host.proto(host.parse(model)).graph.input] == inputs


def test_nesting_has_a_limit(host):
    def nested(depth):
        graph = b""
        for _ in range(depth):
            graph = field(1, field(4, b"If") + field(5, field(1, b"g") + field(6, graph)))
        return small_model().SerializeToString() + field(7, graph)

    host.parse(nested(64))
    for depth in 65, 5000:
        with pytest.raises(host.Refusal, match="nested deeper than the limit of 64"):
            host.parse(nested(depth))


def test_a_pipe_is_read(host, meaning, tmp_path):
    model = small_model(
        numpy_helper.from_array(np.arange(50_000, dtype="f4"), "raw"),
        helper.make_tensor("typed", TensorProto.INT64, [50_000], range(50_000)),
    )
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=onnx.save, args=[model, tmp_path / "pipe"])
    writer.start()
    assert meaning(host.proto(host.load(tmp_path / "pipe"))) == meaning(model)
    writer.join()


@pytest.fixture
def folder(tmp_path):
    """A model's folder with data in it, beside a folder whose name starts the same."""
    for name in "model/sub", "model-other":
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "data").write_bytes(np.float32([1, 2, 3]).tobytes())
    (tmp_path / "model/inside").symlink_to(tmp_path / "model/sub/data")
    (tmp_path / "model/outside").symlink_to("../model-other/data")
    (tmp_path / "model/away").symlink_to("../model-other")
    os.mkfifo(tmp_path / "model/pipe")
    return tmp_path / "model"


def external(location, **entries):
    pairs = [
        {"key": key, "value": value} for key, value in {"location": location, **entries}.items()
    ]
    return with_tensor(dims=[2], data_location=TensorProto.EXTERNAL, external_data=pairs)


@pytest.mark.parametrize("location", ["sub/data", "./sub/../sub//data", "inside"])
def test_external_data_inside_the_folder_is_read(host, folder, monkeypatch, location):
    (folder / "m.onnx").write_bytes(external(location, offset="4").SerializeToString())
    (folder.parent / "link").symlink_to(folder)
    monkeypatch.chdir(folder.parent)
    weights = host.proto(host.load("link/m.onnx")).graph.initializer[0]
    assert numpy_helper.to_array(weights).tolist() == [2, 3]


@pytest.fixture
def cache(tmp_path):
    """Hugging Face's layout: a snapshot of links into one store."""
    store, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main/onnx"
    store.mkdir()
    snapshot.mkdir(parents=True)
    (store / "model").write_bytes(external("data").SerializeToString())
    for path in store / "data", tmp_path / "secret", tmp_path / "blobs-other":
        path.write_bytes(np.float32([4, 5]).tobytes())
    (store / "leak").symlink_to("../secret")
    (snapshot / "m.onnx").symlink_to("../../../blobs/model")
    return snapshot


def test_a_linked_model_reads_data_that_is_linked_into_the_same_store(host, cache):
    (cache / "data").symlink_to("../../../blobs/data")
    weights = host.proto(host.load(cache / "m.onnx")).graph.initializer[0]
    assert numpy_helper.to_array(weights).tolist() == [4, 5]
    (cache / "copy.onnx").write_bytes((cache / "m.onnx").read_bytes())
    with pytest.raises(host.Refusal, match="leads outside"):
        host.load(cache / "copy.onnx")


@pytest.mark.parametrize("target", ["secret", "blobs-other", "blobs/leak"])
def test_a_linked_model_reads_nothing_outside_its_store(host, cache, target):
    (cache / "data").symlink_to(f"../../../{target}")
    with pytest.raises(host.Refusal, match="leads outside"):
        host.load(cache / "m.onnx")


def test_a_small_model_cannot_make_many_copies_of_its_external_data(host, tmp_path):
    def load(offsets):
        model = small_model()
        for i, offset in enumerate(offsets):
            os.link(tmp_path / "data", tmp_path / f"data{len(offsets)}-{i}")
            pairs = {"location": f"data{len(offsets)}-{i}", "offset": str(offset)}
            tensor = model.graph.initializer.add(name=f"w{i}", data_type=2, dims=[2**20])
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in pairs.items():
                tensor.external_data.add(key=key, value=value)
        return host.parse(model, tmp_path)

    (tmp_path / "data").write_bytes(bytes(2**20 + 100))
    host.save(load([0] * 100), tmp_path / "tied.onnx", external=True)
    assert (tmp_path / "tied.onnx.data").stat().st_size == 2**20
    onnx.checker.check_model(tmp_path / "tied.onnx")
    load(range(20))
    with pytest.raises(host.Refusal, match="past the limit of 8 times"):
        load(range(30))


def test_gzipped_external_data_is_called_so(host, tmp_path):
    (tmp_path / "data").write_bytes(gzip.compress(bytes(1000)))
    with pytest.raises(host.Refusal, match="gzipped"):
        host.parse(external("data", offset="900"), tmp_path)


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("../model-other/data", {}, "stay inside the folder"),
        ("sub/../../model-other/missing", {}, "stay inside the folder"),
        ("{folder}/sub/data", {}, "must be relative"),
        ("outside", {}, "a symbolic link leads outside"),
        ("away/data", {}, "a symbolic link leads outside"),
        ("away/../model-other/data", {}, "a symbolic link leads outside"),
        ("pipe", {}, "a pipe, not a file"),
        ("", {}, "a folder, not a file"),
        ("missing", {}, "No such file"),
        ("inside", {"offset": "8"}, "it has 12 bytes, but the tensor ends at byte 16"),
        ("inside", {"offset": "-4"}, 'the offset "-4" is not a number of bytes'),
        ("inside", {"length": "12"}, "takes 8 bytes, but the data has 12"),
    ],
)
def test_other_external_data_is_refused(host, folder, location, entries, message):
    with pytest.raises(host.Refusal, match='tensor "w": external data ".*' + message):
        host.parse(external(location.format(folder=folder), **entries), folder)


def test_external_data_needs_a_folder(host, folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(host.Refusal, match="a model that has no folder"):
        host.parse(external("inside"))
