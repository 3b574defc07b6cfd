"""What layers add to ops and symbols; see `Composition` in `_values/hooks.py`."""

from ._composed import Function as as_function
from ._composed import chain
from ._sequences import check_index, pass_marks

__all__ = ["as_function", "chain", "check_index", "pass_marks"]
