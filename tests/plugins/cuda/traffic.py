"""What passes between the host and the mock devices of counted.so."""

from typing import NamedTuple


class Traffic(NamedTuple):
    uploads: int
    uploaded_bytes: int
    downloads: int
    downloaded_bytes: int
    device_copies: int
    waits: int
    allocations: int
    live_blocks: int

    @property
    def with_host(self):
        """All that involves the host, but for the bytes."""
        return self.uploads, self.downloads, self.waits


def so_far(counted):
    return Traffic(*map(int, counted.counts()))


def traffic_of(counted, work):
    before = so_far(counted)
    work()
    return Traffic(*(now - then for now, then in zip(so_far(counted), before, strict=True)))


def warm_traffic_of(counted, work):
    """Weights take turns in three blocks, so the pool is warm after that many runs."""
    for _ in range(3):
        work()
    return traffic_of(counted, work)
