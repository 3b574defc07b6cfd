"""Each public name of the package is documented. tests/compatibility keeps the list of them."""

import importlib
import pkgutil
import re

import ophost

NEED_A_FRAMEWORK = ("ophost.jax", "ophost.tensorflow", "ophost.torch")


def module_names():
    found = (module.name for module in pkgutil.walk_packages(ophost.__path__, "ophost."))
    return ["ophost", *(name for name in found if "._" not in name)]


def members(kind, public):
    """Those that it does not get from Python or from another public class."""
    names = [name for name in dir(kind) if not name.startswith("_")]
    known = [base for base in kind.__mro__[1:] if base in (*public, int, tuple, BaseException)]
    return [name for name in names if not any(hasattr(base, name) for base in known)]


def surface():
    """Each public object, by its full name."""
    names = (name for name in module_names() if name not in NEED_A_FRAMEWORK)
    modules = map(importlib.import_module, names)
    found = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    classes = {path: kind for path, kind in found.items() if isinstance(kind, type)}
    for path, kind in classes.items():
        found |= {f"{path}.{n}": getattr(kind, n) for n in members(kind, classes.values())}
    return found


def test_each_public_function_and_class_has_a_docstring():
    described = {p: x for p, x in surface().items() if callable(x) or isinstance(x, property)}
    assert [path for path, item in described.items() if not item.__doc__] == []


def test_the_manual_has_each_public_name(root):
    manual = "".join(page.read_text() for page in root.glob("docs/*.md"))
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", manual))))
    assert [path for path in surface() if path.rpartition(".")[2] not in words] == []
