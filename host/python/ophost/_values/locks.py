"""Locks that a forked child never finds held."""

import os
import threading
import weakref

_owners: "weakref.WeakSet[Locked]" = weakref.WeakSet()


class Locked:
    """Has a reentrant `lock`. A child gets a new one, as it lacks the thread that held it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        _owners.add(self)


def _renew() -> None:
    for owner in _owners:
        owner.lock = threading.RLock()


os.register_at_fork(after_in_child=_renew)
