"""Sequences: a state for each client, kept by the server."""

import importlib.metadata
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import onnxruntime
import pytest
import tritonclient.http as triton

sanitized = pytest.mark.sanitized
either_way = pytest.mark.parametrize("isolate", [[], ["--isolate"]], ids=["in process", "isolated"])
CLIENTS = 50
SUM = """g (int64[N] x, int64[N] sum) => (int64[N] y, int64[N] next) <int64 ten = {10}> {
    counts = kv.CountRows<while_exists = "../stamps/hold">(x)
    zeros = Sub(counts, counts)
    same = Add(x, zeros)
    shifted = Mul(sum, ten)
    y = Add(shifted, same)
    next = Identity(y)
}"""
SUM_STATE = [{"input_name": "sum", "output_name": "next"}]
COUNT = """g (int64[N] x) => (int64[N] y) {
    counts = kv.CountRows(x)
    y = kv.NumberRows(counts)
}"""
DECODER = """g (float[4] key, float[4] value) => (float[4] result) {
    cache = kv.Cache()
    result = kv.Attend(cache, key, value)
}"""
REFUSE, CRASH, PASS_DEADLINE, STICK = -1, -2, -3, -4  # as in kv_cache.c


@pytest.fixture
def folder(folder):
    """The state of "sum" has a digit for each request so far. "count" counts them in a node."""
    folder.add_plugin("tests/tools/serve/kv_cache.c").add("count", COUNT).add("decoder", DECODER)
    return folder.add("sum", SUM).configure("sum", sequence_batching={"state": SUM_STATE})


def ints(name, *data):
    return {"name": name, "datatype": "INT64", "shape": [len(data)], "data": data}


def send(server, model, id, *inputs, start=False, end=False, **fields):
    parameters = {"sequence_id": id, "sequence_start": start, "sequence_end": end}
    return server.infer(model, *inputs, parameters=parameters, **fields)


def step(server, id, x=1, model="sum", **options):
    """The one number of the answer, or the status and the error."""
    status, body = send(server, model, id, ints("x", x), **options)
    return body["outputs"][0]["data"][0] if status == 200 else (status, body["error"])


def is_closed(answer):
    return answer[0] == 400 and "is not open" in answer[1]


def ledger(server):
    metrics = server.metrics()
    return {name: metrics[name] for name in metrics if name.startswith(("live_", "open_seq"))}


@sanitized
def test_each_id_has_its_own_state_from_its_start_to_its_end(start):
    server = start()
    ids = [7, "7", 2**64 - 1, 2**63 - 1, 'a "b" é', "x" * 256]
    assert [step(server, id, x, start=True) for x, id in enumerate(ids)] == [0, 1, 2, 3, 4, 5]
    assert step(server, 7, 9, "sum/versions/1", start=True) == 9
    assert is_closed(step(server, 7, model="count"))
    assert [step(server, id, 8, end=True) for id in ids] == [8, 18, 28, 38, 48, 58]
    assert all(is_closed(step(server, id)) for id in [*ids, 8])
    assert step(server, 7, 1, "sum/versions/1") == 91
    assert step(server, 7, 3, start=True, end=True) == 3
    assert is_closed(step(server, 7))


@sanitized
def test_a_sequence_needs_no_setting_and_leaves_the_shared_state_alone(start):
    server = start()
    assert [step(server, none, model="count") for none in (0, "", None)] == [1, 2, 3]
    assert [step(server, 5, model="count", start=first) for first in (True, False)] == [1, 2]
    assert step(server, 5, model="count", start=True) == 1
    assert step(server, 0, model="count") == 4


@sanitized
def test_bad_parameters_are_refused(start):
    server = start()
    for id in (-1, 1.5, 2**64, True, [1], "a\0b", "x" * 257):
        status, error = step(server, id, start=True)
        assert (status, '"sequence_id" must be' in error) == (400, True)
    for flag in ("start", "end"):
        assert step(server, 1, **{flag: 1}) == (400, f'"sequence_{flag}" must be true or false')
        assert 'need a "sequence_id"' in step(server, 0, **{flag: True})[1]
    assert step(server, 1, model="sum/versions/2", start=True)[0] == 404


