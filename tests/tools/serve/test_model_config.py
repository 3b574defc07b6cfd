"""What serve.json takes and refuses."""

import gzip
import json

import pytest

pytestmark = pytest.mark.sanitized
MODEL = """g (float[N] x, float[N] sum) => (float[N] next, int64[1] size) {
    next = Add(x, sum)
    size = Shape(x)
}"""


def states(*pairs):
    entries = [{"input_name": taken, "output_name": given} for taken, given in pairs]
    return json.dumps({"sequence_batching": {"state": entries}})


REFUSED = {
    "": "line 1",
    "[]": "it must be an object",
    "null": "it must be an object",
    '{"max_batch_size": 4,\n}': "line 2",
    '{"max_batch": 4}': 'takes only "max_batch_size", "dynamic_batching" and',
    '{", ": 4}': "takes only",
    '{"max_batch_size": 4, "max_batch_size": 8}': 'has "max_batch_size" twice',
    **{
        f'{{"max_batch_size": {size}}}': '"max_batch_size" must be a whole number from 0'
        for size in ("-1", "1.5", "true", '""', '"4 rows"', "[4]", "NaN", "1e99")
    },
    '{"dynamic_batching": true}': '"dynamic_batching" must be an object',
    '{"dynamic_batching": {"preferred_batch_size": [4]}}': 'not "preferred_batch_size"',
    '{"sequence_batching": {"state": {}}}': '"state" must be a list',
    '{"sequence_batching": {"state": [{"input_name": "sum"}]}}': 'needs a string "output_name"',
    states(("total", "next")): '"total", but the model has no such input',
    states(("sum", "x")): '"x", but the model has no such output',
    states(("sum", "size")): 'output "size" (int64) cannot be the state of input "sum" (float32)',
    states(("sum", "next"), ("sum", "next")): 'input "sum" is a state twice',
    "{}" + " " * (256 << 10): "over the limit of 262144 bytes",
    gzip.compress(b"{}", mtime=0): "gzipped",
}


def test_a_bad_file_fails_its_model_and_says_why(folder, start):
    for number, text in enumerate(REFUSED):
        path = folder.add(f"bad{number}", MODEL).path / f"bad{number}" / "serve.json"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    folder.add("deep/1", MODEL).configure("deep/1")
    (folder.add("dangling", MODEL).path / "dangling" / "serve.json").symlink_to("nowhere")
    index = start().index()
    for number, reason in enumerate(REFUSED.values()):
        entry = index[f"bad{number}"]
        assert entry["state"] == "UNAVAILABLE", reason
        assert f"bad{number}/serve.json: " in entry["reason"]
        assert reason in entry["reason"]
    assert "move it up" in index["deep"]["reason"]
    assert "No such file" in index["dangling"]["reason"]
    assert index["stamps"]["state"] == "READY"
