"""What a set of headers declares."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any


def text_of(header: Path) -> str:
    """A source file without its comments."""
    return re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)


def public_names(include: Path) -> set[str]:
    """Every function, type, constant and macro, but for the headers' own helpers."""
    text = "".join(map(text_of, include.glob("ophost/*")))
    names = set(re.findall(r"\b(?:oph|OPH)_\w+", text)) - set(re.findall(r"#undef (\w+)", text))
    return {name for name in names if "detail" not in name.lower()}


def functions(header: Path) -> set[str]:
    """Those of a header that has no inline ones."""
    return set(re.findall(r"\b(oph_\w+)\(", text_of(header)))


class Declarations:
    """The structs and enumerators of bridges.h and all that it includes, as clang reads them."""

    def __init__(self, include: Path) -> None:
        command: list[str | Path] = ["clang", "-fsyntax-only", "-Xclang", "-ast-dump=json"]
        tree = subprocess.check_output([*command, "-I", include, include / "ophost/bridges.h"])
        nodes = json.loads(tree)["inner"]
        self.structs = {
            node["name"]: children(node, "FieldDecl")
            for node in nodes
            if node.get("completeDefinition") and re.match("oph_(?!detail)", node.get("name", ""))
        }
        self.constants = [name for node in nodes for name in children(node, "EnumConstantDecl")]


def children(node: dict[str, Any], kind: str) -> dict[str, str]:
    """The type of each child of that kind, by name."""
    found = [child for child in node.get("inner", []) if child["kind"] == kind]
    return {child["name"]: child["type"]["qualType"] for child in found}
