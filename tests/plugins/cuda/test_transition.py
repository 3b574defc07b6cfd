"""OpenFstTransition on a device gives the CPU's results and errors."""

import numpy as np
import onnx.parser
import ophost
import pytest

BACKOFF = 1000


@pytest.fixture
def model_of(tmp_path):
    def build(arcs, backoff_label=-1, outputs=("next", "scores", "labels")):
        path = tmp_path / "machine.txt"
        path.write_text("".join(" ".join(map(str, arc)) + "\n" for arc in arcs))
        results = ", ".join(f"{'float' if n == 'scores' else 'int32'}[N] {n}" for n in outputs)
        return onnx.parser.parse_model(f"""
            <ir_version: 10, opset_import: ["fst": 1]>
            step (int32[N] states, int32[N] inputs) => ({results}) {{
                handle = fst.OpenFstLoad<filename = "{path}", keep_state_numbering = 1>()
                {", ".join(outputs)} = fst.OpenFstTransition<
                    backoff_label = {backoff_label}, miss_score = 99.0>(handle, states, inputs)
            }}""")

    return build


def feeds(states, inputs):
    return {"states": np.array(states, "int32"), "inputs": np.array(inputs, "int32")}


@pytest.mark.parametrize("backoff_label", [-1, BACKOFF])
@pytest.mark.parametrize("outputs", [("next", "scores"), ("next", "scores", "labels")])
def test_random_steps_agree_with_the_cpu(device, model_of, backoff_label, outputs):
    """States have from one arc, in a shared bucket, to a hash table of many."""
    random = np.random.default_rng(3)
    arcs = [
        (state, random.integers(40), label, random.integers(9), random.integers(64) / 8)
        for state in range(40)
        for label in random.integers(1, 60, 1 + state * state // 20)
    ]
    arcs += [(state, state // 2, BACKOFF, 0, 0.5) for state in range(1, 40)]
    model = model_of(arcs, backoff_label, outputs)
    for count in (0, 1, 5000):
        batch = feeds(random.integers(-1, 40, count), random.integers(-1, 60, count))
        device.assert_agrees(model, batch, tolerance=0)


CYCLE = [(0, 1, BACKOFF, 0), (1, 0, BACKOFF, 0), (1, 2, 5, 5)]


@pytest.mark.parametrize(
    ("states", "inputs", "words"),
    [
        ([0, 3, 4], [5, 5, 5], r"states\[1\] is 3"),
        ([0, -2], [7, 5], r"states\[1\] is -2"),
        ([2, 1, 0], [7, 7, 7], "from state 1 lead into a cycle"),
        ([0, 0, 0], [5, BACKOFF, 7], r"inputs\[1\] is 1000"),
    ],
)
def test_errors_are_those_of_the_cpu(device, model_of, states, inputs, words):
    device.assert_fails_alike(model_of(CYCLE, BACKOFF), feeds(states, inputs), words)


def test_a_session_works_after_an_error(device, model_of):
    with device.session(model_of(CYCLE, BACKOFF)) as session:
        with pytest.raises(ophost.Error, match="out of range"):
            session.run(feeds([2**31 - 1], [5]))
        assert session.run(feeds([0], [5]))["next"].tolist() == [2]
