"""Checks the Python package: its imports run one way, wherever they stand, and no module uses the
private attributes of another's classes."""

import ast
import graphlib
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path("host/python/ophost")

# The parts, lowest first. Each may import from itself and from earlier rows. The modules at the
# top of the package come after them all.
ORDER = (
    ("_values",),
    ("_native",),
    ("_runtime",),
    ("_graph",),
    ("_session",),
    ("layers", "_bridges"),
    ("crosstalk",),
)

Module = tuple[str, ...]  # its path within the package


def rank_of(module: Module) -> int:
    rows = (rank for rank, row in enumerate(ORDER) if module and module[0] in row)
    return next(rows, len(ORDER))


def name_of(module: Module) -> str:
    return ".".join(("ophost", *module))


def imports_of(source: Path, tree: ast.AST) -> Iterator[tuple[int, Module]]:
    """The line and the dotted name of all that it imports from the package, module or not."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start: Module = ()
            if isinstance(node, ast.ImportFrom):
                folder = source.relative_to(PACKAGE.parent).parts[: -node.level]
                start = (*folder, *filter(None, (node.module or "").split(".")))
            names = ((*start, *alias.name.split(".")) for alias in node.names)
            yield from ((node.lineno, name[1:]) for name in names if name[0] == "ophost")


def is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__")


def is_on_self(node: ast.Attribute) -> bool:
    return ast.unparse(node.value) in ("self", "cls", "super()")


def private_members(tree: ast.AST) -> set[str]:
    """Those that its classes define, or use as their own."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and is_on_self(node):
            names.add(node.attr)
        for member in node.body if isinstance(node, ast.ClassDef) else ():
            if isinstance(member, ast.FunctionDef):
                names.add(member.name)
            elif isinstance(member, ast.Assign | ast.AnnAssign):
                targets = member.targets if isinstance(member, ast.Assign) else [member.target]
                names.update(map(ast.unparse, targets))
    return set(filter(is_private, names))


def import_violations(
    sources: dict[Module, Path], trees: dict[Module, ast.Module]
) -> Iterator[str]:
    uses: dict[Module, set[Module]] = {module: set() for module in sources}
    for module, source in sources.items():
        for line, name in imports_of(source, trees[module]):
            target = next((name[:n] for n in range(len(name), 0, -1) if name[:n] in sources), ())
            uses[module].add(target)
            is_beside = rank_of(target) == rank_of(module) < len(ORDER) and target[0] != module[0]
            if rank_of(target) > rank_of(module) or is_beside:
                yield f"{source}:{line}: imports {name_of(target)}, which is not below it"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        circle = " -> ".join(map(name_of, reversed(error.args[1])))
        yield f"{sources[error.args[1][0]]}: is in a circle of imports: {circle}"


def privacy_violations(
    sources: dict[Module, Path], trees: dict[Module, ast.Module]
) -> Iterator[str]:
    """The names of named tuples' methods and of frameworks' insides are passed over."""
    members = {module: private_members(tree) for module, tree in trees.items()}
    ours = set().union(*(names for module, names in members.items() if "_bridges" not in module))
    ours -= {"_fields", "_make"}
    for module, tree in trees.items():
        imported = {
            (alias.asname or alias.name).partition(".")[0]
            for node in ast.walk(tree)
            if isinstance(node, ast.Import)
            for alias in node.names
        }
        others = ours - members[module]
        for node in (each for each in ast.walk(tree) if isinstance(each, ast.Attribute)):
            if node.attr in others and ast.unparse(node).partition(".")[0] not in imported:
                yield f"{sources[module]}:{node.lineno}: uses {node.attr}, which is private"


def violations(root: Path) -> Iterator[str]:
    sources = {}
    for path in sorted(
        each for end in ("py", "pyi") for each in (root / PACKAGE).rglob(f"*.{end}")
    ):
        parts = path.relative_to(root / PACKAGE).with_suffix("").parts
        sources[parts[:-1] if parts[-1] == "__init__" else parts] = path.relative_to(root)
    trees = {module: ast.parse((root / source).read_text()) for module, source in sources.items()}
    yield from import_violations(sources, trees)
    yield from privacy_violations(sources, trees)
