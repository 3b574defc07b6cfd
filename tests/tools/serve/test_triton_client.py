"""The stock tritonclient.http, against `ophost run`."""

import importlib
import json
import time

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

pytestmark = pytest.mark.sanitized
both_modes = pytest.mark.parametrize("binary", [False, True], ids=["json", "binary"])


def connect(server):
    return triton.InferenceServerClient(f"127.0.0.1:{server.port}")


def infer(server, model, feeds, names, binary):
    inputs = []
    for name, array in feeds.items():
        array = array.astype(object) if array.dtype.kind == "U" else array
        inputs.append(triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array, binary_data=binary)
    outputs = [triton.InferRequestedOutput(name, binary_data=binary) for name in names]
    with connect(server) as client:
        result = client.infer(model, inputs, outputs=outputs)
    assert all(("data" in result.get_output(name)) != binary for name in names)
    return {name: result.as_numpy(name) for name in names}


def as_text(array):
    texts = [item.decode() if isinstance(item, bytes) else item for item in array.flat]
    return np.array(texts, str).reshape(array.shape)


@pytest.fixture
def assert_same_as_run(cli, tmp_path):
    def check(server, model, feeds, binary):
        arguments = []
        for name, array in feeds.items():
            np.save(tmp_path / f"{name}.npy", array)
            arguments += ["-i", f"{name}={tmp_path / name}.npy"]
        (path,) = (server.folder.path / model).rglob("model.onnx*")
        cli("run", path, *arguments, "-o", tmp_path / "out")
        expected = {path.stem: np.load(path) for path in (tmp_path / "out").iterdir()}
        served = infer(server, model, feeds, list(expected), binary)
        assert served
        for name, array in served.items():
            if array.dtype == object:
                assert as_text(array).tolist() == as_text(expected[name]).tolist()
            else:
                np.testing.assert_array_equal(array, expected[name], strict=True)
        return served

    return check


@both_modes
def test_the_fst_model(server, assert_same_as_run, binary):
    feeds = {"states": np.array([0, 2, 2, 0], "int32"), "phones": np.array(["K", "T", "B", "T"])}
    served = assert_same_as_run(server, "lexicon", feeds, binary)
    assert as_text(served["words"])[1:3].tolist() == ["cat", "cab"]
    assert served["costs"].tolist() == [0, 0.5, 1.25, np.inf]


@both_modes
def test_the_image_op(server, assert_same_as_run, binary):
    image = np.random.default_rng(0).integers(0, 256, (48, 64), "uint8")
    assert_same_as_run(server, "image", {"x": image}, binary)


@pytest.mark.full
@both_modes
def test_minilm(folder, start, assert_same_as_run, root, monkeypatch, binary):
    monkeypatch.syspath_prepend(root / "tools" / "bench")
    networks = importlib.import_module("networks")
    (folder.path / "minilm" / "1").mkdir(parents=True)
    (folder.path / "minilm" / "1" / "model.onnx").symlink_to(networks.minilm())
    assert_same_as_run(start(), "minilm", networks.minilm_feeds(2, 16), binary)


def extremes(dtype):
    if dtype == "bool":
        return np.array([True, False])
    if np.dtype(dtype).kind != "f":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    info = np.finfo(dtype)
    return np.array([info.min, info.smallest_subnormal, 0.1, -0.0, np.nan, np.inf, -np.inf], dtype)


@both_modes
def test_every_type_and_shape_comes_back_as_it_went(server, binary):
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    arrays = [extremes(dtype) for dtype in ["bool", "float16", "float32", "float64", *integers]]
    for array in [*arrays, np.array(7), np.arange(24).reshape(2, 3, 4), np.zeros((2, 0, 3))]:
        back = infer(server, "echo", {"x": array}, ["y"], binary)["y"]
        assert (back.shape, back.dtype, back.tobytes()) == (
            array.shape,
            array.dtype,
            array.tobytes(),
        )