@sanitized
def test_a_state_input_is_fed_by_the_server(folder, start):
    folder.add("open", "g (x, sum) => (next) { next = Add(x, sum) }")
    folder.add("wide", "g (float[N, M] x, float[N] sum) => (float[N] next) { next = Neg(sum) }")
    for name in ("open", "wide"):
        folder.configure(name, sequence_batching={"state": SUM_STATE})
    server = start()

    def outputs(id, *inputs, **options):
        body = send(server, "sum", id, *inputs, **options)[1]
        return body.get("error") or {each["name"]: each["data"] for each in body["outputs"]}

    assert outputs(1, ints("x", 1, 2), start=True) == {"y": [1, 2]}
    assert outputs(1, ints("x", 3, 4), outputs=[{"name": "next"}]) == {"next": [13, 24]}
    assert outputs(2, ints("x", 1), ints("sum", 5), start=True) == {"y": [51]}
    assert "only a sequence's start" in outputs(2, ints("x", 1), ints("sum", 5))
    assert outputs(2, ints("x", 2)) == {"y": [512]}
    assert outputs(0, ints("x", 1), ints("sum", 5)) == {"y": [51], "next": [51]}
    assert "must be given at the start" in step(server, 1, model="open", start=True)[1]
    assert send(server, "open", 1, ints("x", 1), ints("sum", 5), start=True)[0] == 200
    assert step(server, 1, 2, "open") == 8  # its one output is the state
    for rows in (2**40, 2**60):
        empty = {"name": "x", "datatype": "FP32", "shape": [rows, 0], "data": []}
        status, body = send(server, "wide", 1, empty, start=True)
        assert (status, "cannot keep the sequence's state" in body["error"]) == (503, True)


@sanitized
def test_a_refused_request_changes_nothing_and_a_refused_start_opens_nothing(start):
    server = start()
    assert step(server, 1, 1, start=True) == 1
    assert step(server, 1, REFUSE)[0] == 400
    assert step(server, 1, 2, outputs=[{"name": "typo"}])[0] == 400
    assert send(server, "sum", 1, ints("x", 3, 3))[0] == 400
    assert step(server, 1, 4) == 14
    assert step(server, 1, REFUSE, start=True)[0] == 400
    assert is_closed(step(server, 1))


@sanitized
def test_requests_run_in_order_while_other_sequences_go_on(folder, start):
    server = start("--runs", 2, "--queue", 5)
    with ThreadPoolExecutor(8) as pool:
        with folder.holding():
            answers = [pool.submit(step, server, 1, STICK, start=True)]
            server.wait_for_metric('running_requests{model="sum"}', 1)
            for count, options in enumerate([{}, {}, {"end": True}, {}, {"start": True}], 1):
                answers.append(pool.submit(step, server, 1, count, **options))
                server.wait_for_metric('queued_requests{model="sum"}', count)
            assert step(server, 1) == (503, "the model's queue of 5 is full")
            assert [step(server, 2, 7, start=first) for first in (True, False)] == [7, 77]
        answers = [answer.result() for answer in answers]
    assert is_closed(answers.pop(4))
    assert answers == [-4, -39, -388, -3877, 5]


@sanitized
def test_the_number_of_sequences_has_a_limit(start):
    server = start("--sequences", 2)
    assert [step(server, id, start=True) for id in (1, 2, 2)] == [1, 1, 1]
    assert step(server, 3, start=True) == (503, "the model has its limit of 2 open sequences")
    assert step(server, 3, model="count", start=True) == 1
    assert step(server, 1, end=True) == 11
    assert step(server, 3, start=True) == 1


@sanitized
def test_a_sequence_is_not_idle_while_a_request_of_it_runs(folder, start):
    settings = {"state": SUM_STATE, "max_sequence_idle_microseconds": 1000}
    folder.configure("sum", sequence_batching=settings)
    server = start()
    with ThreadPoolExecutor() as pool:
        with folder.holding():
            pool.submit(step, server, 1, STICK, start=True)
            server.wait_for_metric('running_requests{model="sum"}', 1)
            second = pool.submit(step, server, 1, 2)
            server.wait_for_metric('queued_requests{model="sum"}', 1)
        assert second.result() == -38
    server.wait_for_metric('open_sequences{model="sum"}', 0)
    assert is_closed(step(server, 1))


@sanitized
def test_a_run_that_is_cut_short_loses_its_sequence(start):
    server = start("--deadline", 1)
    assert step(server, 1, start=True) == 1
    assert step(server, 1, PASS_DEADLINE)[0] == 503
    status, error = step(server, 1)
    assert (status, "has lost its state" in error, "deadline" in error) == (400, True, True)
    assert step(server, 1, start=True) == 1


