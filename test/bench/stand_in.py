"""An API server that lists 5,000 nodes with their pods, since a real one cannot on a small machine."""

import contextlib
import json
import queue
import random
import threading
import time
from collections.abc import Iterator, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from cluster_text import items

NODES = 5000
EVENTS_PER_SECOND = 1000
PAGE = 500


def versioned(text: str) -> str:
    return text.replace('"metadata":{', '"metadata":{"resourceVersion":"1",', 1)


class StandIn(ThreadingHTTPServer):
    """It accepts every write, and forgets it."""

    request_queue_size = 128

    def __init__(self, pending: Sequence[str]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        texts = [versioned(text) for text in items(NODES)]
        self.running = texts[NODES:]
        self.objects = {"nodes": texts[:NODES], "pods": self.running + [versioned(text) for text in pending]}
        self.events = {plural: queue.SimpleQueue[str]() for plural in ("nodes", "priorityclasses")}
        self.churning = threading.Event()
        self.events_sent = 0

    def change(self, plural: str, text: str) -> None:
        self.events[plural].put(f'{{"type":"MODIFIED","object":{text}}}\n')

    def write_kubeconfig(self, path: Path) -> Path:
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{self.server_port}"}}],
            "users": [{"name": "u", "user": {}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "c",
        }
        path.write_text(json.dumps(config))
        return path


class Handler(BaseHTTPRequestHandler):
    server: StandIn

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query, plural = parse_qs(url.query), url.path.rpartition("/")[2]
        group = url.path.split("/")[2]
        self.send_response(200 if group in ("v1", "policy", "scheduling.k8s.io") else 404)
        self.end_headers()
        if "watch" in query:
            with contextlib.suppress(ConnectionError):  # The server is ended in mid-watch.
                self.watch(plural, float(query["timeoutSeconds"][0]))
            return
        texts, first = self.server.objects.get(plural, []), int(query.get("continue", ["0"])[0])
        metadata = {
            "resourceVersion": "1",
            "continue": str(first + PAGE) if first + PAGE < len(texts) else "",
        }
        page = ",".join(texts[first : first + PAGE])
        self.wfile.write(f'{{"metadata":{json.dumps(metadata)},"items":[{page}]}}'.encode())

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"metadata":{"resourceVersion":"1"}}')

    do_PATCH = do_PUT = do_DELETE = do_POST

    def watch(self, plural: str, seconds: float) -> None:
        """In a churn a pod goes and comes back, so that each event changes a node."""
        end = time.monotonic() + seconds
        while (now := time.monotonic()) < end:
            if plural == "pods" and self.server.churning.is_set():
                pod = random.choice(self.server.running)
                for change in ("DELETED", "ADDED"):
                    self.wfile.write(f'{{"type":"{change}","object":{pod}}}\n'.encode())
                self.server.events_sent += 2
                time.sleep(max(0, now + 1.9 / EVENTS_PER_SECOND - time.monotonic()))
            elif plural in self.server.events and not self.server.events[plural].empty():
                self.wfile.write(self.server.events[plural].get().encode())
            else:
                time.sleep(0.05)


@contextlib.contextmanager
def serving(pending: Sequence[str] = ()) -> Iterator[StandIn]:
    with StandIn(pending) as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        yield api
