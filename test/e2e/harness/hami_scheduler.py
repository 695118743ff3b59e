"""HAMi's scheduler extender, which is no part of this project, on loopback.

CARDROOM_HAMI_SCHEDULER is the program.
"""

import contextlib
import http.client
import json
import time
from dataclasses import dataclass

from . import objects
from .api import CONNECTION_ERRORS, NODES, PODS, Json
from .control_plane import ControlPlane
from .processes import Process, Processes, path_from
from .scheduler import extender
from .waiting import TIMEOUT

# The part of HAMi's device config that its scheduler and its device plugin share.
NVIDIA_CONFIG: Json = {
    "resourceCountName": objects.GPU,
    "resourceMemoryName": objects.GPU_MEMORY,
    "resourceMemoryPercentageName": objects.GPU_MEMORY_PERCENTAGE,
    "resourceCoreName": objects.GPU_CORES,
    "defaultGPUNum": 1,
    "memoryFactor": 1,
}


@dataclass(frozen=True)
class Launched:
    process: Process
    port: int
    metrics_port: int


def launch(processes: Processes, cluster: ControlPlane, devices: Json, *options: str) -> Launched:
    """Returns at once. `devices` is its device config."""
    program, port, metrics = path_from("CARDROOM_HAMI_SCHEDULER"), processes.port(), processes.port()
    config = processes.folder / "hami-devices.yaml"
    config.write_text(json.dumps(devices))
    flags = {
        "http_bind": port.address,
        "metrics-bind-address": metrics.address,
        "device-config-file": config,
        "kube-qps": 1000,
        "kube-burst": 1000,
    }
    command = [program, *(f"--{name}={value}" for name, value in flags.items()), *options]
    process = processes.start("hami", command, {"KUBECONFIG": str(cluster.kubeconfig)})
    return Launched(process, port.number, metrics.number)


def start(processes: Processes, cluster: ControlPlane) -> int:
    """Returns its port once it knows every node."""
    hami = launch(processes, cluster, {"nvidia": NVIDIA_CONFIG})
    names = [node["metadata"]["name"] for node in cluster.api.list(NODES)]
    (probe,) = cluster.add(objects.pod("too-large", mib=10**6, spec={"schedulerName": "nobody"}))

    def knows_every_node() -> bool:
        time.sleep(1)
        connection = http.client.HTTPConnection("127.0.0.1", hami.port, timeout=TIMEOUT)
        with contextlib.suppress(*CONNECTION_ERRORS), contextlib.closing(connection):
            connection.request("POST", "/filter", json.dumps({"Pod": probe, "NodeNames": names}))
            reply = json.load(connection.getresponse())
            return not reply.get("Error") and "unregistered" not in json.dumps(reply)
        return False

    hami.process.wait_until("knowing every node", knows_every_node, timeout=300)
    cluster.api.delete(PODS, "too-large", grace=0)
    return hami.port


def as_extender(processes: Processes, cluster: ControlPlane) -> Json:
    return extender(f"http://127.0.0.1:{start(processes, cluster)}", prioritizeVerb="", preemptVerb="")
