"""Watch, save and compare values across toolkits, with the interface of CNTK's crosstalk.

The adapters are the modules crosstalk_ophost, crosstalk_torch, crosstalk_keras and
crosstalk_onnxruntime. Each has an `instance`.
"""

from .._values.exports import publish
from ._compare import Comparison
from ._core import Crosstalk
from ._tuples import Conv2DArgs, Conv2DAttr, EmbedAttr, RnnArgs, RnnAttr

__all__ = [
    "Comparison",
    "Conv2DArgs",
    "Conv2DAttr",
    "Crosstalk",
    "EmbedAttr",
    "RnnArgs",
    "RnnAttr",
]

publish(globals())
del publish
