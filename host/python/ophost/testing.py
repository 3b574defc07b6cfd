"""A pytest plugin with the fixture `no_leaked_resources`."""

import gc
from collections.abc import Iterator

import pytest

from ._runtime.runtime import live_runtimes

__all__ = ["no_leaked_resources"]


@pytest.fixture
def no_leaked_resources() -> Iterator[None]:
    """Fails the test if a resource that it made, in any host, is still alive after it."""
    before = {host: {resource.id for resource in host.ledger()} for host in list(live_runtimes)}

    def leaks() -> list[str]:
        return [
            str(resource)
            for host in list(live_runtimes)
            for resource in host.ledger()
            if resource.id not in before.get(host, ())
        ]

    yield
    if not leaks():
        return
    gc.collect()
    for host in list(live_runtimes):
        host.forget_calls()
    if found := leaks():
        advice = "Close sessions, drop handles, and call ophost.clear_container for shared ones."
        pytest.fail("\n".join(["The test left resources alive:", *found, advice]), pytrace=False)
