"""The `ophost` command of a wheel, which hands over to the native program in the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).resolve().parent / "bin" / "ophost"
    if not program.exists():
        sys.exit("this package was installed by Meson, so the command is bin/ophost in its prefix")
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
