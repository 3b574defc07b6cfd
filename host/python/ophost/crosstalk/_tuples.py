"""The descriptions of layers, and their weights in the layout that all toolkits share."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Conv2DAttr(NamedTuple):
    """Describes a convolution, whose value is a Conv2DArgs."""

    filter_shape: Sequence[int]
    num_filters: int


class Conv2DArgs(NamedTuple):
    """W is (num_filters, *filter_shape), with a channel axis after the first if there are several.

    b is (num_filters,), or None. The layer's output is NCHW.
    """

    W: Any
    b: Any


class EmbedAttr(NamedTuple):
    """`dict` lists the words in the order of the table's rows. The value maps each to its row."""

    dict: Any
    input_dim: int


class RnnAttr(NamedTuple):
    """Describes a recurrent layer, whose value is an RnnArgs. `op_type` is "lstm"."""

    bidirectional: bool
    op_type: str
    input_dim: int
    hidden_dim: int
    forget_bias: float


class RnnArgs(NamedTuple):
    """W is (input_dim, 4 * hidden), H is (hidden, 4 * hidden) and b is (4 * hidden,).

    The gates are input, cell, forget and output, and b includes any forget bias. With one
    direction, the last three are None.
    """

    fw_W: Any
    fw_H: Any
    fw_b: Any
    bw_W: Any = None
    bw_H: Any = None
    bw_b: Any = None


TUPLES = (Conv2DAttr, Conv2DArgs, EmbedAttr, RnnAttr, RnnArgs)
