"""Runs a session over a Ray dataset. It needs nothing of Ray itself."""

import functools
import pickle
from collections.abc import Mapping
from typing import Any

from ._session.session import Session, input_name, may_have_state
from ._values.errors import ArgumentError, error_for, suggest

__all__ = ["Predictor"]


_stateful: dict[bytes, Session] = {}  # those that must outlast their place among the recent ones


@functools.lru_cache(maxsize=4)
def _open(pickled: bytes) -> Session:
    """Ray unpickles a function anew for each task, but the worker's session should last."""
    session: Session = _stateful.get(pickled) or pickle.loads(pickled)
    return _stateful.setdefault(pickled, session) if may_have_state(session) else session


class Predictor:
    """A function for `Dataset.map_batches`, or a class for its actors.

    It feeds each input of the session the column of that name, or the one that `columns` gives for
    it, and adds a column for each output that is not a handle. A worker opens the session for its
    first batch, and keeps it.
    """

    def __init__(self, session: Session, *, columns: Mapping[str, str] | None = None) -> None:
        if not isinstance(session, Session):
            raise ArgumentError(f"a Predictor needs an ophost.Session, not {session!r}")
        if not isinstance(columns, Mapping | None):
            raise ArgumentError(f"columns is a dict from inputs to columns, not {columns!r}")
        self._columns = {input_name(session, name): to for name, to in (columns or {}).items()}
        self._session: Session | bytes = session

    def __getstate__(self) -> dict[str, Any]:
        session = self._session
        pickled = session if isinstance(session, bytes) else pickle.dumps(session)
        return {**vars(self), "_session": pickled}

    @property
    def session(self) -> Session:
        """The session of this process."""
        return _open(self._session) if isinstance(self._session, bytes) else self._session

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """The columns of the batch, with those that the session computes from it."""
        session = self.session
        feeds = {}
        for name in session.inputs:
            column = self._columns.get(name, name)
            if column in batch:
                feeds[name] = batch[column]
            elif name in self._columns:
                message = f'the batch has no column "{column}"{suggest(column, batch)}'
                raise error_for("not found", f'{message} for input "{name}"')
        outputs = session.run(feeds)
        kept = (name for name in outputs if session.outputs[name].element != "handle")
        return {**batch, **{name: outputs[name] for name in kept}}
