"""What a benchmark suite is written with.

A suite is a file suites/AREA.py whose function `rows(workspace)` yields rows. A row's `sides` is
called only when its turn comes, and returns ours and the peer's. It raises `Skipped` if the peer is
missing, as `require_module`, `require_program` and `require_file` do.

    def rows(workspace: Workspace) -> Iterator[Row]:
        def in_python() -> tuple[Side, Side]:
            peer = require_module("skimage.transform")
            return timed(lambda: ours(image)), timed(lambda: peer.resize(image, size))

        def in_c() -> tuple[Side, Side]:
            driver = workspace.start(workspace.compile("walk.cc", flags=["-lfst"]), "some.fst")
            return driver.side("ours", items=1024), driver.side("peer", items=1024)

        yield Row("Resize", peer="scikit-image", target=5, sides=in_python, same=close(1e-4))
        yield Row("One transition", peer="OpenFst", target=7, sides=in_c)

A figure is a cost, so the ratio is the peer's over ours, and "within 1.5 times" is a target of
1 / 1.5. `weighed` is to bytes, with `unit="B"`, what `timed` is to seconds, and a `Side` may be
built directly. C and C++ drivers are in drivers/, and drivers/driver.h is their half of the
protocol. The installed Python package can be imported.
"""

from .memory import added_bytes, in_new_process, peak_bytes, weighed
from .row import Row, Side, Skipped, close, sampled, timed
from .workspace import Driver, Workspace, require_file, require_module, require_program

__all__ = [
    "Driver",
    "Row",
    "Side",
    "Skipped",
    "Workspace",
    "added_bytes",
    "close",
    "in_new_process",
    "peak_bytes",
    "require_file",
    "require_module",
    "require_program",
    "sampled",
    "timed",
    "weighed",
]
