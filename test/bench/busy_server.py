"""Times Filter over gRPC on 5,000 nodes: alone, beside a gang search, and under 1,000 watch events a second.

The server watches a stand-in, since a real API server cannot take that many writes on a small machine.
"""

import contextlib
import json
import random
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from cluster_text import items
from figures import memory_mib, scratch
from harness.processes import built
from harness.programs import Server

NODES = 5000
EVENTS_PER_SECOND = 1000
PAGE = 500


class StandIn(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        texts = [
            text.replace('"metadata":{', '"metadata":{"resourceVersion":"1",', 1) for text in items(NODES)
        ]
        self.objects = {"nodes": texts[:NODES], "pods": texts[NODES:]}
        self.churning = threading.Event()
        self.events_sent = 0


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

    def watch(self, plural: str, seconds: float) -> None:
        """A pod goes and comes back, so that each event changes a node."""
        end = time.monotonic() + seconds
        while (now := time.monotonic()) < end:
            if plural == "pods" and self.server.churning.is_set():
                pod = random.choice(self.server.objects["pods"])
                for change in ("DELETED", "ADDED"):
                    self.wfile.write(f'{{"type":"{change}","object":{pod}}}\n'.encode())
                self.server.events_sent += 2
                time.sleep(max(0, now + 1.9 / EVENTS_PER_SECOND - time.monotonic()))
            else:
                time.sleep(0.05)


def main() -> None:
    with StandIn() as api, scratch() as processes:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        kubeconfig = processes.folder / "kubeconfig"
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{api.server_port}"}}],
            "users": [{"name": "u", "user": {}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "c",
        }
        kubeconfig.write_text(json.dumps(config))
        server = Server(processes, "--kubeconfig", kubeconfig)
        server.process.wait_for_output(r"(?<!not )ready\n", timeout=120)

        def run(*modes: str) -> None:
            subprocess.run([built("cardroom-bench-calls"), server.address, *modes], check=True)
            print(f"  the server's peak memory so far: {memory_mib(server.process):.0f} MiB")

        run("ratio")
        for _ in range(3):
            run("beside-gang")
        api.churning.set()
        began = time.monotonic()
        run("filter")
        print(f"  that was under {api.events_sent / (time.monotonic() - began):.0f} watch events a second")


if __name__ == "__main__":
    main()
