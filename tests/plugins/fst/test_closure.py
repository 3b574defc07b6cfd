"""OpenFstEpsilonClosure, against fstshortestdistance and worked examples."""

import random

import pytest

NODES = "parent, next, costs, labels = fst.OpenFstEpsilonClosure(handle, states)"
OUTPUTS = ["int32[M] parent", "int32[M] next", "float[M] costs", "int32[M,L] labels"]


@pytest.fixture
def close(run_ops, tmp_path):
    def run(text, states, status=0):
        (tmp_path / "text").write_text(text)
        load = {"filename": "text", "keep_state_numbering": 1}
        got = run_ops(load, NODES, OUTPUTS, status, states=states)
        if status:
            return got
        names = ["parent", "next", "costs", "labels"]
        return list(zip(*(got[name].tolist() for name in names), strict=True))

    return run


def test_a_longer_path_may_be_cheaper_and_carry_words(close):
    text = "0 1 0 5 1\n0 2 0 6 3\n1 3 0 7 1\n2 1 0 0 -1000\n0 4 9 9\n3 4 0 0 Infinity\n"
    assert close(text, [0, -1, 3]) == [
        (0, 0, 0, [0, 0]),
        (0, 1, -997, [6, 0]),
        (0, 2, 3, [6, 0]),
        (0, 3, -996, [6, 7]),
        (2, 3, 0, [0, 0]),
    ]


def test_only_a_negative_cycle_that_is_reached_is_an_error(close):
    text = "0 1 0 0 0.1\n1 2 0 0 0.2\n2 0 0 0 -0.3\n0 3 1 1\n3 4 0 0 1\n4 3 0 0 -1.5\n"
    assert [row[1] for row in close(text, [0])] == [0, 1, 2]
    assert "from state 3 lead into a cycle whose cost is negative" in close(text, [0, 3], status=1)
    assert "cycle" in close("0 0 0 0 -1\n", [0], status=1)


def test_a_short_negative_cycle_in_a_wide_closure_is_found_at_once(close):
    fan = "".join(f"0 {state} 0 0\n" for state in range(1, 200_000))
    assert "cycle" in close(fan + "1 0 0 0 -1\n", [0], status=1)


def test_minus_infinity_is_the_cheapest(close):
    rows = close("0 1 0 0 5\n0 2 0 0\n2 1 0 0 -inf\n", [0])
    assert [row[2] for row in rows] == [0, float("-inf"), 0]


def test_random_graphs_with_cycles_and_negative_weights(close, openfst):
    generator = random.Random(5)
    heights = [generator.randrange(100) for _ in range(60)]  # so that no cycle is negative
    arcs = []
    for state in [*range(60)] * 3:
        target = generator.randrange(60)
        weight = heights[target] - heights[state] + generator.randrange(9)
        arcs.append((state, target, generator.choice([0, 0, 1]), len(arcs) + 1, weight))
    sources = [0, 17, 59]
    rows = close("".join(" ".join(map(str, arc)) + "\n" for arc in arcs), sources)
    epsilons = "".join(" ".join(map(str, arc)) + "\n" for arc in arcs if not arc[2])
    for index, source in enumerate(sources):
        machine = openfst("fstcompile", "--keep_state_numbering", data=f"{source}\n{epsilons}")
        lines = (
            openfst("fstshortestdistance", "--queue_type=fifo", data=machine).decode().splitlines()
        )
        expected = {
            int(state): float(cost) for state, cost in map(str.split, lines) if cost != "Infinity"
        }
        assert {row[1]: row[2] for row in rows if row[0] == index} == expected
    assert len(rows) > 60
    for parent, state, cost, labels in rows:
        path = [arcs[label - 1] for label in labels if label]
        assert [arc[0] for arc in path] + [state] == [sources[parent]] + [arc[1] for arc in path]
        assert sum(arc[4] for arc in path) == cost