@sanitized
def test_state_counts_against_the_budget_and_a_lost_reply_loses_its_sequence(folder, start):
    graph = """g (int64[2] x, float[N] sum) => (float[M] y, float[K] next) {
        reply_size, state_size = Split<num_outputs = 2>(x)
        y = ConstantOfShape(reply_size)
        next = ConstantOfShape(state_size)
    }"""
    folder.add("sized", graph).configure("sized", sequence_batching={"state": SUM_STATE})
    server = start("--request-memory", "1M")

    def ask(id, reply_floats, state_floats, **options):
        return send(server, "sized", id, ints("x", reply_floats, state_floats), **options)

    assert ask(1, 1, 100_000, start=True)[0] == 200
    assert server.metrics()["request_memory_bytes"] == 400_000
    status, body = ask(2, 1, 100_000, start=True)
    assert (status, "half of --request-memory" in body["error"]) == (503, True)
    assert ask(1, 1_000_000, 1)[0] != 200
    assert "has lost its state" in ask(1, 1, 1)[1]["error"]
    server.wait_for_metric("request_memory_bytes", 0)


@sanitized
def test_sequences_whose_worker_died_never_get_a_fresh_state(risky_folder, start):
    server = start("--isolate")
    key = [{**ints(name, 1, 0, 0, 0), "datatype": "FP32"} for name in ("key", "value")]
    assert send(server, "decoder", 1, *key, start=True)[0] == 200
    assert [step(server, id, model="count", start=True) for id in (1, 2)] == [1, 1]
    assert step(server, 1, CRASH, "count")[0] == 500
    for _ in range(2):
        assert "SIGSEGV" in step(server, 1, model="count")[1]
        status, error = step(server, 2, model="count")  # a 503 would invite the client to retry
        assert (status, "must start anew" in error, "died" in error) == (400, True, True)
        assert "died" in send(server, "decoder", 1, *key)[1]["error"]
    assert [step(server, 2, model="count", start=first) for first in (True, False)] == [1, 2]
    assert send(server, "decoder", 2, *key, start=True)[1]["outputs"][0]["data"] == [1, 0, 0, 0]


@sanitized
@either_way
def test_open_sequences_go_on_through_a_reload_on_their_old_code(folder, start, isolate):
    graph = """g (int64[N] x) => (int64[N] y) {
        stamp = stamp.Hold<while_exists = "hold">()
        numbers = kv.NumberRows(x)
        y = Mul(numbers, stamp)
    }"""
    folder.add("m/1", graph)
    server = start(*isolate)
    before = ledger(server)
    paths = ["m", "m/versions/1"]
    assert [step(server, 1, model=path, start=True) for path in paths] == [1, 1]
    folder.write_plugin(100)
    (folder.path / "m" / "1").rename(folder.path / "m" / "2")
    server.hang_up()
    assert step(server, 2, model="m", start=True) == 100
    assert [step(server, 1, model=path) for path in paths] == [2, 2]
    for path in paths:
        assert send(server, path, 1, ints("x", 1), end=True)[1]["model_version"] == "1"
    assert step(server, 2, model="m") == 200

    assert server.control("unload", "m")[0] == 200
    assert step(server, 2, model="m")[0] == 404
    assert server.control("load", "m")[0] == 200
    assert is_closed(step(server, 2, model="m"))
    assert ledger(server) == before


@sanitized
def test_an_unload_ends_a_sequence_whose_start_was_still_waiting(folder, start):
    server = start()
    with ThreadPoolExecutor() as pool, folder.holding():
        pool.submit(step, server, 1, STICK, start=True)
        server.wait_for_metric('running_requests{model="sum"}', 1)
        waiting = pool.submit(step, server, 1, 3, start=True)
        server.wait_for_metric('queued_requests{model="sum"}', 1)
        assert server.control("unload", "sum")[0] == 200
    assert waiting.result() == 3
    assert step(server, 1)[0] == 404


@sanitized
def test_no_answer_is_wrong_among_batches_expiry_and_reloads(folder, start):
    folder.configure(
        "sum",
        max_batch_size=3,
        dynamic_batching={"max_queue_delay_microseconds": 300},
        sequence_batching={"state": SUM_STATE, "max_sequence_idle_microseconds": 20_000},
    )
    server = start("--runs", 2)

    def keep_asking(id):
        total = None
        for turn in range(40):
            x = REFUSE if (turn + id) % 7 == 0 else id
            status, body = server.infer("sum", ints("x", x), ints("sum", turn))
            assert status == 400 if x == REFUSE else body["outputs"][0]["data"] == [10 * turn + x]
            answer = step(server, id, id, start=total is None, end=turn % 5 == 4)
            if total is not None and isinstance(answer, tuple):
                assert is_closed(answer)
                total = None
                continue
            assert answer == 10 * (total or 0) + id
            total = None if turn % 5 == 4 else answer

    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(keep_asking, id) for id in range(1, 9)]
        for _ in range(5):
            assert server.control("load", "sum")[0] == 200
            server.hang_up()
    for client in clients:
        client.result()
    server.wait_for_metric('open_sequences{model="sum"}', 0)


