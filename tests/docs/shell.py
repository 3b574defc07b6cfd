"""The shell in which the commands of one page run."""

import os
import re
import select
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

PATIENCE = 300  # seconds; only a failing test waits this long
DEFAULT_PORT = "8000"
LOCAL_ADDRESS = re.compile(r"\b(127\.0\.0\.1|localhost):(\d+)")


def is_whole(command: str) -> bool:
    """Whether a shell would run these lines without asking for more."""
    syntax = subprocess.run(["bash", "-n"], input=command, text=True, capture_output=True)
    return not syntax.stderr and not command.endswith("\\\n")


class Shell:
    """One bash, which keeps its folder, variables and jobs from one command to the next.

    A server that a page starts gets a free port in place of the one that the page names, so the
    tests never talk to a server that is not their own."""

    def __init__(self, folder: Path, logs: Path, environment: dict[str, str]):
        self.folder, self.logs = folder, logs
        self.count = 0
        self.ports: dict[str, str] = {}
        self.process = subprocess.Popen(
            ["bash", "--norc", "-o", "pipefail"],
            cwd=folder,
            env=environment,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def close(self):
        """A server that ends in good order removes its hidden copies of the installed plugins."""
        with suppress(AssertionError, BrokenPipeError):
            self._send("kill $(jobs -p); wait")
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()

    def run(self, command: str) -> tuple[int, str]:
        """Gives the status, and what was printed on either stream."""
        if re.search(r"\bophost serve\b.*&\s*$", command, re.DOTALL):
            return self._start_server(command), ""
        status, log = self._send(self.with_real_ports(command))
        return status, log.read_text(errors="replace")

    def with_real_ports(self, text: str) -> str:
        def replace(address):
            assert address[2] in self.ports, f"the page has started no server on {address[0]}"
            return f"{address[1]}:{self.ports[address[2]]}"

        return LOCAL_ADDRESS.sub(replace, text)

    def _send(self, command):
        self.count += 1
        script, log = self.logs / f"{self.count}.sh", self.logs / f"{self.count}.log"
        script.write_text(command)
        line = f"source '{script}' </dev/null &>'{log}'; echo \"$? $PWD\""
        print(line, file=self.process.stdin, flush=True)
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], f"hangs: {command}"
        status, _, folder = self.process.stdout.readline().rstrip("\n").partition(" ")
        assert status, f"ends the shell: {command}"
        self.folder = Path(folder)
        return int(status), log

    def _start_server(self, command):
        named = re.search(r"--port[ =](\d+)", command)
        command = command.replace(named[0], "") if named else command
        status, log = self._send(command.replace("ophost serve", "ophost serve --port 0"))
        end = time.monotonic() + PATIENCE
        while not (listening := re.search(r"listening on \S+:(\d+)\D", log.read_text())):
            is_alive = self._send("kill -0 $!")[0] == 0
            assert is_alive and time.monotonic() < end, f"no server started:\n{log.read_text()}"
            time.sleep(0.02)
        self.ports[named[1] if named else DEFAULT_PORT] = listening[1]
        return status
