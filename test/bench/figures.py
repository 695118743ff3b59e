"""Taking and wording measurements."""

import contextlib
import json
import os
import re
import socket
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.processes import Process, Processes


@contextlib.contextmanager
def scratch() -> Iterator[Processes]:
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Processes(Path(folder))) as processes:
        yield processes


def spread(seconds: Sequence[float]) -> str:
    percentile = 99 if len(seconds) >= 500 else 90
    tail = statistics.quantiles(seconds, n=100, method="inclusive")[percentile - 1]
    median = statistics.median(seconds)
    return f"median {1000 * median:.4g} ms, p{percentile} {1000 * tail:.4g} ms ({len(seconds)} runs)"


def memory_mib(process: Process) -> float:
    """Resident, at its peak."""
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1024


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_until_idle(*processes: Process, period: float = 0.5) -> None:
    """So that one measurement's aftermath, or a program's start, does not run into the next."""
    for _ in range(round(60 / period)):
        before = sum(map(cpu_seconds, processes))
        time.sleep(period)
        if sum(map(cpu_seconds, processes)) - before < period / 4:
            return


class HttpCalls:
    """Times POSTs on one connection. Python's own client would add more than the calls take."""

    def __init__(self, port: int) -> None:
        self.seconds: list[float] = []
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")

    def close(self) -> None:
        self._socket.close()

    def post(self, path: str, body: bytes) -> Any:
        call = b"POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s" % (
            path.encode(),
            len(body),
            body,
        )
        began = time.perf_counter()
        self._socket.sendall(call)
        reply = self._read_body()
        self.seconds.append(time.perf_counter() - began)
        return json.loads(reply)

    def _read_body(self) -> bytes:
        length = None
        while line := self._replies.readline().strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        if length is not None:
            return self._replies.read(length)
        chunks = []
        while size := int(self._replies.readline(), 16):
            chunks.append(self._replies.read(size + 2)[:-2])
        self._replies.readline()
        return b"".join(chunks)
