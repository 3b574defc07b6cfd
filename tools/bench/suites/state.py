"""What a session of one's own costs from Python, as a fork and from the start."""

from collections.abc import Iterator
from typing import Any

import networks
from harness import Row, Side, Workspace, close, require_module, timed


def fork_and_create() -> tuple[Side, Side]:
    ophost, feeds = require_module("ophost"), networks.minilm_feeds(1, 8)
    path = networks.minilm()
    parent = ophost.Session(path, threads=1)

    def side(make: Any) -> Side:
        def result() -> Any:
            with make() as session:
                return session.run(feeds)["last_hidden_state"]

        return Side(result, timed(lambda: make().close()).measure)

    return side(parent.fork), side(lambda: ophost.Session(path, threads=1))


def rows(workspace: Workspace) -> Iterator[Row]:
    yield Row(
        "A fork of MiniLM, and its release",
        peer="a new session",
        target=100,
        sides=fork_and_create,
        same=close(1e-6),
    )
