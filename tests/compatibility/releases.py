"""The folders in which the releases are frozen. Each is named after its OPH_API_VERSION."""

import hashlib
from pathlib import Path

HERE = Path(__file__).resolve().parent
RELEASES = {"version1": "1.0", "version2": "1.1"}
NEWEST = list(RELEASES)[-1]


def up_to(release: str) -> list[str]:
    """A release's sources and models use the plugins of the earlier ones too."""
    return list(RELEASES)[: list(RELEASES).index(release) + 1]


def frozen_plugin(build: Path, release: str = "version1") -> Path:
    return build / f"tests/compatibility/frozen_{release}.so"


def plugin_options(build: Path, release: str) -> list[str]:
    return [f"--plugin={frozen_plugin(build, each)}" for each in up_to(release)]


def digest_of(release: str) -> str:
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, (HERE / release).rglob("*"))):
        digest.update(f"{path.relative_to(HERE / release)}\0{path.stat().st_size}\0".encode())
        digest.update(path.read_bytes())
    return digest.hexdigest()


def digest_file(release: str) -> Path:
    return HERE / "baselines" / f"{release}.sha256"
