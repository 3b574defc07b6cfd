"""A model whose file declares stale shapes is served, and described, as it runs."""

import pytest

pytestmark = pytest.mark.sanitized
STALE = "stale (float[N] x) => (float[1] y, int64[1, K] z) { y = Neg(x) z = NonZero(x) }"
X = {"name": "x", "datatype": "FP32", "shape": [2], "data": [1, 2]}


def test_the_run_wins_with_one_line_in_the_log(folder, start):
    folder.add("stale", STALE)
    server = start()
    outputs = server.ask("GET", "/v2/models/stale")[1]["outputs"]
    assert [output["shape"] for output in outputs] == [[-1], [1, -1]]
    for _ in range(2):
        status, reply = server.infer("stale", X)
        assert (status, reply["outputs"][0]["data"]) == (200, [-1, -2])
    server.wait_for_log("is declared as")
    assert sum("is declared as" in line for line in server.log()) == 1


def test_strict_shapes_fail_the_request(folder, start):
    folder.add("stale", STALE)
    status, reply = start("--strict-shapes").infer("stale", X)
    assert status == 400
    assert '"y" has shape [2], but is declared as [1]' in reply["error"]
