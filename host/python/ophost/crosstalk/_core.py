"""Named watch points, and a work folder for their values."""

import os
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from .._values.checks import as_list, check_number
from .._values.errors import ArgumentError, error_for, suggest
from .._values.paths import encode_path
from ._compare import Comparison, compare_values
from ._files import load_value, save_value

Getter = Callable[[Any, Any], Any]
Setter = Callable[[Any, Any, Any], object]


class WatchPoint(NamedTuple):
    var: Any
    type: Any
    attr: Any


class Functions(NamedTuple):
    setter: Setter | None = None
    getter: Getter | None = None


class Crosstalk:
    """Gets, sets, saves and compares named variables through the functions of their types."""

    def __init__(self) -> None:
        self.funcs: dict[Any, Functions] = {}
        self.work_dir: str | os.PathLike[str] | None = None
        self.reset()

    def reset(self) -> None:
        """Forgets the watch points, and goes back to pass 0. The folder and functions stay."""
        self.vars: dict[str, WatchPoint] = {}
        self.passes = 0

    def set_workdir(self, dir: str | os.PathLike[str]) -> None:
        """Chooses the folder for saved values, and makes it if need be."""
        try:
            os.makedirs(os.fsdecode(encode_path(dir, "the work folder")), exist_ok=True)
        except OSError as error:
            raise error_for("input or output error", f"cannot make the folder: {error}") from error
        self.work_dir = dir

    def next_pass(self) -> None:
        """Goes on to a new set of files."""
        self.passes += 1

    def register_funcs(
        self, var_type: Any, setter: Setter | None = None, getter: Getter | None = None
    ) -> None:
        """They are called as `setter(var, value, attr)` and `getter(var, attr)`."""
        self.funcs[var_type] = Functions(setter, getter)

    def watch(self, var: Any, name: str, var_type: Any = None, attr: Any = None) -> None:
        """Gives `var` a name. `var_type` chooses its functions, and is its class by default."""
        if not isinstance(name, Hashable):
            raise ArgumentError(
                f"watch takes a variable and then its name, not {type(name).__name__}"
            )
        if name in self.vars:
            raise error_for("already exists", f'"{name}" is already watched; choose another name')
        self.vars[name] = WatchPoint(var, type(var) if var_type is None else var_type, attr)

    def fetch(self, name: str, save: bool = False) -> Any:
        """The current value."""
        point = self._point(name)
        value = self._function(name, "getter")(point.var, point.attr)
        if save:
            save_value(self._folder(), self.passes, str(name), value)
        return value

    def assign(
        self, name: str, value: Any = None, load: bool = False, load_name: str | None = None
    ) -> None:
        """Sets a variable to `value`, or with `load` to what was saved as `load_name` or `name`."""
        point = self._point(name)
        setter = self._function(name, "setter")
        if load == (value is not None):
            raise ArgumentError(f'assigning "{name}" needs either a value or load=True')
        if load:
            value = self.load_raw_value(load_name or name)
        elif (kind := self._class_of_value(name)) and kind is not type(value):
            raise ArgumentError(f'"{name}" takes {kind.__name__}, not {type(value).__name__}')
        try:
            setter(point.var, value, point.attr)
        except ArgumentError as error:
            raise ArgumentError(f'assigning "{name}": {error}') from error

    def compare(
        self,
        name: str,
        compare_name: str | None = None,
        rtol: float = 1e-05,
        atol: float = 1e-08,
        equal_nan: bool = False,
    ) -> Comparison:
        """Whether the current value is close to what was saved as `compare_name` or `name`."""
        rtol, atol = check_number("rtol", rtol), check_number("atol", atol)
        current = self.fetch(name)
        saved = self.load_raw_value(compare_name or name)
        return compare_values(name, saved, current, rtol, atol, equal_nan)

    def load_raw_value(self, name: str) -> Any:
        """What was saved under a name in this pass. It need not be watched."""
        return load_value(self._folder(), self.passes, str(name))

    def load(self, names: Iterable[str]) -> None:
        """Assigns each its saved value. Names that are not watched are passed over."""
        for name in self._watched(names):
            self.assign(name, load=True)

    def save(self, names: Iterable[str]) -> None:
        """Names that are not watched are passed over."""
        for name in self._watched(names):
            self.fetch(name, save=True)

    def save_all(self) -> None:
        """Saves each watched variable."""
        self.save(self.vars)

    def _class_of_value(self, name: str) -> type | None:
        """None if it has no value yet, as with a layer that was never called."""
        try:
            return type(self.fetch(name)) if self._functions(self._point(name)).getter else None
        except ArgumentError:
            return None

    def _watched(self, names: Iterable[str]) -> list[str]:
        if not isinstance(names, Iterable):
            raise ArgumentError(f"give a list of names, not {names!r}")
        return [name for name in as_list(names) if name in self.vars]

    def _folder(self) -> Path:
        if self.work_dir is None:
            raise ArgumentError("there is no work folder; call set_workdir first")
        return Path(self.work_dir)

    def _point(self, name: str) -> WatchPoint:
        if name not in self.vars:
            hint = suggest(name, map(str, self.vars))
            raise error_for("not found", f'"{name}" is not watched{hint}')
        return self.vars[name]

    def _functions(self, point: WatchPoint) -> Functions:
        kinds = getattr(point.type, "__mro__", [point.type])
        return next((self.funcs[kind] for kind in kinds if kind in self.funcs), Functions())

    def _function(self, name: str, role: str) -> Any:
        point = self._point(name)
        if function := getattr(self._functions(point), role):
            return function
        kind = getattr(point.type, "__name__", point.type)
        raise error_for("not found", f'"{name}" is watched as {kind}, which has no {role}')
