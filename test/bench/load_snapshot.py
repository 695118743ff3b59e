"""Times cardroom-server's start on large snapshots, and reads its memory once it is loaded.

    /usr/bin/python3 test/bench/load_snapshot.py [NODES ...]

The files are written to the temporary directory, one at a time. The largest takes 1.3 GB.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

import yaml

SERVER = Path(__file__).resolve().parents[2] / "build" / "bin" / "cardroom-server"
CARDS = 8
CARD_MIB = 81920
PODS_PER_NODE = 20
WHEN = "2026-03-02T08:00:00Z"

Json = dict[str, Any]
Render = Callable[[Json], str]


def node_template() -> Json:
    cards = [
        {"id": f"GPU-AT_NODE-0000-4000-8000-00000000000{i}", "index": i, "count": 10, "devmem": CARD_MIB}
        | {"devcore": 100, "type": "NVIDIA A100-SXM4-80GB", "mode": "hami-core", "health": True}
        for i in range(CARDS)
    ]
    labels = {f"feature.node.kubernetes.io/feature-{i}": "true" for i in range(25)}
    room = {"cpu": "96", "memory": "1Ti", "nvidia.com/gpu": "80", "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "annotations": {"hami.io/node-nvidia-register": json.dumps(cards, separators=(",", ":"))},
            "labels": labels | {"kubernetes.io/hostname": "node-AT_NODE"},
            "name": "node-AT_NODE",
        },
        "status": {"allocatable": room, "capacity": dict(room)},
    }


def pod_template() -> Json:
    """About 5 KB as compact JSON, with the fields that a Job's pod has in a real cluster."""
    record = "GPU-AT_NODE-0000-4000-8000-00000000000AT_CARD,NVIDIA,AT_MIB,0:;"
    limits = {"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": "1", "nvidia.com/gpumem": "AT_MIB"}
    container = {
        "args": [f"--option-number-{i}=some-value-{i}" for i in range(12)],
        "env": [{"name": f"SETTING_NUMBER_{i}", "value": f"/mnt/data/setting/{i}"} for i in range(20)],
        "image": "example.com/research/trainer:2026.03.01",
        "name": "main",
        "resources": {"limits": limits, "requests": dict(limits)},
        "volumeMounts": [{"mountPath": f"/mnt/volume-{i}", "name": f"volume-{i}"} for i in range(5)],
    }
    conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
    owner = {"apiVersion": "batch/v1", "controller": True, "kind": "Job", "name": "job-AT_POD"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "annotations": {"hami.io/bind-phase": "success", "hami.io/vgpu-devices-allocated": record},
            "creationTimestamp": WHEN,
            "labels": {f"app.kubernetes.io/label-{i}": "trainer-AT_POD" for i in range(8)},
            "name": "trainer-AT_POD-x7k2p",
            "namespace": "team-AT_TEAM",
            "ownerReferences": [owner | {"uid": "aAT_POD-0000-4000-8000-000000000001"}],
            "uid": "bAT_POD-0000-4000-8000-000000000000",
        },
        "spec": {
            "containers": [container],
            "nodeName": "node-AT_NODE",
            "priority": "AT_PRIORITY",
            "tolerations": [
                {"effect": "NoExecute", "key": f"node.kubernetes.io/{state}", "operator": "Exists"}
                for state in ("not-ready", "unreachable")
            ],
            "volumes": [{"configMap": {"name": f"settings-{i}"}, "name": f"volume-{i}"} for i in range(5)],
        },
        "status": {
            "conditions": [{"lastTransitionTime": WHEN, "status": "True", "type": c} for c in conditions],
            "containerStatuses": [
                {
                    "containerID": "containerd://" + "c" * 64,
                    "imageID": "example.com/trainer@sha256:" + "d" * 64,
                }
                | {"name": "main", "ready": True, "state": {"running": {"startedAt": WHEN}}}
            ],
            "phase": "Running",
            "startTime": WHEN,
        },
    }


def items(nodes: int, render: Render) -> Iterator[str]:
    dice = random.Random(1)
    node, pod = render(node_template()), render(pod_template())
    pod = re.sub('"?AT_PRIORITY"?', "AT_PRIORITY", pod)
    for n in range(nodes):
        yield node.replace("AT_NODE", f"{n:08d}")
    for p in range(nodes * PODS_PER_NODE):
        values = {
            "AT_NODE": f"{p // PODS_PER_NODE:08d}",
            "AT_POD": f"{p:07d}",
            "AT_CARD": p % PODS_PER_NODE % CARDS,
            "AT_MIB": dice.choice([4096, 12000, 20480, 27000]),
            "AT_TEAM": dice.randrange(50),
            "AT_PRIORITY": dice.choice([0, 10, 50, 100, 1000]),
        }
        text = pod
        for name, value in values.items():
            text = text.replace(name, str(value))
        yield text


def write_json(file: TextIO, nodes: int, render: Render) -> None:
    file.write('{"apiVersion": "v1", "items": [\n')
    for i, item in enumerate(items(nodes, render)):
        file.write(",\n" + item if i else item)
    file.write('\n], "kind": "List"}\n')


def write_compact_json(file: TextIO, nodes: int) -> None:
    write_json(file, nodes, lambda body: json.dumps(body, separators=(",", ":")))


def write_indented_json(file: TextIO, nodes: int) -> None:
    write_json(file, nodes, lambda body: textwrap.indent(json.dumps(body, indent=4), " " * 8))


def write_yaml(file: TextIO, nodes: int) -> None:
    file.write("apiVersion: v1\nitems:\n")
    file.writelines(items(nodes, lambda body: yaml.safe_dump([body])))
    file.write("kind: List\n")


def measure(snapshot: Path) -> str:
    start = time.monotonic()
    command = [str(SERVER), "--snapshot", str(snapshot), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        assert server.stdout is not None
        try:
            for line in server.stdout:
                if "listening on" in line:
                    break
                if "warn" in line.lower() or "error" in line.lower():
                    sys.exit(line)
            else:
                sys.exit("the server ended before it listened")
            seconds = time.monotonic() - start
            status = Path(f"/proc/{server.pid}/status").read_text()
        finally:
            server.terminate()
    mib = {name: int(kib) // 1024 for name, kib in re.findall(r"(VmRSS|VmHWM):\s+(\d+)", status)}
    return f"{seconds:6.2f} s  {mib['VmRSS']:4} MiB loaded  {mib['VmHWM']:4} MiB at the peak"


def main() -> None:
    print(f"a pod is {len(json.dumps(pod_template(), separators=(',', ':')))} bytes as compact JSON")
    formats = {"compact JSON": write_compact_json, "kubectl's JSON": write_indented_json, "YAML": write_yaml}
    for nodes in [int(argument) for argument in sys.argv[1:]] or [500, 5000]:
        for name, write in formats.items():
            with tempfile.NamedTemporaryFile("w") as file:
                write(file.file, nodes)  # type: ignore[arg-type]
                file.flush()
                os.fsync(file.fileno())
                size = os.path.getsize(file.name) // 1_000_000
                print(f"{nodes:5} nodes  {name:14} {size:5} MB  {measure(Path(file.name))}", flush=True)


if __name__ == "__main__":
    main()
