"""Each bad request gets its status and reason, and the connection goes on."""

import gzip
import json
import struct

import numpy as np
import pytest

pytestmark = pytest.mark.sanitized
GOOD = {"name": "x", "datatype": "FP32", "shape": [2], "data": [1.5, 2]}
PACKED = gzip.compress(json.dumps({"inputs": [GOOD]}).encode(), mtime=0)


@pytest.fixture
def assert_refused(server):
    def check(status, message, *request):
        with server.connect() as connection:
            got, body = server.ask(*request, connection=connection)
            assert (got, list(body)) == (status, ["error"])
            assert message in body["error"]
            assert connection.sock, "the server closed the connection"
            _, answer = server.infer("floats", GOOD, connection=connection)
            assert answer["outputs"][0]["data"] == [1.5, 2]

    return check


def changed(**fields):
    return {"inputs": [{**GOOD, **fields}]}


def asking(*outputs):
    return {"inputs": [GOOD], "outputs": outputs}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", 'needs a list "inputs"'),
        ('{"inputs": [', "malformed JSON at line 1"),
        ('{"inputs": []} x', "malformed JSON"),
        ('{"inputs": []} 1', "malformed JSON"),
        ('{"inputs": []} "', "malformed JSON"),
        (b'{"id": "\xff"}', "malformed JSON"),
        (b'{"id": "\xc0\xaf"}', "not valid Unicode"),
        ("{NaN: 1}", "malformed JSON"),
        ('{"inputs\\u0000": []}', "a name holds"),
        pytest.param(
            {"inputs": [GOOD], "padding": [{}] * 200_000}, "over 196608 values", id="wide"
        ),
        ("[]", "must be a JSON object"),
        pytest.param('{"inputs": ' + "[" * 100000, "nests more than 64 deep", id="deep"),
        ({"inputs": [GOOD], "id": 7}, '"id" must be a string'),
        ({"inputs": [3]}, 'input 0: "name" must be a string'),
        ({"inputs": [3] * 5000}, "over 4096 inputs"),
        ({"inputs": []}, '"x"'),
        ({"inputs": [GOOD, GOOD]}, '"x" is given twice'),
        (changed(name="z"), 'no input "z"'),
        (changed(name="x\0"), "with no \\u0000"),
        (changed(datatype="FLOAT"), '"FLOAT" is not a datatype'),
        (changed(datatype="FP64"), "float64"),
        (changed(shape=[3]), '"shape" says float32[3], but "data" holds float32[2]'),
        (changed(shape=[1, 2], data=[[1], [2]]), '"data" holds float32[2, 1]'),
        (changed(shape=[1, 2]), "[1, 2]"),
        (changed(shape=[-1]), "whole numbers from 0 up"),
        (changed(shape=[0, 2**62, 4], data=[]), '"shape" is too large'),
        (changed(shape=[1] * 33), "at most 32 sizes"),
        (changed(data=[1, "two"]), "at [1]: expected float32, but got a string"),
        (changed(data=[1, 1e39]), "too large for float32"),
        (changed(data=[1, 10**39]), "too large for float32"),
        (changed(datatype="FP64", data=[1, 10**309]), "too large for float64"),
        (changed(data=None), "has neither"),
        (changed(parameters={"binary_data_size": 8}), "has both"),
        (changed(parameters={"shared_memory_region": "r"}), "is not supported"),
        (asking({"name": "inner"}), 'no output "inner"'),
        (asking({"name": "y"}, {"name": "y"}), "asked for twice"),
        (asking({"name": "y", "parameters": {"binary_data": 1}}), "must be true or false"),
    ],
)
def test_bad_json(assert_refused, body, message):
    assert_refused(400, message, "POST", "/v2/models/floats/infer", body)


@pytest.mark.parametrize(
    ("datatype", "size", "data", "message"),
    [
        ("FP32", 4, bytes(4), 'needs 8 bytes, but "binary_data_size" is 4'),
        ("FP32", 8, bytes(7), "has only 7 bytes left"),
        ("FP32", 8, bytes(9), "the last 1 bytes belong to no input"),
        ("FP32", -8, bytes(8), "from 0 up"),
        ("BOOL", 2, b"\1\2", "byte 1 is neither 0 nor 1"),
        ("BYTES", 7, bytes(7), "7 bytes cannot hold 2 strings"),
        ("BYTES", 8, struct.pack("<II", 0, 2**32 - 1), "string 1 runs past the end"),
        ("BYTES", 8, struct.pack("<II", 2, 0), "string 1 runs past the end"),
        ("BYTES", 9, bytes(9), "1 bytes follow the last of its strings"),
    ],
)
def test_bad_binary_data(assert_refused, datatype, size, data, message):
    head = json.dumps(changed(datatype=datatype, data=None, parameters={"binary_data_size": size}))
    headers = {"Inference-Header-Content-Length": len(head)}
    assert_refused(400, message, "POST", "/v2/models/echo/infer", head.encode() + data, headers)


@pytest.mark.parametrize("length", ["0", "-1", "1000", "9" * 30, "12x", ""])
def test_a_bad_length_of_the_json(assert_refused, length):
    headers = {"Inference-Header-Content-Length": length}
    assert_refused(400, "must be from 1 to", "POST", "/v2/models/echo/infer", changed(), headers)


