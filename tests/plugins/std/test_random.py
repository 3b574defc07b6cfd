"""Seeded random nodes agree with ONNX Runtime, or with ONNX's reference where it has no kernel."""

import os
import zlib

import numpy as np
import pytest
from onnx import defs

from .defined_nodes import DEFINED_MAKERS
from .one_node import NEWEST_IN_RUNTIME, WAYS, assert_close
from .random_nodes import MAKERS, Draw
from .special_nodes import SPECIAL_MAKERS

ROUNDS = int(os.environ.get("OPHOST_TEST_ROUNDS", "30"))
ALL_MAKERS = MAKERS | SPECIAL_MAKERS | DEFINED_MAKERS


def opsets_of(op):
    """The first opset, from 11 on, of each version of an op."""
    history = defs.get_all_schemas_with_history()
    return sorted({max(s.since_version, 11) for s in history if s.name == op and not s.domain})


@pytest.mark.parametrize("op", sorted(ALL_MAKERS))
def test_random_nodes_agree_with_the_oracle(op):
    opsets, from_runtime = opsets_of(op), 0
    for turn in range(ROUNDS):
        random = np.random.default_rng([zlib.crc32(op.encode()), turn])
        draw = Draw(op, opsets[turn % len(opsets)], random)
        node = ALL_MAKERS[op](draw)
        expected = node.run_in_onnx_runtime()
        from_runtime += expected is not None
        expected = expected or node.run_in_reference()

        # What a model leaves open changes what inference can do, but never the result.
        ways = [draw.choice(WAYS) for _ in node.inputs]
        for actual, wanted in zip(node.run(ways), expected, strict=True):
            assert_close(actual, wanted, f"{op}, turn {turn}: {ways}")
    assert from_runtime >= ROUNDS // 5 or opsets[0] >= NEWEST_IN_RUNTIME
