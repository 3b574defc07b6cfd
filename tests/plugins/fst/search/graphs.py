"""Random FSTs and scores, and their shortest paths by OpenFst's tools."""

import shlex
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import ophost
import pytest

UNPRUNED = {"beam": np.inf, "max_active": 2**40}
OPTIONAL = ["reached_final", "frames", "start_frames", "nbest_labels", "nbest_costs"]
GRID = 1024  # sums of such fractions are exact in float32, and seldom equal


@dataclass
class Fst:
    """An arc is (source, target, input, output, weight). The first leaves the start state."""

    arcs: list
    finals: dict = field(default_factory=dict)

    def __str__(self):
        return "".join(" ".join(map(str, it)) + "\n" for it in [*self.arcs, *self.finals.items()])


def cost(rng, most=4, size=None):
    return rng.integers(1, most * GRID, size) / GRID


def random_graph(rng, labels, words, states=12, arcs=70, depth=1000):
    """Epsilons chain, form cycles and carry words. Weights go down to about -`depth`, but each
    cycle is positive, since they are positive ones plus a difference of heights."""
    heights = rng.choice([0, 0, 1, 3, depth], states)
    graph = Fst([], {state: cost(rng) - heights[state] for state in range(1, states, 3)})
    for source in [0, *rng.integers(states, size=arcs)]:
        target = rng.integers(states)
        label = 0 if rng.random() < 0.25 else rng.choice(labels)
        word = 0 if rng.random() < 0.4 else rng.choice(words)
        graph.arcs.append(
            (source, target, label, word, cost(rng) + heights[target] - heights[source])
        )
    return graph


def random_backoff_model(rng, words, states=6):
    """State 0 has every word, and each other backs off to a lower one, perhaps at a gain."""
    lm = Fst([], {0: cost(rng), states - 2: cost(rng)})
    for state in reversed(range(states)):
        if state:
            lm.arcs.append((state, rng.integers(state), 0, 0, cost(rng, 1) - 0.125))
        for word in words:
            if not state or rng.random() < 0.4:
                lm.arcs.append((state, rng.integers(states), word, word, 2 + cost(rng)))
    return lm


def random_scores(rng, *shape):
    return -cost(rng, 8, shape).astype(np.float32)


def trellis(scores, label_offset=1, scale=1):
    """The frames as an FST whose input labels count them from 1."""
    arcs = [
        (frame, frame + 1, frame + 1, column + label_offset, -scale * float(score))
        for (frame, column), score in np.ndenumerate(scores)
        if column + label_offset
    ]
    return Fst(arcs, {len(scores): 0})


def ctc_topology(labels, blank):
    """Drops blanks and repeats. Its state is the last label."""
    states = [blank, *labels]
    arcs = [(a, b, b, 0 if b in (a, blank) else b, 0) for a in states for b in states]
    return Fst(arcs, dict.fromkeys(states, 0))


def shortest_paths(openfst, write, first, *others, count=1):
    """The cheapest paths of the composition, each as (cost, [(input, output), ...]). Several have
    distinct outputs, and come with no inputs."""
    command = f"fstcompile {shlex.quote(write(first))}"
    for other in others:
        command += f" | fstcompose - <(fstcompile {shlex.quote(write(other))} | fstarcsort)"
    if count > 1:
        command += " | fstproject --project_type=output | fstrmepsilon --delta=1e-6"
    command += f" | fstshortestpath --nshortest={count} --unique | fstprint"
    printed = openfst("bash", "-euo", "pipefail", "-c", command).decode()
    lines = defaultdict(list)
    for state, *fields in map(str.split, printed.splitlines()):
        lines[state].append(fields)

    def paths_from(state):
        for fields in lines[state]:
            weight = float(fields[-1]) if len(fields) in (1, 4) else 0
            if len(fields) < 3:
                yield weight, []
                continue
            for rest, labels in paths_from(fields[0]):
                yield weight + rest, [(int(fields[1]), int(fields[2])), *labels]

    return sorted(paths_from(next(iter(lines)))) if lines else []


def outputs_of(labels):
    return [output for _, output in labels if output]


def unpadded(row, padding=0):
    words = [it for it in row.tolist() if it != padding]
    assert row.tolist() == words + [padding] * (len(row) - len(words))
    return words


def refusal(op, *inputs, **attributes):
    with pytest.raises(ophost.Error) as failure:
        op(*inputs, **attributes)
    return str(failure.value)
