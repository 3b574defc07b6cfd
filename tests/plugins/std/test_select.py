"""ArgMax and ArgMin of float32, which have vector loops, against NumPy."""

import numpy as np
import pytest

from .one_node import Node, run_model


@pytest.mark.parametrize("shape", [(3, 21, 300), (2, 5, 2), (5, 64, 1), (5, 1000, 1), (2, 65, 1)])
@pytest.mark.parametrize("last", [0, 1])
def test_ties_zeros_and_nan_go_to_the_same_index(shape, last):
    generator = np.random.default_rng(0)
    for choices in ([-0.0, 0.0], [-np.inf], [-2, -1, 3, np.inf], [np.nan, -np.nan, *range(300)]):
        x = generator.choice(np.array(choices, "float32"), shape)
        for op, find in (("ArgMax", np.argmax), ("ArgMin", np.argmin)):
            expected = shape[1] - 1 - find(x[:, ::-1], 1) if last else find(x, 1)
            node = Node(op, [x], {"axis": 1, "keepdims": 0, "select_last_index": last})
            model, feeds = node.model(["sizes"])
            (indices,) = run_model(model.SerializeToString(), feeds, 2)
            np.testing.assert_array_equal(indices, expected, strict=True)