def test_bfloat16_is_served_as_bf16(server):
    """The client holds it as float32, and sends it only in binary."""
    x = np.float32([1, -2.5, 2.0**100, np.inf])
    given = triton.InferInput("x", [4], "BF16").set_data_from_numpy(x)
    with connect(server) as client:
        result = client.infer("echo", [given])
    assert result.get_output("y")["datatype"] == "BF16"
    assert result.as_numpy("y").tolist() == x.tolist()
    tensor = {"name": "x", "datatype": "BF16", "shape": [2], "data": [0.1, 259]}
    reply = server.ask("POST", "/v2/models/echo/infer", json.dumps({"inputs": [tensor]}))[1]
    assert reply["outputs"] == [tensor | {"name": "y", "data": [0.1, 260]}]


@both_modes
def test_strings_come_back_as_they_went(server, binary):
    texts = np.array([["", 'a "NaN" \\ [', "NaN"], ["naïve 猫 🐈", "zero\0inside", "line\n"]])
    assert (
        as_text(infer(server, "echo", {"x": texts}, ["y"], binary)["y"]).tolist() == texts.tolist()
    )


def test_binary_strings_need_not_be_text(server):
    blobs = np.array([b"\xff\xfe\0", b""], object)
    assert infer(server, "echo", {"x": blobs}, ["y"], True)["y"].tolist() == blobs.tolist()


def test_with_no_outputs_named_all_come_in_binary_but_for_handles(server):
    with connect(server) as client:
        result = client.infer("stamps", [], request_id="r\n1", model_version="1")
    response = result.get_response()
    assert (response["id"], response["model_name"], response["model_version"]) == (
        "r\n1",
        "stamps",
        "1",
    )
    sizes = {each["name"]: each["parameters"]["binary_data_size"] for each in response["outputs"]}
    assert sizes == {"held": 8, "stamps": 16}
    assert result.as_numpy("stamps").tolist() == [1, 1]


def test_health_and_metadata(server):
    with connect(server) as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("lexicon") and client.is_model_ready("lexicon", "1")
        assert not client.is_model_ready("lexicon", "2") and not client.is_model_ready("other")
        assert client.get_server_metadata()["extensions"] == [
            "binary_tensor_data",
            "model_repository",
            "model_configuration",
            "statistics",
            "sequence",
            "sequence(string_id)",
        ]
        assert client.get_model_metadata("lexicon")["inputs"] == [
            {"name": "states", "datatype": "INT32", "shape": [-1]},
            {"name": "phones", "datatype": "BYTES", "shape": [-1]},
        ]
        assert client.get_model_metadata("stamps")["outputs"] == [
            {"name": "held", "datatype": "INT64", "shape": []},
            {"name": "stamps", "datatype": "INT64", "shape": [2]},
        ]


def test_index_load_and_unload(start):
    server = start()
    with connect(server) as client:
        client.unload_model("stamps", headers=server.token)
        assert client.get_model_repository_index() == [
            {"name": "stamps", "state": "UNAVAILABLE", "reason": "unloaded"}
        ]
        assert server.ask("POST", "/v2/repository/index", {"ready": True}) == (200, [])
        with pytest.raises(InferenceServerException, match="is not ready: unloaded"):
            client.infer("stamps", [])
        with pytest.raises(InferenceServerException, match="takes no parameters"):
            client.load_model(
                "stamps", server.token, config="{}", files={"file:1/model.onnx": b"x"}
            )
        client.load_model("stamps", headers=server.token)
        assert client.get_model_repository_index() == [
            {"name": "stamps", "version": "1", "state": "READY", "reason": ""}
        ]


@both_modes
@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_requests_and_replies_may_be_compressed(server, algorithm, binary):
    x = np.random.default_rng(0).integers(0, 1000, 50_000).astype("float32")
    with connect(server) as client:
        result = client.infer(
            "floats",
            [triton.InferInput("x", [x.size], "FP32").set_data_from_numpy(x, binary)],
            outputs=[triton.InferRequestedOutput("y", binary)],
            request_compression_algorithm=algorithm,
            response_compression_algorithm=algorithm,
        )
    np.testing.assert_array_equal(result.as_numpy("y"), x, strict=True)


