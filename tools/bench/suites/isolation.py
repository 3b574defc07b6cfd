"""What a call of an isolated plugin costs from Python, beside a Python worker behind a pipe."""

import contextlib
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from functools import cache
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from halving import HALVE, chain, write_model
from harness import Row, Side, Workspace, require_module, sampled, timed

MEBIBYTE_OF_FLOATS = 1 << 18
CRASH_MODEL = b"""<ir_version: 10, opset_import: ["crash" : 1]>
model (bool x) => (bool y) { y = crash.Crash(x) }"""


def serve(connection: Connection) -> None:
    signal.signal(
        signal.SIGSEGV, signal.SIG_DFL
    )  # another suite's peer may have set a slow handler
    while (x := connection.recv()) is not None:
        if x.dtype == bool and x:
            os.kill(os.getpid(), signal.SIGSEGV)
        connection.send(np.array(True) if x.dtype == bool else x / 2)


class PipeWorker:
    """It is forked, which is the quickest way to start one, and started again after a crash."""

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=serve, args=(theirs,))
        self.process.start()
        theirs.close()

    def __call__(self, x: Any) -> Any:
        self.connection.send(x)
        try:
            return self.connection.recv()
        except EOFError:
            self.process.join()
            self.start()
            raise

    def close(self) -> None:
        self.connection.send(None)
        self.process.join()


def time_after(prelude: Callable[[], object], work: Callable[[], Any]) -> Side:
    def sample() -> tuple[Any, float]:
        prelude()
        start = time.perf_counter()
        return work(), time.perf_counter() - start

    return sampled(sample)


def recovering(call: Callable[[Any], Any], failure: type[Exception]) -> Side:
    def crash_and_recover() -> Any:
        with contextlib.suppress(failure):
            call(np.array(True))
        return call(np.array(False))

    return time_after(lambda: call(np.array(False)), crash_and_recover)


def rows(workspace: Workspace) -> Iterator[Row]:
    compiled = cache(workspace.compile_plugin)

    @cache
    def peer() -> PipeWorker:
        return workspace.cleanup.enter_context(contextlib.closing(PipeWorker()))

    def isolated(model: Any, source: Any) -> Callable[[Any], Any]:
        plugin = compiled(source)
        session = require_module("ophost").Session(model, plugins=plugin, isolated=True, threads=1)
        workspace.cleanup.enter_context(session)
        return lambda x: session.run({"x": x})["y"]

    @cache
    def halving(count: int) -> tuple[Callable[[], Any], Callable[[], Any]]:
        x = np.arange(count, dtype=np.float32).reshape(count, 1)
        ours = isolated(write_model(workspace.scratch / "halve.onnx", chain(1), count), HALVE)
        return lambda: ours(x), lambda: peer()(x)

    def calls(count: int) -> tuple[Side, Side]:
        ours, theirs = map(timed, halving(count))
        return ours, theirs

    def after_idling() -> tuple[Side, Side]:
        ours, theirs = (time_after(lambda: time.sleep(1), call) for call in halving(1))
        return ours, theirs

    def after_crash() -> tuple[Side, Side]:
        logging.getLogger("ophost").disabled = True
        ours = recovering(isolated(CRASH_MODEL, "crash.c"), require_module("ophost").Error)
        return ours, recovering(peer(), EOFError)

    name = "a Python worker"
    yield Row("A trivial call in a worker", name, 4, lambda: calls(1))
    yield Row("1 MiB each way", name, 10, lambda: calls(MEBIBYTE_OF_FLOATS))
    yield Row("A call after an idle second", name, None, after_idling, rounds=5)
    yield Row("From a crash to the next good result", name, None, after_crash, limit=0.01)
