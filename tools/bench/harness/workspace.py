"""What a suite works with: the installed tree, a scratch folder, peers and native drivers."""

import importlib
import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from .row import Side, Skipped, repeated

ROOT = Path(__file__).resolve().parents[3]
DRIVERS = ROOT / "tools" / "bench" / "drivers"
PREFIX = Path(os.environ.get("OPHOST_BUILD_DIR", ROOT / "build")).resolve() / "install"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ophost"
ONNXRUNTIME_PACKAGE = "onnxruntime-cpp=1.24.2=*_cpu"


def require_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Skipped(f"{error}; tools/test --full installs the Python peers") from error


def require_program(name: str, package: str) -> str:
    path = shutil.which(name)
    if not path:
        raise Skipped(f"{name} is missing; install {package}")
    return path


def require_file(path: str | Path, package: str) -> Path:
    if not Path(path).exists():
        raise Skipped(f"{path} is missing; install {package}")
    return Path(path)


class Driver:
    """A running program that serves cases through drivers/driver.h."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def ask(self, request: str) -> Any:
        """Sends one line, and returns the JSON of the line that comes back."""
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError(f'a driver ended with status {self.process.wait()} at "{request}"')
        return json.loads(answer)

    def result(self, case: str) -> Any:
        return self.ask(f"result {case}")

    def seconds(self, case: str, repeats: int) -> float:
        return float(self.ask(f"time {case} {repeats}"))

    def side(self, case: str, items: int = 1) -> Side:
        """The side that times `case`, one repeat of which does `items` items."""
        return Side(
            lambda: self.result(case), repeated(lambda repeats: self.seconds(case, repeats), items)
        )


class Workspace:
    """Lasts for one suite. Afterwards its drivers are stopped and `scratch` is removed."""

    root = ROOT
    prefix = PREFIX
    drivers = DRIVERS
    cache = CACHE  # for what is worth keeping between runs

    def __init__(self, scratch: Path, cleanup: ExitStack) -> None:
        self.scratch = scratch
        self.cleanup = cleanup

    def compile(self, *sources: str | Path, flags: Sequence[str | Path] = ()) -> Path:
        """Builds a program against the installed host. Relative sources are in drivers/."""
        linking = [*self.pkg_config("ophost"), f"-Wl,-rpath,{PREFIX / 'lib'}", "-lm"]
        return self._build(sources, "", [*flags, *linking])

    def compile_plugin(self, *sources: str | Path, flags: Sequence[str | Path] = ()) -> Path:
        """Builds a plugin against the installed headers."""
        shared = ["-shared", "-fPIC", *self.pkg_config("ophost-plugin")]
        return self._build(sources, ".so", [*flags, *shared])

    def start(self, *command: str | Path, environment: Mapping[str, str] | None = None) -> Driver:
        """Starts a driver, with `environment` added to ours."""
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **(environment or {})},
        )
        return Driver(self.cleanup.enter_context(process))

    def onnxruntime_flags(self) -> list[str]:
        """Compiler flags for ONNX Runtime's C API, which is installed on first use."""
        folder = CACHE / "onnxruntime"
        library = folder / "lib"
        if not (library / "libonnxruntime.so").exists():
            micromamba = require_program("micromamba", "it to get ONNX Runtime's C API")
            create = [micromamba, "create", "--yes", "--quiet", "--prefix", str(folder)]
            channel = ["--override-channels", "--channel", "conda-forge"]
            if subprocess.run([*create, *channel, ONNXRUNTIME_PACKAGE], stdout=2).returncode:
                raise Skipped(f"micromamba could not install {ONNXRUNTIME_PACKAGE}")
        headers = folder / "include" / "onnxruntime" / "core" / "session"
        return [f"-isystem{headers}", f"-L{library}", f"-Wl,-rpath,{library}", "-lonnxruntime"]

    @staticmethod
    def tvm_ffi_flags() -> list[str]:
        """Compiler flags for TVM-FFI, whose Python package has its headers and its library."""
        package = Path(str(require_module("tvm_ffi").__file__)).parent
        headers, library = package / "include", package / "lib"
        return [f"-isystem{headers}", f"-L{library}", f"-Wl,-rpath,{library}", "-ltvm_ffi"]

    def _build(
        self, sources: Sequence[str | Path], suffix: str, flags: Sequence[str | Path]
    ) -> Path:
        paths = [DRIVERS / source for source in sources]
        is_c = all(path.suffix == ".c" for path in paths)
        compiler = ["cc", "-std=gnu11"] if is_c else ["c++", "-std=c++17"]
        output = self.scratch / (paths[0].stem + suffix)
        options = ["-O2", "-DNDEBUG", "-D_GNU_SOURCE", "-Wall", f"-I{DRIVERS}"]
        subprocess.run([*compiler, *options, *paths, "-o", output, *flags], check=True)
        return output

    @staticmethod
    def pkg_config(package: str) -> list[str]:
        environment = {**os.environ, "PKG_CONFIG_PATH": str(PREFIX / "lib" / "pkgconfig")}
        command = ["pkg-config", "--cflags", "--libs", package]
        return shlex.split(subprocess.check_output(command, env=environment, text=True))
