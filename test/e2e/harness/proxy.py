"""A TCP proxy between two loopback ports, for network faults."""

import contextlib
import socket
import threading
from dataclasses import dataclass
from typing import Literal


@dataclass
class _Link:
    client: socket.socket
    server: socket.socket | None  # None for a connection that was silent from its start.
    silent: bool

    def cut(self) -> None:
        for end in filter(None, (self.client, self.server)):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    def __init__(self, target_port: int) -> None:
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.accepted = 0
        self._lock = threading.Lock()
        self._mode: Literal["pass", "refuse", "silent"] = "pass"
        self._links: list[_Link] = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def cut(self, *, refuse_new: bool = False) -> None:
        """Closes every open connection; with `refuse_new`, also each new one until `heal`."""
        with self._lock:
            if refuse_new:
                self._mode = "refuse"
            for link in self._links:
                link.cut()

    def black_hole(self) -> None:
        """Open connections stay open but never carry data again. So do new ones until `heal`."""
        with self._lock:
            self._mode = "silent"
            for link in self._links:
                link.silent = True

    def heal(self) -> None:
        """New connections work again."""
        with self._lock:
            self._mode = "pass"

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.cut()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                with self._lock:
                    self.accepted += 1
                    self._link(client)

    def _link(self, client: socket.socket) -> None:
        server = None
        if self._mode == "pass":
            with contextlib.suppress(OSError):
                server = socket.create_connection(self._target)
        if server is None and self._mode != "silent":
            client.close()
            return
        link = _Link(client, server, silent=server is None)
        self._links.append(link)
        threading.Thread(target=self._serve, args=(link,), daemon=True).start()

    def _serve(self, link: _Link) -> None:
        replies = threading.Thread(target=self._pump, args=(link, link.server, link.client), daemon=True)
        replies.start()
        self._pump(link, link.client, link.server)
        link.cut()
        replies.join()
        with self._lock:
            self._links.remove(link)
        for end in filter(None, (link.client, link.server)):
            end.close()

    @staticmethod
    def _pump(link: _Link, source: socket.socket | None, sink: socket.socket | None) -> None:
        if source is None:
            return
        with contextlib.suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if sink and not link.silent:
                    sink.sendall(data)
        if not link.silent:
            link.cut()