# ---- Fifty clients, through Triton's own ----


def stream_at_once(server, model, streams, output, ends=True):
    """No client sends a chunk before all have sent the one before. Gives each one's answers."""
    address = f"127.0.0.1:{server.port}"
    answers = [[] for _ in streams]
    with closing(triton.InferenceServerClient(address, concurrency=len(streams))) as client:
        for turn, chunks in enumerate(zip(*streams, strict=True)):
            waiting = [
                client.async_infer(
                    model,
                    [triton_input(name, array) for name, array in feeds.items()],
                    sequence_id=number + 1 if number % 2 else f"client {number}",
                    sequence_start=turn == 0,
                    sequence_end=turn == len(streams[0]) - 1 and ends,
                )
                for number, feeds in enumerate(chunks)
            ]
            for own, request in zip(answers, waiting, strict=True):
                result = request.get_result()
                assert [each["name"] for each in result.get_response()["outputs"]] == [output]
                own.append(result.as_numpy(output))
    return np.array(answers)


def triton_input(name, array):
    datatype = triton.np_to_triton_dtype(array.dtype)
    return triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array)


@sanitized
@either_way
def test_fifty_clients_each_have_a_kv_cache_and_leave_nothing(folder, start, isolate):
    folder.add("hasty", DECODER)
    folder.configure("hasty", sequence_batching={"max_sequence_idle_microseconds": 200_000})
    server = start(*isolate)
    before = ledger(server)
    keys, values = np.random.default_rng(0).integers(-9, 9, (2, CLIENTS, 6, 4)).astype("float32")
    streams = [
        [{"key": key, "value": value} for key, value in zip(*own, strict=True)]
        for own in zip(keys, values, strict=True)
    ]
    answers = stream_at_once(server, "decoder", streams, "result")
    np.testing.assert_array_equal(answers, np.tril(keys @ keys.mT) @ values)
    assert ledger(server) == before

    stream_at_once(server, "hasty", [own[:1] for own in streams], "result", ends=False)
    server.wait_for(lambda: ledger(server) == before)
    assert is_closed(step(server, "client 0", model="hasty"))

    stream_at_once(server, "decoder", [own[:1] for own in streams], "result", ends=False)
    assert ledger(server)["live_resources"] == before["live_resources"] + CLIENTS


@pytest.mark.full
def test_silero_vad_streams_for_fifty_clients(folder, start):
    """With ONNX Runtime as the oracle, and the server itself for a client that is alone."""
    package = importlib.metadata.distribution("silero-vad")
    (folder.path / "vad").mkdir()
    path = folder.path / "vad" / "model.onnx"
    shutil.copyfile(package.locate_file("silero_vad/data/silero_vad.onnx"), path)
    folder.configure(
        "vad",
        max_batch_size=32,
        dynamic_batching={"max_queue_delay_microseconds": 500},
        sequence_batching={"state": [{"input_name": "state", "output_name": "stateN"}]},
    )
    server = start("--threads", 1)
    before = ledger(server)

    # Each has a buzz of its own pitch, which swells. A chunk starts with the last 64 samples.
    time = np.arange(64 + 512 * 8) / 16000
    pitches = np.linspace(90, 260, CLIENTS)[:, None]
    voices = (pitches * time % 1 - 0.5) * np.sin(12 * time)
    windows = np.lib.stride_tricks.sliding_window_view(voices.astype("float32"), 576, axis=1)
    rate = np.array(16000)
    streams = [[{"input": chunk[None], "sr": rate} for chunk in own[::512]] for own in windows]
    answers = stream_at_once(server, "vad", streams, "output")
    assert ledger(server) == before

    oracle = onnxruntime.InferenceSession(path)
    fresh = np.zeros((2, 1, 128), "float32")
    for stream, own in zip(streams, answers, strict=True):
        state = fresh
        for feeds, answer in zip(stream, own, strict=True):
            expected, state = oracle.run(None, {**feeds, "state": state})
            np.testing.assert_allclose(answer, expected, rtol=1e-3, atol=1e-6)
    forgetful = oracle.run(None, {**streams[-1][-1], "state": fresh})[0]
    assert not np.allclose(answers[-1, -1], forgetful, rtol=0.01)
    for number in (0, CLIENTS - 1):
        alone = stream_at_once(server, "vad", [streams[number]], "output")
        np.testing.assert_array_equal(alone[0], answers[number])
