"""Carries a sandbox's connections to a loopback port outside, and can hold them up."""

import contextlib
import os
import socket
import threading
from collections.abc import Callable
from pathlib import Path


class Relay:
    """Each time a sandbox starts, it sends its listening socket to the Unix socket at `path`."""

    def __init__(self, path: Path, target_port: int) -> None:
        self._target = ("127.0.0.1", target_port)
        self._flowing = threading.Event()
        self._flowing.set()
        self._lock = threading.Lock()
        self._closed = False
        self._sockets: set[socket.socket] = set()
        door = socket.socket(socket.AF_UNIX)
        # The path of a Unix socket may have only 107 bytes.
        folder = os.open(path.parent, os.O_PATH)
        door.bind(f"/proc/self/fd/{folder}/{path.name}")
        os.close(folder)
        path.chmod(0o666)
        door.listen()
        self._spawn(self._receive_listeners, door)

    def pause(self) -> None:
        """Nothing is lost: what either side sends arrives after `resume`."""
        self._flowing.clear()

    def resume(self) -> None:
        self._flowing.set()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for each in self._sockets:
                _shut_down(each)
        self.resume()

    def _spawn(self, work: Callable[[socket.socket], None], own: socket.socket) -> None:
        """Runs `work(own)` in a thread until it returns or the relay closes. Then closes `own`."""

        def run() -> None:
            with contextlib.suppress(OSError):
                work(own)
            with self._lock:
                self._sockets.remove(own)
                own.close()

        with self._lock:
            self._sockets.add(own)
            if self._closed:
                _shut_down(own)
        threading.Thread(target=run, daemon=True).start()

    def _receive_listeners(self, door: socket.socket) -> None:
        while True:
            with door.accept()[0] as sandbox:
                for descriptor in socket.recv_fds(sandbox, 1, 1)[1]:
                    self._spawn(self._accept, socket.socket(fileno=descriptor))

    def _accept(self, listener: socket.socket) -> None:
        while True:
            self._spawn(self._serve, listener.accept()[0])

    def _serve(self, client: socket.socket) -> None:
        with socket.create_connection(self._target) as server:
            replies = threading.Thread(target=self._pump, args=(server, client), daemon=True)
            replies.start()
            self._pump(client, server)
            replies.join()

    def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self._flowing.wait()
                sink.sendall(data)
        _shut_down(source)
        _shut_down(sink)


def _shut_down(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
