"""A library that notes each call that a program makes of it."""

from typing import Any, NamedTuple


class Call(NamedTuple):
    name: str
    inputs: tuple
    keywords: dict
    result: Any


class Recording:
    def __init__(self, ops):
        self._ops, self.calls = ops, []

    def __getattr__(self, name):
        def call(*inputs, **keywords):
            result = getattr(self._ops, name)(*inputs, **keywords)
            self.calls.append(Call(name, inputs, keywords, result))
            return result

        return call
