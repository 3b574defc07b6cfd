"""Measures memory, in a new process for each sample so that none reuses another's pages."""

import ctypes
import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from .row import Side, sampled

Result = TypeVar("Result")


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function` must be at the top level of a module."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_bytes(process: int | str = "self") -> int:
    """The most resident memory so far, or zero for a process that has ended. getrusage would also
    count what the process was forked from."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def added_bytes(work: Callable[[], Result]) -> tuple[Result, int]:
    """The result of `work`, and the most that it added to this process's resident memory."""
    ctypes.CDLL(None).malloc_trim(0)  # or the work would get pages that are counted already
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = peak_bytes()
    result = work()
    return result, peak_bytes() - before


def weighed(function: Callable[..., tuple[Any, int]], *arguments: Any, items: int = 1) -> Side:
    """The side that calls `function` in new processes. It returns what `added_bytes` does."""

    def weigh() -> tuple[Any, float]:
        result, added = in_new_process(function, *arguments)
        return result, added / items

    return sampled(weigh)