@pytest.mark.parametrize(
    ("status", "message", "method", "path"),
    [
        (404, "no such route", "GET", "/v1/models"),
        (404, 'no model "other"', "POST", "/v2/models/other/infer"),
        (404, 'no model "plugins"', "GET", "/v2/models/plugins"),
        (404, 'no version "2"; its newest is 1', "POST", "/v2/models/echo/versions/2/infer"),
        (405, "takes POST", "GET", "/v2/models/echo/infer"),
        (500, "the kernel gave up", "POST", "/v2/models/fail/infer"),
    ],
)
def test_wrong_places(assert_refused, status, message, method, path):
    assert_refused(status, message, method, path, {"inputs": []})


@pytest.mark.parametrize(
    ("encoding", "body", "status", "message"),
    [
        ("br", b"x", 415, 'may be gzip or deflate, but is "br"'),
        ("gzip, gzip", PACKED, 415, "may be gzip or deflate"),
        ("gzip", b"{}", 400, "cannot unpack the body: incorrect header check"),
        ("gzip", PACKED[:-1], 400, "cut short"),
        ("gzip", PACKED[:-8] + bytes(8), 400, "incorrect data check"),
        ("gzip", PACKED + b"more", 400, "cannot unpack"),
    ],
)
def test_a_badly_compressed_body(assert_refused, encoding, body, status, message):
    headers = {"Content-Encoding": encoding}
    assert_refused(status, message, "POST", "/v2/models/echo/infer", body, headers)


def test_a_gzipped_body_may_have_several_members_and_come_in_parts(server):
    text = json.dumps(changed()).encode().ljust(2 * 16384)
    packed = gzip.compress(text[:16384]) + gzip.compress(b"") + gzip.compress(text[16384:])
    for body in packed, (packed[i : i + 1] for i in range(len(packed))):
        _, reply = server.ask("POST", "/v2/models/echo/infer", body, {"Content-Encoding": "GZIP"})
        assert reply["outputs"][0]["data"] == GOOD["data"]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_number_is_rounded_to_the_float_type_however_it_is_spelt(server, dtype):
    texts = ["2049", "2049.0", "2.049e3", "20490E-1", "-0", "1e-9", "-1e-46", "1e-400", "1e-9999"]
    if dtype != "float16":
        texts += ["16777217", "123456790", "9007199254740993", "1" + "0" * 20, str(2**65 + 4097)]
    tensor = {"name": "x", "datatype": f"FP{dtype[5:]}", "shape": [len(texts)], "data": "?"}
    body = json.dumps({"inputs": [tensor]}).replace('"?"', f"[{','.join(texts)}]")
    answer = server.ask("POST", "/v2/models/echo/infer", body)[1]["outputs"][0]["data"]
    assert np.array(answer, dtype).tobytes() == np.array(list(map(float, texts)), dtype).tobytes()


def test_a_handle_is_never_sent(assert_refused):
    body = {"inputs": [], "outputs": [{"name": "block"}]}
    assert_refused(400, "is a handle", "POST", "/v2/models/stamps/infer", body)


def test_nested_data_and_nulls_are_taken(server):
    tensor = {"name": "x", "datatype": "INT8", "shape": [2, 2], "data": [[1, 2], [3, 4]]}
    assert server.infer("echo", tensor, id=None, outputs=None, parameters=None)[1]["outputs"] == [
        {"name": "y", "datatype": "INT8", "shape": [2, 2], "data": [1, 2, 3, 4]}
    ]


def test_data_may_come_before_its_type_and_be_of_any_length(server):
    data = [[i, float("inf")] for i in range(110_000)]
    tensor = {"data": data, "shape": [len(data), 2], "datatype": "FP32", "name": "x"}
    answer = server.infer("echo", tensor)[1]["outputs"][0]["data"]
    assert np.array_equal(np.array(answer, np.float32), np.ravel(data))


@pytest.mark.parametrize(("number", "answer"), [("1.5", 1.5), ("NaN", "NaN")])
def test_a_body_may_be_a_file_with_a_byte_order_mark(server, number, answer):
    tensor = f'{{"name": "x", "datatype": "FP32", "shape": [1], "data": [{number}]}}'
    body = f'{{"inputs": [{tensor}]}}\r\n'.encode("utf-8-sig")
    status, reply = server.ask("POST", "/v2/models/echo/infer", body)
    assert (status, reply["outputs"][0]["data"]) == (200, [answer])


def test_a_request_cannot_forge_a_line_of_the_log(server):
    assert server.ask("GET", "/v2/models/a%0Aforged%22%FF")[0] == 404
    assert any('no model "a\nforged"\ufffd"' in message for message in server.log())


def test_numbers_come_back_in_their_shortest_form(server):
    random = np.random.default_rng(0)
    edges = np.float32([0, 1e-4, 0.1, 1, 999999, 1e6, *2.0 ** np.arange(-15, 21)])
    scattered = np.float32(random.normal(size=4000) * 10.0 ** random.integers(-6, 8, 4000))
    numbers = np.concatenate([edges, np.nextafter(edges[1:], 0), -edges, scattered])
    tensor = {"name": "x", "datatype": "FP32", "shape": [numbers.size], "data": numbers.tolist()}
    answer = server.infer("echo", tensor)[1]["outputs"][0]["data"]
    assert list(map(repr, answer)) == [repr(float(str(number))) for number in numbers]
    for datatype, data in (
        ("INT64", [-(2**63), -1, 0, 2**63 - 1]),
        ("UINT64", [0, 10, 9, 2**64 - 1]),
    ):
        tensor = {"name": "x", "datatype": datatype, "shape": [4], "data": data}
        assert server.infer("echo", tensor)[1]["outputs"][0]["data"] == data
