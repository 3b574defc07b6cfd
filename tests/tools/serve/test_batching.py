"""Dynamic batching. A batch here waits until it is full, so its members do not depend on timing."""

import json
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import pytest

pytestmark = pytest.mark.sanitized
UNTIL_FULL = {"max_queue_delay_microseconds": 60_000_000}
REFUSE, CRASH, PASS_DEADLINE, STICK = -1, -2, -3, -4  # as in kv_cache.c
ROWS = """g (int64[N] x) => (int64[N] y, int64[N] counts) {
    y = Neg(x)
    counts = kv.CountRows<while_exists = "../stamps/hold">(x)
}"""
DATATYPES = {"i": "INT64", "f": "FP32", "U": "BYTES", "b": "BOOL"}


def tensor(name, values):
    array = np.asarray(values)
    datatype, data = DATATYPES[array.dtype.kind], array.ravel().tolist()
    return {"name": name, "datatype": datatype, "shape": array.shape, "data": data}


def ask(server, model, feeds, **fields):
    """The outputs as nested lists, or the status and the error."""
    status, body = server.infer(model, *(tensor(*feed) for feed in feeds.items()), **fields)
    if status != 200:
        return status, body["error"]
    assert body.get("id") == fields.get("id")
    return {out["name"]: np.reshape(out["data"], out["shape"]).tolist() for out in body["outputs"]}


def ask_at_once(server, model, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda feeds: ask(server, model, feeds, id=str(feeds)), requests))


@pytest.fixture
def batched(risky_folder):
    """Adds a model whose batches have so many rows."""
    risky_folder.add_plugin("tests/tools/serve/kv_cache.c")

    def add(name, graph, rows, delay=UNTIL_FULL):
        risky_folder.add(name, graph).configure(name, max_batch_size=rows, dynamic_batching=delay)

    return add


def test_requests_share_a_run_and_each_gets_its_own_rows(batched, start):
    batched("rows", ROWS, 6)
    server = start()
    assert ask_at_once(server, "rows", [{"x": [1]}, {"x": [2, 3, 4]}, {"x": [5, 6]}]) == [
        {"y": [-1], "counts": [6]},
        {"y": [-2, -3, -4], "counts": [6, 6, 6]},
        {"y": [-5, -6], "counts": [6, 6]},
    ]
    assert ask(server, "rows", {"x": np.zeros(0, int)}) == {"y": [], "counts": []}
    assert ask(server, "rows", {"x": range(7)}) == (
        400,
        'input "x" has 7 rows, but "max_batch_size" is 6',
    )


def test_a_request_with_no_company_runs_when_the_delay_ends(batched, start):
    batched("rows", ROWS, 6, {"max_queue_delay_microseconds": 1000})
    assert ask(start(), "rows", {"x": [1]}) == {"y": [-1], "counts": [1]}


def test_with_no_delay_those_that_wait_for_a_turn_are_joined_up_to_the_limit(
    batched, folder, start
):
    batched("rows", ROWS, 4, {})
    server = start("--runs", 1, "--queue", 6)
    with ThreadPoolExecutor() as pool, folder.holding():
        first = pool.submit(ask, server, "rows", {"x": [STICK]})
        server.wait_for_metric('running_requests{model="rows"}', 1)
        rest = pool.submit(ask_at_once, server, "rows", [{"x": [x]} for x in range(6)])
        server.wait_for_metric('queued_requests{model="rows"}', 6)
        assert ask(server, "rows", {"x": [9]}) == (503, "the model's queue of 6 is full")
    assert first.result()["counts"] == [1]
    assert [answer["y"] for answer in rest.result()] == [[-x] for x in range(6)]
    assert sorted(answer["counts"][0] for answer in rest.result()) == [2, 2, 4, 4, 4, 4]
    assert server.metrics()['queued_requests{model="rows"}'] == 0


