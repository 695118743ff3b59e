"""The objects of a large cluster as text, made quickly by filling in templates."""

import json
import random
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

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


def compact(body: Json) -> str:
    return json.dumps(body, separators=(",", ":"))


def node_name(index: int) -> str:
    return f"node-{index:08d}"


def items(
    nodes: int,
    render: Render = compact,
    pods_per_node: int = PODS_PER_NODE,
    sizes: Sequence[int] = (4096, 12000, 20480, 27000),
) -> Iterator[str]:
    """The nodes, and then their pods, each with one of the `sizes` in MiB."""
    dice = random.Random(1)
    node, pod = render(node_template()), render(pod_template())
    pod = re.sub('"?AT_PRIORITY"?', "AT_PRIORITY", pod)
    for n in range(nodes):
        yield node.replace("AT_NODE", f"{n:08d}")
    for p in range(nodes * pods_per_node):
        values = {
            "AT_NODE": f"{p // pods_per_node:08d}",
            "AT_POD": f"{p:07d}",
            "AT_CARD": p % pods_per_node % CARDS,
            "AT_MIB": dice.choice(sizes),
            "AT_TEAM": dice.randrange(50),
            "AT_PRIORITY": dice.choice([0, 10, 50, 100, 1000]),
        }
        text = pod
        for name, value in values.items():
            text = text.replace(name, str(value))
        yield text
