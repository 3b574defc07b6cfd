"""Keeps private module paths out of the files that users store, so that modules can move."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

_Named = TypeVar("_Named", bound=Callable[..., Any])

# By public module, which adds them to its globals.
kept_names: defaultdict[str, dict[str, Any]] = defaultdict(dict)


def kept_name(item: _Named) -> _Named:
    """Pickles and exports name a function or class of `_bridges.torch` as one of ophost.torch's,
    and likewise for the others. Its name and parameters are then kept for good."""
    framework = item.__module__.split(".")[2]
    item.__module__ = f"ophost.{framework}"
    kept_names[item.__module__][item.__name__] = item
    return item
