"""What `isolated=` can say."""

import os
from dataclasses import dataclass
from typing import TypeAlias

from .._values.checks import count_option
from .._values.errors import ArgumentError, error_for
from .._values.paths import PathLike, absolute, encode_path


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    """For `isolated=`, in place of True.

    `memory_limit` is in bytes of the worker's heap and data. Each call that kills the worker is
    saved, with its inputs, in the folder `save_crashes`, which is made if it is missing.
    """

    memory_limit: int | None = None
    save_crashes: PathLike | None = None

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "memory_limit", count_option("memory_limit", self.memory_limit) or None
        )
        if self.save_crashes is not None:
            folder = absolute(encode_path(self.save_crashes, "save_crashes"))
            object.__setattr__(self, "save_crashes", os.fsdecode(folder))


Isolated: TypeAlias = bool | WorkerOptions


def worker_for(isolated: Isolated) -> WorkerOptions | None:
    """None stands for this process."""
    if isinstance(isolated, WorkerOptions):
        return isolated
    if isolated not in (True, False):
        raise ArgumentError(f"isolated is True, False or a WorkerOptions, not {isolated!r}")
    return WorkerOptions() if isolated else None


def satisfies(worker: WorkerOptions | None, wanted: WorkerOptions | None) -> bool:
    """Any worker will do for one that is asked for with no options."""
    return worker == wanted or (worker is not None and wanted == WorkerOptions())


def prepare_worker(worker: WorkerOptions | None) -> tuple[int, bytes] | None:
    """Makes the folder for crashes, and gives the options as the extension takes them."""
    if worker is None:
        return None
    folder = worker.save_crashes or ""
    try:
        if folder:
            os.makedirs(folder, exist_ok=True)
    except OSError as error:
        message = f"cannot make the folder {folder} for save_crashes: {error.strerror}"
        raise error_for("input or output error", message) from None
    return worker.memory_limit or 0, os.fsencode(folder)
