"""The C functions that read and write files, called directly so that no binding stands between."""

import ctypes
import os
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_uint64, c_void_p

import numpy as np
import onnx
import pytest

NO_SEARCH = 2


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("dtype", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class String(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_int64))


class Refusal(Exception):
    """An oph_error."""


class Host:
    """A host that looks for no plugins. What it makes is released when it is closed."""

    Refusal = Refusal

    def __init__(self, library):
        self.library = library
        self.owned = []
        options = (c_uint64 * 3)(24, NO_SEARCH, 1)
        self.host = self.make("host", "oph_host_create", options)

    def call(self, function, *arguments):
        getattr(self.library, function).restype = c_void_p
        arguments = [os.fsencode(a) if isinstance(a, str | os.PathLike) else a for a in arguments]
        error = c_void_p(getattr(self.library, function)(*arguments))
        if error:
            message = self.library.oph_error_message(error).decode(errors="replace")
            self.library.oph_error_release(error)
            raise Refusal(message)

    def make(self, kind, function, *arguments):
        result = c_void_p()
        self.call(function, *arguments, byref(result))
        self.owned.append((kind, result))
        return result

    def close(self):
        for kind, owned in self.owned:
            getattr(self.library, f"oph_{kind}_release")(owned)

    def load(self, path):
        return self.make("graph", "oph_graph_load", self.host, path)

    def parse(self, model, folder=None, *, text=None):
        """Reads a string as text, and a ModelProto or bytes as binary."""
        text = isinstance(model, str) if text is None else text
        if isinstance(model, onnx.ModelProto):
            model = model.SerializeToString()
        data = model.encode() if isinstance(model, str) else model
        arguments = data, c_uint64(len(data)), int(text), folder
        return self.make("graph", "oph_graph_parse", self.host, *arguments)

    def save(self, graph, path, *, external=False):
        self.call("oph_graph_save", graph, path, c_uint64(external))

    def proto(self, graph):
        value = self.make("value", "oph_graph_serialize", graph)
        return onnx.load_from_string(self.array(value).tobytes())

    def load_value(self, path):
        return self.make("value", "oph_value_load", self.host, path)

    def tensor(self, value):
        return self.library.oph_value_tensor(value)

    def array(self, value):
        """A copy of a value; strings come as an object array of bytes."""
        tensor = self.tensor(value).contents
        shape = tensor.shape[: tensor.rank]
        count = int(np.prod(shape))
        name = self.library.oph_dtype_name(tensor.dtype).decode()
        if name == "string":
            strings = ctypes.cast(tensor.data, POINTER(String))[:count]
            items = [ctypes.string_at(string.data, string.length) for string in strings]
            return np.array(items, dtype=object).reshape(shape)
        data = ctypes.string_at(tensor.data, count * np.dtype(name).itemsize)
        return np.frombuffer(data, name).reshape(shape)

    def view(self, array):
        """A view of a numeric array or of an object array of bytes, which must outlive it."""
        shape = (c_int64 * array.ndim)(*array.shape)
        if array.dtype == object:
            pairs = [(ctypes.cast(item, c_void_p), len(item)) for item in array.flat]
            strings = (String * array.size)(*pairs)
            data, name, strides = ctypes.cast(strings, c_void_p), "string", None
        else:
            data, name = array.ctypes.data, array.dtype.name
            strides = (c_int64 * array.ndim)(*(step // array.itemsize for step in array.strides))
        dtype = self.library.oph_dtype_from_name(name.encode())
        return byref(Tensor(data, (1, 0), array.ndim, dtype, shape, strides))

    def add_constant(self, graph, name, array):
        value = self.make("value", "oph_value_copy", self.host, self.view(array), None)
        self.call("oph_graph_add_constant", graph, name, value)

    def add_parameter(self, graph, name, array):
        parameter = self.make("parameter", "oph_parameter_create", self.host, self.view(array))
        self.call("oph_graph_add_parameter", graph, name, parameter)


@pytest.fixture
def host(prefix):
    library = ctypes.CDLL(str(next(prefix.glob("lib*/**/libophost.so"))))
    library.oph_error_message.restype = library.oph_dtype_name.restype = c_char_p
    library.oph_value_tensor.restype = POINTER(Tensor)
    host = Host(library)
    yield host
    host.close()


def tensor_meaning(tensor):
    if tensor.data_type == onnx.TensorProto.STRING:
        return "string", list(tensor.dims), list(tensor.string_data)
    array = onnx.numpy_helper.to_array(tensor)
    return array.dtype.name, array.shape, array.tobytes()


def value_meaning(value):
    tensor = value.type.tensor_type
    dims = [
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in tensor.shape.dim
    ]
    return value.name, tensor.elem_type, dims if tensor.HasField("shape") else None


def attribute_meaning(attribute):
    if attribute.ref_attr_name:
        return "@", attribute.ref_attr_name
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == attribute.GRAPH:
        value = graph_meaning(value)
    elif attribute.type == attribute.TENSOR:
        value = tensor_meaning(value)
    elif attribute.type in (attribute.FLOAT, attribute.FLOATS):
        value = np.float32(value).tobytes()
    return attribute.type, value


def attributes_meaning(attributes):
    return {attribute.name: attribute_meaning(attribute) for attribute in attributes}


def body_meaning(body):
    nodes = [
        (node.name, node.domain, node.op_type, node.overload, list(node.input), list(node.output))
        + (attributes_meaning(node.attribute),)
        for node in body.node
    ]
    typed = [value for value in body.value_info if value.type.HasField("tensor_type")]
    return {"nodes": nodes, "values": [value_meaning(value) for value in typed]}


def graph_meaning(graph):
    return body_meaning(graph) | {
        "inputs": [value_meaning(value) for value in graph.input],
        "outputs": [value_meaning(value) for value in graph.output],
        "initializers": {tensor.name: tensor_meaning(tensor) for tensor in graph.initializer},
    }


def imports_meaning(owner):
    return {entry.domain: entry.version for entry in owner.opset_import}


def function_meaning(function):
    return body_meaning(function) | {
        "name": (function.domain, function.name, function.overload),
        "ends": (list(function.input), list(function.output)),
        "attributes": (list(function.attribute), attributes_meaning(function.attribute_proto)),
        "imports": imports_meaning(function),
    }


@pytest.fixture(scope="session")
def meaning():
    """All of a ModelProto that bears on its results, bit for bit, however it is encoded."""
    return lambda model: (
        graph_meaning(model.graph)
        | {
            "imports": imports_meaning(model),
            "functions": [function_meaning(function) for function in model.functions],
            "metadata": {entry.key: entry.value for entry in model.metadata_props},
        }
    )
