"""Commands in bubblewrap: no network, no environment, and the workspace read-only."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from surefoot import Rejected

_SHOWN_BYTES = 20_000
_FILE_BYTES = 64 * 2**20  # of the output, and of /tmp
_MEMORY_BYTES = 4 * 2**30  # of each process
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", sys.base_prefix)
_NO_SANDBOX = "Commands run only in a sandbox, so nothing was run."


@dataclass(frozen=True)
class Finished:
    exit_code: int | None  # None if it was stopped
    output: str  # the end of it


@dataclass(frozen=True)
class Sandbox:
    """It sees the system's programs, this Python without its packages, and `root` at /workspace."""

    root: Path
    timeout: float = 60

    def run(self, command: Sequence[str], stop: threading.Event | None = None) -> Finished:
        if (bwrap := shutil.which("bwrap")) is None:
            raise Rejected(f"{_NO_SANDBOX} Install bubblewrap.")
        walls = [bwrap, *self._walls(), "--"]
        # Otherwise a kernel that allows no sandbox would look like a failing test.
        if (probe := self._wait([*walls, "true"], threading.Event())).exit_code != 0:
            raise Rejected(f"{_NO_SANDBOX} Bubblewrap does not work here: {probe.output}")
        limits = ["prlimit", f"--fsize={_FILE_BYTES}", f"--as={_MEMORY_BYTES}", "--core=0", "--"]
        return self._wait([*walls, *limits, *command], stop or threading.Event())

    def _walls(self) -> list[str]:
        return [
            *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
            *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--remount-ro", "/dev"),
            *("--size", str(_FILE_BYTES), "--tmpfs", "/tmp"),
            *(part for path in _SYSTEM for part in ("--ro-bind-try", path, path)),
            *("--ro-bind", str(self.root), "/workspace", "--chdir", "/workspace"),
            *("--remount-ro", "/"),
            *("--setenv", "PATH", f"{sys.base_prefix}/bin:/usr/bin:/bin"),
            *("--setenv", "HOME", "/tmp"),
        ]

    def _wait(self, command: list[str], stop: threading.Event) -> Finished:
        deadline = time.monotonic() + self.timeout
        with tempfile.TemporaryFile() as output:
            # Bubblewrap itself gets no environment either: a command could read it in /proc.
            with subprocess.Popen(
                command, env={}, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            ) as process:
                while process.poll() is None and time.monotonic() < deadline:
                    if stop.wait(0.01):
                        break
                exit_code = process.poll()
                process.kill()  # and with it, all that it started
            output.seek(max(output.seek(0, os.SEEK_END) - _SHOWN_BYTES, 0))
            return Finished(exit_code, output.read(_SHOWN_BYTES).decode(errors="replace"))
