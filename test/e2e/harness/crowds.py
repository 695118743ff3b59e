"""More connections than a process may have open by default."""

import contextlib
import resource
import socket
from collections.abc import Iterator

from .waiting import TIMEOUT


@contextlib.contextmanager
def many_connections(port: int, count: int) -> Iterator[list[socket.socket]]:
    """To a port on loopback. Nothing has been sent on them."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, count + 1024)), hard))
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(socket.create_connection(("127.0.0.1", port), TIMEOUT)) for _ in range(count)
        ]
