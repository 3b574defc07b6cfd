"""Uses Python functions as ops, and maps them over a batch."""

import numpy as np
import ophost


@ophost.op(
    "Scale<factor: float = 2>(x: float32[*S]) -> (y: float32[*S])",
    backward=lambda y_grad, factor: y_grad * factor,
)
def scale(x, factor):
    return x * factor


def median(row):
    return ophost.py_func(np.median, [scale(row, factor=10)], "float32", [], stateful=False)


medians = ophost.map_fn(median, ophost.input("rows", "float32", ["N", 3]))
print(medians.type)  # float32[N]
with ophost.Session({"medians": medians}) as session:
    print(session.run({"rows": [[1, 5, 2], [9, 8, 7]]})["medians"])  # [20. 80.]
