"""A streaming FST search as a sequence."""

MODEL = """g (float[1, T, 2] log_probs, bool is_last) => (int32[1, W] labels, float[1] costs) {
    graph = fst.OpenFstLoad<filename = "graph.txt">()
    search = fst.OpenFstSearch()
    labels, costs = fst.OpenFstDecodeChunk(search, graph, log_probs, is_last)
}"""


def test_sequences_that_take_turns_each_keep_their_own_words(folder, start):
    folder.add("decoding", MODEL)
    (folder.path / "decoding/graph.txt").write_text("0 0 1 7\n0 0 2 8\n0\n")
    server = start()

    def send(sequence, column, **flags):
        scores = [0 if it == column else -5 for it in range(2)]
        is_last = flags.get("sequence_end", False)
        status, body = server.infer(
            "decoding",
            {"name": "log_probs", "datatype": "FP32", "shape": [1, 1, 2], "data": scores},
            {"name": "is_last", "datatype": "BOOL", "shape": [], "data": [is_last]},
            parameters={"sequence_id": sequence, **flags},
        )
        assert status == 200, body
        return body["outputs"][0]["data"]

    assert send(1, 0, sequence_start=True) == [7]
    assert send(2, 1, sequence_start=True) == [8]
    assert send(1, 1) == [7, 8]
    assert send(2, 1, sequence_end=True) == [8, 8]
    assert send(1, 0, sequence_end=True) == [7, 8, 7]
    assert send(1, 1, sequence_start=True) == [8]