@pytest.mark.parametrize(
    ("accepted", "start"), [("gzip", b"\x1f\x8b"), ("deflate", b"\x78"), ("gzip, deflate", b"{")]
)
def test_a_reply_is_compressed_for_a_client_that_names_one_encoding(server, accepted, start):
    with server.connect() as connection:
        headers = {"Accept-Encoding": accepted}
        connection.request("POST", "/v2/models/stamps/infer", '{"inputs": []}', headers)
        reply = connection.getresponse()
        assert reply.getheader("Content-Encoding") == (None if start == b"{" else accepted)
        assert reply.read().startswith(start)


def test_the_configuration(folder, start):
    nodes = "{ s = Add(x, b) y = ArgMax<axis = 1>(s) }"
    folder.add_fst().add("rows", f"g (float[N, 3] x, float[3] b) => (int64[N, 1] y) {nodes}")
    settings = {"max_batch_size": 8, "dynamic_batching": {"max_queue_delay_microseconds": 50}}
    (folder.path / "rows" / "serve.json").write_text(json.dumps(settings))
    with connect(start()) as client:
        plain, batched = client.get_model_config("lexicon"), client.get_model_config("rows", "1")
        with pytest.raises(InferenceServerException, match='no version "2"'):
            client.get_model_config("rows", "2")
    assert (plain["name"], plain["max_batch_size"]) == ("lexicon", 0)
    assert plain["input"] == [
        {"name": "states", "data_type": "TYPE_INT32", "dims": [-1]},
        {"name": "phones", "data_type": "TYPE_STRING", "dims": [-1]},
    ]
    assert settings.items() <= batched.items()
    assert batched["input"] == [{"name": n, "data_type": "TYPE_FP32", "dims": [3]} for n in "xb"]
    assert batched["output"] == [{"name": "y", "data_type": "TYPE_INT64", "dims": [1]}]


def test_the_statistics(folder, start):
    folder.add("two/1", "floats").add("two/2", "floats")
    server = start()
    x = {"name": "x", "datatype": "FP32", "shape": [2], "data": [1, 2]}
    began = time.time()
    assert [server.infer("two", *inputs)[0] for inputs in ([x], [x], [])] == [200, 200, 400]
    with connect(server) as client:
        everything, both, [used] = (
            client.get_inference_statistics(*names)["model_stats"]
            for names in ((), ("two",), ("two", "2"))
        )
        with pytest.raises(InferenceServerException, match='no model "other"'):
            client.get_inference_statistics("other")
    assert [(each["name"], each["version"], each["inference_count"]) for each in everything] == [
        ("stamps", "1", 0),
        ("two", "1", 0),
        ("two", "2", 2),
    ]
    assert both == everything[1:] and used == both[1]
    assert began - 0.001 <= used["last_inference"] / 1000 <= time.time()
    times = used["inference_stats"]
    assert (used["execution_count"], times["success"]["count"], times["fail"]["count"]) == (2, 2, 1)
    assert 0 < times["compute_infer"]["ns"] <= times["success"]["ns"] - times["queue"]["ns"]
    [batches] = used["batch_stats"]
    assert (batches["batch_size"], batches["compute_infer"]["count"]) == (1, 2)


def test_a_model_called_stats_keeps_its_metadata(folder, start):
    folder.add("stats", "floats")
    with connect(start()) as client:
        assert client.get_model_metadata("stats")["versions"] == ["1"]


def test_a_batch_of_32_images_fits_the_default_limits(folder, start):
    folder.add("last", "g (float[N, 3, 224, 224] x) => (y) { y = ReduceMax<keepdims = 0>(x) }")
    server = start()
    images = np.random.default_rng(0).normal(size=(32, 3, 224, 224)).astype("float32")
    assert infer(server, "last", {"x": images}, ["y"], True)["y"] == images.max()
    # As JSON, the client writes each float as a double, and few are longer than this one.
    number = -0.0012345678405836225
    tensor = {"name": "x", "datatype": "FP32", "shape": images.shape, "data": "?"}
    data = f"{number}, " * (images.size - 1) + str(number)
    body = json.dumps({"inputs": [tensor]}).replace('"?"', f"[{data}]")
    _, reply = server.ask("POST", "/v2/models/last/infer", body)
    assert np.float32(reply["outputs"][0]["data"]) == np.float32([number])