def test_only_requests_that_agree_in_all_else_are_joined(batched, start):
    """The table has as many rows as a request, but they are not the batch's."""
    graph = """g (int64[N] x, string[N, W] words, string[V] table, int64 offset)
            => (int64[N] counts, string[N, W] same, string[N] found) {
        counts = kv.CountRows(x)
        same = Identity(words)
        moved = Add(x, offset)
        found = Gather(table, moved)
    }"""
    batched("mixed", graph, 4)
    kinds = [(1, "ab", 0), (2, "ab", 0), (1, "cd", 0), (1, "ab", -1)]
    requests = [
        {
            "x": x,
            "words": [[f"{x}{row}é"] * width for row in x],
            "table": [*table],
            "offset": offset,
        }
        for width, table, offset in kinds
        for x in ([0, 1], [1, 0])
    ]
    requests[0] = dict(reversed(requests[0].items()))
    for feeds, answer in zip(requests, ask_at_once(start(), "mixed", requests), strict=True):
        found = [feeds["table"][row + feeds["offset"]] for row in feeds["x"]]
        assert answer == {"counts": [4, 4], "same": feeds["words"], "found": found}


def test_each_member_gets_the_outputs_and_the_form_that_it_asks_for(batched, start):
    batched("rows", ROWS, 2)
    server = start()
    binary = {"outputs": [{"name": "y", "parameters": {"binary_data": True}}]}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(server.infer, "rows", tensor("x", [7]), **binary)
        assert ask(server, "rows", {"x": [1]}, outputs=[{"name": "z"}])[0] == 400
        assert ask(server, "rows", {"x": [8]}, outputs=[{"name": "counts"}]) == {"counts": [2]}
    body = first.result()[1]
    assert [output["name"] for output in json.loads(body[:-8])["outputs"]] == ["y"]
    assert np.frombuffer(body[-8:], "int64") == -7


@pytest.mark.parametrize(
    ("wish", "options", "status", "reason"),
    [
        (REFUSE, [], 400, "row 0 is bad"),
        (CRASH, ["--isolate"], 500, "SIGSEGV"),
        (PASS_DEADLINE, ["--deadline", 1.5], 503, "deadline"),
    ],
)
def test_one_bad_request_fails_no_other(batched, start, wish, options, status, reason):
    batched("rows", ROWS, 5)
    server = start(*options)
    with ThreadPoolExecutor() as pool:
        bad = pool.submit(ask, server, "rows", {"x": [wish]})
        server.wait_for(lambda: bad.done() or server.metrics()['queued_requests{model="rows"}'])
        answers = ask_at_once(server, "rows", [{"x": [x]} for x in range(4)])
    assert [answer["y"] for answer in answers] == [[-x] for x in range(4)]
    assert (bad.result()[0], reason in bad.result()[1]) == (status, True)


def test_a_stuck_batch_keeps_only_its_first_request(batched, folder, start):
    batched("rows", ROWS, 2)
    server = start("--deadline", 1)
    with ThreadPoolExecutor() as pool, folder.holding():
        answers = [pool.submit(ask, server, "rows", {"x": [STICK]}) for _ in range(2)]
        status, error = next(as_completed(answers, timeout=60)).result()
        assert (status, "stuck" in error) == (503, True)


@pytest.mark.parametrize(
    "counting",
    [
        "numbers = kv.NumberRows(x)",
        """counter = counter.Counter()
        size = Shape(x)
        rows = Size(x)
        yes = Equal(rows, rows)
        total = If(yes) <then_branch = a () => (int64 t) { t = counter.Increment(counter, rows) },
                         else_branch = b () => (int64 t) { t = Identity(rows) }>
        numbers = Expand(total, size)""",
    ],
    ids=["state", "effect in a branch"],
)
def test_no_effect_happens_twice(batched, folder, start, counting):
    """Each row is counted, and then the bad one is refused."""
    folder.add_plugin("sdk/examples/counter.c")
    graph = f"""g (int64[N] x) => (int64[N] numbers, int64[N] counts) {{
        {counting}
        zeros = Sub(numbers, numbers)
        later = Add(x, zeros)
        counts = kv.CountRows(later)
    }}"""
    batched("count", graph, 4)
    server = start()
    answers = ask_at_once(server, "count", [{"x": [x]} for x in (1, REFUSE, 2, 3)])
    assert answers[1][0] == 400
    assert ask(server, "count", {"x": [0]})["numbers"] == [5]
    server.wait_for_log("count/model.onnxtxt: each request runs alone, since node .* has an effect")


