"""Two servers that elect a leader, and a shim that finds it."""

import contextlib
import http.client
import json
import re
from dataclasses import dataclass

from .api import CONNECTION_ERRORS, Json
from .api_tap import ApiTap
from .live import Live
from .processes import Processes
from .programs import Server, Shim
from .waiting import TIMEOUT, wait_for

LEASE = ("cardroom", "kube-system")


def http_get(port: int, path: str) -> tuple[int, str]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def metrics_port(server: Server) -> int:
    return int(server.process.wait_for_output(r"metrics on 127\.0\.0\.1:(\d+)\n")[1])


def metrics(server: Server, query: str = "hami=none") -> dict[str, float]:
    """By name with labels, as they are written."""
    status, text = http_get(metrics_port(server), f"/metrics?{query}")
    assert status == 200, text
    return {name: float(value) for name, value in re.findall(r"^([^#].*) (\S+)$", text, re.MULTILINE)}


@dataclass
class Replica:
    server: Server
    tap: ApiTap

    def serves(self) -> bool:
        """False also for one that has ended. It must not be paused."""
        port = re.search(r"metrics on \S+:(\d+)\n", self.server.process.output())
        with contextlib.suppress(*CONNECTION_ERRORS):
            return bool(port and "\ncardroom_serving 1" in http_get(int(port[1]), "/metrics?hami=none")[1])
        return False


class Replicas:
    """In place of `live.start_server`. Each server has a tap of its own, to `port` if given."""

    def __init__(self, live: Live, processes: Processes, config: Json = {}, port: int = 0) -> None:
        path = processes.folder / "cardroom.json"
        path.write_text(json.dumps(config))
        flags = ["--leader-elect", "--leader-elect-namespace", LEASE[1], "--metrics-listen", "127.0.0.1:0"]
        self.all: list[Replica] = []
        for seed in range(2):
            tap = ApiTap(live.cluster, live.token, port, seed)
            kubeconfig = live.cluster.write_kubeconfig({}, {"server": tap.url})
            self.all.append(
                Replica(Server(processes, "--kubeconfig", kubeconfig, "--config", path, *flags), tap)
            )
        self.address = ",".join(replica.server.address for replica in self.all)
        live.shim = Shim(processes, self.address, listen=processes.port().address)
        live.shim.wait_until_ready()

    def close(self) -> None:
        for replica in self.all:
            replica.tap.close()

    def leader(self) -> Replica:
        return wait_for("a leader", lambda: next((replica for replica in self.all if replica.serves()), None))

    def other(self, replica: Replica) -> Replica:
        return next(other for other in self.all if other is not replica)
