"""Checks who includes what: the order of the layers in host/src and tools/serve, and that the rest
sees only the headers that are meant for it; and then the Python package.

Usage: layers.py CHECKOUT"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import python_layers

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
SUFFIXES = {".c", ".h", ".cc", ".cpp", ".hpp", ".cu", ".inc"}
SEARCHED = ("host/src", "host/include", "sdk/include", "tools", ".")
PUBLIC = ("sdk/include", "host/include")
# All that one plugin knows of another is in this folder, the names of std's private ops included.
FOR_PLUGINS = ("sdk/include", "plugins/shared")
PRIVATE_DOMAIN, PRIVATE_OPS = '"ophost.grad', Path("plugins/shared/gradient_ops.h")
# These need no host, so the tools build their sources too, in place of copies.
DTYPES = "host/src/tensor/dtype.h"
SHARED_WITH_TOOLS = (
    DTYPES,
    "host/src/base/staged_file.h",
    "host/src/base/suggestion.h",
    "host/src/base/utf8.h",
)
SERVER_LAYERS = ["base", "protocol", "models", "routes", "http"]


def layer_order(root: Path) -> list[str]:
    """The layers, lowest first, as the build lists them."""
    listing = re.search(r"foreach layer : \[([^]]*)\]", (root / "host/meson.build").read_text())
    return re.findall(r"'(\w+)'", listing[1]) if listing else []


def visible_from(source: Path, layers: list[str]) -> tuple[str, ...]:
    """The folders whose files `source` may include."""
    match source.parts:
        case ("host", "src", layer, *_):
            below = layers[: layers.index(layer) + 1] if layer in layers else []
            return (*PUBLIC, *(f"host/src/{name}" for name in below))
        case ("host", "python", "native", "torch_function.c"):  # it is half of that bridge's calls
            return ("host/python", "host/bridges/torch/eager.h")
        case ("host", part, *_):
            return (*PUBLIC, f"host/{part}", DTYPES, "host/src/base/hash.h")
        case ("plugins", plugin, *_):
            return (*FOR_PLUGINS, f"plugins/{plugin}")
        case ("sdk", "templates" | "examples", *_, name) if name.startswith("test_"):
            return PUBLIC
        case ("sdk", *_):
            return ("sdk",)
        case ("tools", "serve", layer, _):
            below = (
                SERVER_LAYERS[: SERVER_LAYERS.index(layer) + 1] if layer in SERVER_LAYERS else []
            )
            folders = (f"tools/serve/{name}" for name in below)
            return (*PUBLIC, "tools/common", *folders, *SHARED_WITH_TOOLS)
        case _:
            return (*PUBLIC, "tools", *SHARED_WITH_TOOLS)


def resolve(root: Path, source: Path, name: str) -> Path | None:
    """The file of the checkout that an include names, or None for one from elsewhere."""
    for folder in (source.parent, *SEARCHED):
        path = (root / folder / name).resolve()
        if path.is_file() and path.is_relative_to(root):
            return path.relative_to(root)
    return None


def violations(root: Path) -> Iterator[str]:
    layers = layer_order(root)
    for part in ("sdk", "host", "plugins", "tools"):
        for path in sorted(path for path in (root / part).rglob("*") if path.suffix in SUFFIXES):
            source = path.relative_to(root)
            visible = visible_from(source, layers)
            for number, line in enumerate(path.read_text().splitlines(), 1):
                if part == "plugins" and PRIVATE_DOMAIN in line and source != PRIVATE_OPS:
                    yield f"{source}:{number}: names a private op; use {PRIVATE_OPS}"
                include = INCLUDE.match(line)
                target = include and resolve(root, source, include[1])
                if target and not any(target.is_relative_to(folder) for folder in visible):
                    yield f"{source}:{number}: includes {target}; it may see {', '.join(visible)}"


if __name__ == "__main__":
    checkout = Path(sys.argv[1]).resolve()
    sys.exit("\n".join([*violations(checkout), *python_layers.violations(checkout)]) or None)
