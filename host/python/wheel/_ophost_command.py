"""The `ophost` command of a wheel, which hands over to the native program in the package.

It lies outside the package, since importing that and NumPy would take longer than most runs.
"""

import os
import signal
import subprocess
import sys

_DEBIAN_PACKAGES = {"libyajl": "libyajl2", "libmicrohttpd": "libmicrohttpd12"}


def _check_libraries(program: str) -> None:
    """The dynamic linker would name only a file. With this variable it lists them, as for ldd."""
    environment = {**os.environ, "LD_TRACE_LOADED_OBJECTS": "1"}
    listing = subprocess.run([program], env=environment, capture_output=True, check=False).stdout
    for line in os.fsdecode(listing).splitlines():
        library, _, place = line.strip().partition(" => ")
        package = _DEBIAN_PACKAGES.get(library.partition(".")[0])
        if package and place == "not found":
            sys.exit(
                f"ophost: {library} is missing; install it, on Debian as the package {package}"
            )


def main() -> None:
    program = os.path.join(os.path.dirname(os.path.abspath(__file__)), "ophost", "bin", "ophost")
    server = f"{program}-serve"
    _check_libraries(server if sys.argv[1:2] == ["serve"] and os.path.exists(server) else program)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # The program asks this Python for the plugins that pip has installed, if it misses one.
    os.environ["OPHOST_PYTHON"] = sys.executable
    os.execv(program, [program, *sys.argv[1:]])
