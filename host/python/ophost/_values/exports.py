"""Gives public classes their public names."""

from typing import Any


def publish(namespace: dict[str, Any]) -> None:
    """Messages and pickles name a class by its module, so that must be one that never moves."""
    for name in namespace["__all__"]:
        if isinstance(namespace[name], type):
            namespace[name].__module__ = namespace["__name__"]