# With these two requests, each output has two rows too, but not one for each.
LOOKALIKES = {
    "fixed": ("(float[2] y) { y = ReduceSum<keepdims = 0>(x, first) }", [[1, 2], [0, 0]]),
    "turned": ("(y) { y = Transpose(x) }", [[[1], [2]], [[0], [0]]]),
    "filtered": (
        "(int64[M, 2] y) { places = NonZero(x) y = Transpose(places) }",
        [[[0, 0], [0, 1]], []],
    ),
    "pairs": ("(y) { t = Transpose(x) y = MatMul(x, t) }", [[[5]], [[0]]]),
    "misdeclared": (
        "(int64[N, 2] y) { places = NonZero(x) y = Transpose(places) }",
        [[[0, 0], [0, 1]], []],
    ),
    "undeclared": ("(y) { places = NonZero(x) y = Transpose(places) }", [[[0, 0], [0, 1]], []]),
}


@pytest.mark.parametrize("shape", ["[N, 2]", "[?, 2]", "[?, ?]"])
def test_an_output_that_is_not_by_row_is_never_dealt_out(batched, start, shape):
    for name, (rest, _) in LOOKALIKES.items():
        rest = rest.replace("{", "<int64[1] first = {0}> {")
        batched(name, f"g (float{shape} x) => {rest}", 2)
    server = start()
    for name, (_, expected) in LOOKALIKES.items():
        answers = ask_at_once(server, name, [{"x": [[1.0, 2.0]]}, {"x": [[0.0, 0.0]]}])
        assert [answer["y"] for answer in answers] == expected
        assert f"{name}/model.onnxtxt: each request runs alone, since" in "".join(server.log())


def test_the_ops_show_the_batch_axis_where_the_model_does_not_name_it(batched, start):
    """Joined tables would give the second client the first one's entry."""
    graph = """g (int64[?] x, int64[?] table) => (int64[rows] y, counts) {
        y = Gather(table, x)
        counts = kv.CountRows(x)
    }"""
    batched("lookup", graph, 2)
    entries = [7, 8, 7, 8]
    answers = ask_at_once(start(), "lookup", [{"x": [0], "table": [each]} for each in entries])
    assert answers == [{"y": [each], "counts": [2]} for each in entries]


def test_a_run_that_contradicts_its_shape_function_ends_batching(batched, start):
    batched("wrong", "g (int64[N] x) => (y) { y = kv.FirstRow(x) }", 2)
    server = start()
    assert ask_at_once(server, "wrong", [{"x": [1]}, {"x": [2]}]) == [{"y": [1]}, {"y": [2]}]
    assert ask(server, "wrong", {"x": [3]}) == {"y": [3]}  # with no wait for another
    server.wait_for_log('from now on each request runs alone, since output "y"')


def test_a_batch_is_of_one_load_of_the_model(batched, folder, start):
    batched("rows", ROWS, 2)
    server = start("--drain-time", 0)
    with ThreadPoolExecutor() as pool:
        old = pool.submit(ask, server, "rows", {"x": [1]})
        server.wait_for_metric('queued_requests{model="rows"}', 1)
        folder.add("rows", ROWS.replace("Neg", "Abs"))
        assert server.control("load", "rows")[0] == 200
        answers = ask_at_once(server, "rows", [{"x": [2]}, {"x": [3]}])
        assert [answer["y"] for answer in answers] == [[2], [3]]
        assert not old.done()
        server.stop()  # which does not wait for the delay
