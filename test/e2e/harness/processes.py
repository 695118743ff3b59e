"""Child processes that log to files and never outlive us, and ports for them."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from .waiting import TIMEOUT, wait_for

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("CARDROOM_BUILD", ROOT / "build")).resolve()

# The kernel kills a child when the thread that started it ends, so one lasting thread starts them all.
_SPAWNER = ThreadPoolExecutor(max_workers=1, thread_name_prefix="spawner")
_DIE_WITH_US = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []


class MissingTool(Exception):
    """An outside program is not installed."""


def tool(name: str) -> str:
    """The path of an outside program, from PATH or .tools/."""
    path = shutil.which(name) or shutil.which(name, path=ROOT / ".tools" / "bin")
    if not path:
        raise MissingTool(f"{name} is not on PATH; scripts/test installs it or says how to")
    return path


def bare_environment(**variables: str) -> dict[str, str]:
    """Only these, and the options without which a sanitizer would report on the program's own output."""
    return {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")} | variables


def path_from(variable: str) -> str:
    """The path of a scheduler that is not installed for the tests, or of its files."""
    if not os.environ.get(variable):
        raise MissingTool(f"{variable} is not set; the page on that scheduler in docs/ says how to")
    return os.environ[variable]


def built(name: str) -> str:
    """The path of one of our programs. CARDROOM_BUILD names another build folder."""
    for folder in (BUILD / "bin", BUILD / "test" / "bin"):
        if (folder / name).exists():
            return str(folder / name)
    raise FileNotFoundError(f"{name} is not built in {BUILD}; run scripts/test")


class Port:
    """A loopback port that the system picked and gives to nobody else until `close`.

    It is bound but not listening, so a server that sets SO_REUSEADDR can listen on it, also after a
    restart. While none does, connections are refused.
    """

    def __init__(self) -> None:
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind(("127.0.0.1", 0))
        self.number: int = self._socket.getsockname()[1]
        self.address = f"127.0.0.1:{self.number}"

    def close(self) -> None:
        self._socket.close()


class Process:
    """Starts at once, in a process group of its own. Output is appended to `log`."""

    def __init__(self, name: str, command: Sequence[str], log: Path, env: Mapping[str, str] | None) -> None:
        self.name = name
        self.log = log
        self._command = [*_DIE_WITH_US, *command]
        self._env = {**os.environ, **(env or {})}
        self.start()

    def start(self) -> None:
        """Starts it again after `stop` or `kill`."""
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._child: subprocess.Popen[bytes] = _SPAWNER.submit(
                lambda: subprocess.Popen(
                    self._command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self._env,
                    start_new_session=True,
                )
            ).result()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def wait(self, timeout: float = TIMEOUT) -> int:
        return self._child.wait(timeout)

    def stop(self, timeout: float = 20) -> int:
        """Sends SIGTERM, and SIGKILL if that is not enough. Returns the exit code."""
        self._signal(signal.SIGTERM)
        self.resume()
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(timeout)
        return self.kill()

    def kill(self) -> int:
        self._signal(signal.SIGKILL)
        return self.wait()

    def pause(self) -> None:
        """Returns once every thread has stopped. On a busy machine, they run on after the signal."""
        self._signal(signal.SIGSTOP)
        peek = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT
        wait_for(f"{self.name} to pause", lambda: not self.running or os.waitid(os.P_PID, self.pid, peek))

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def output(self) -> str:
        """What it has written since its latest start."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def tail(self, lines: int = 40) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])

    def wait_until(self, what: str, probe: Callable[[], T | None], timeout: float = TIMEOUT) -> T:
        """As `wait_for`, but fails at once if the process ends, and shows its log."""

        def probe_while_running() -> T | None:
            running = self.running
            value = probe()
            if not value and not running:
                raise RuntimeError(f"{self.name} exited with {self.wait()} before {what}:\n{self.tail()}")
            return value

        return wait_for(f"{self.name}: {what}", probe_while_running, timeout, lambda: "\n" + self.tail())

    def wait_for_output(self, pattern: str, timeout: float = TIMEOUT) -> re.Match[str]:
        return self.wait_until(f"printing {pattern!r}", lambda: re.search(pattern, self.output()), timeout)

    def _signal(self, number: signal.Signals) -> None:
        if self.running:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, number)


class Processes:
    """Processes and ports that end together. Their logs and files stay in `folder`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.all: list[Process] = []
        self._ports: list[Port] = []

    def start(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Process:
        log = self.folder / f"{len(self.all)}-{name}.log"
        self.all.append(Process(name, [str(word) for word in command], log, env))
        return self.all[-1]

    def port(self) -> Port:
        self._ports.append(Port())
        return self._ports[-1]

    def close(self) -> None:
        for process in reversed(self.all):
            process.kill()
        for port in self._ports:
            port.close()
